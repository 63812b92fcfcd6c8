import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { limitOn, overSeeds, put, storeOf } from '../../../support/embedded-store.js'
import { foldersOf } from '../../../support/internals.js'
import { until } from '../../../support/until.js'

const MIB = 2 ** 20
const VALUE_BYTES = 256 * 1024
const WRITERS = 16

/** The files of a simulated node, each as the list of the writes that made it. */
const filesOf = (node) => foldersOf(node)[0]
const logsOf = (node) => [...filesOf(node).keys()].filter((name) => name.endsWith('.log'))
const bytesOf = (writes = []) => writes.reduce((sum, { length }) => sum + length, 0)

/** Writers that overwrite `keys` values until they fail. Returns each key's last confirmed version. */
function overwrite(node, keys) {
  const confirmed = new Map()
  const write = async (first) => {
    for (let version = 1; ; version++) {
      for (let key = first; key < keys; key += WRITERS) {
        const value = Buffer.alloc(VALUE_BYTES)
        value.writeUInt32LE(version)
        await put(node, `k/${key}`, value)
        confirmed.set(`k/${key}`, version)
      }
    }
  }
  for (let first = 0; first < WRITERS; first++) write(first).catch(() => {})
  return confirmed
}

test(
  'under steady overwrites, writes stay small and the log grows little during a snapshot',
  overSeeds(1, async (sim) => {
    const node = await sim.startNode({ listen: undefined, dataDir: 'data' })
    sim.disk(node, { delay: [20, 20] })
    overwrite(node, 192)
    const files = filesOf(node)
    let largestWrite = 0
    let snapshot
    await until(
      sim,
      () => {
        const writes = [...files.values()].flat()
        largestWrite = Math.max(largestWrite, ...writes.map(({ length }) => length))
        snapshot = [...files.keys()].find(
          (name) => bytesOf(files.get(name)) > 48 * MIB && name.endsWith('.snapshot'),
        )
        return snapshot && logsOf(node).join() === snapshot.replace('snapshot', 'log')
      },
      { within: 60_000 },
    )
    assert.ok(largestWrite < 3 * MIB, `one write had ${largestWrite} bytes`)
    const carriedOver = bytesOf(files.get(logsOf(node)[0]))
    assert.ok(carriedOver < 32 * MIB, `the new log began with ${carriedOver} bytes`)
  }),
)

test(
  'a power cut at any frame of a new log loses no confirmed write',
  overSeeds(5, async (sim) => {
    const node = await sim.startNode({ listen: undefined, dataDir: 'data' })
    sim.disk(node, { delay: [20, 20] })
    const confirmed = overwrite(node, 32)
    const files = filesOf(node)
    await until(sim, () => logsOf(node).length === 2)
    const next = logsOf(node)[1]
    await until(sim, () => files.get(next).length >= (sim.seed % 5) + 1)
    sim.crash(node)
    const again = await sim.restart(node)
    const { entries } = await storeOf(again).list('k/', limitOn(again))
    assert.is(entries.length, 32)
    for (const { key, value } of entries) {
      assert.ok(Buffer.from(value).readUInt32LE() >= confirmed.get(key), key)
    }
  }),
)

test.run()
