// Damages the dataDir at DAMAGED in many ways, in memory, and reads it back.

import assert from 'node:assert/strict'
import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { atOnce } from '../../../../dist/actor/scheduling/slices.js'
import { readNodeFile } from '../../../../dist/node/data-dir.js'
import { frame, scanFrames } from '../../../../dist/store/embedded/wal/frame.js'
import { readWal } from '../../../../dist/store/embedded/wal/reader.js'
import { holdsFor } from '../../../support/real/capped.js'

const path = process.env.DAMAGED
const files = Object.fromEntries(
  readdirSync(path).map((name) => [name, readFileSync(join(path, name))]),
)
const names = Object.keys(files)

/** The keys and values, or nothing if it is refused. */
async function read(changes) {
  const folder = {
    path,
    list: async () => names,
    read: async (name) => changes[name] ?? files[name],
  }
  const stored = await readNodeFile(folder)
    .then(() => readWal(folder))
    .catch((error) => {
      assert.equal(error.code, 'refused', error)
      assert.ok(error.message.includes(path) && error.message.length < 1000, error.message)
    })
  if (stored?.contents === undefined) return undefined
  const { log, state } = stored.contents
  for (const entry of log.after(log.base.index)) atOnce(state.apply(entry))
  return state.entries()
}

/** MessagePack's headers of arrays, maps, text and bytes that announce more than there is. */
const boast = fc
  .tuple(fc.constantFrom(0xdd, 0xdf, 0xdb, 0xc6), fc.constantFrom(0x01, 0x7f, 0xff))
  .map(([type, size]) => Buffer.alloc(200, Buffer.of(type, size, 0xff, 0xff, 0xff)))
const filler = fc.oneof(
  fc.uint8Array({ maxLength: 4 }),
  fc.nat(5000).map((size) => Buffer.alloc(size)),
  fc.constantFrom('RKF1', '[', 0x91).map((fill) => Buffer.alloc(50_000, fill)),
  boast,
)
const damage = fc
  .tuple(fc.nat(), filler, fc.constantFrom('overwrite', 'insert', 'end'))
  .map(([place, fill, how]) => (bytes) => {
    const at = place % (bytes.length + 1)
    const resume = { overwrite: at + fill.length, insert: at, end: bytes.length }[how]
    return Buffer.concat([bytes.subarray(0, at), fill, bytes.subarray(resume)])
  })

export async function keepsAllOrRefuses() {
  const whole = await read({})
  assert.ok(whole.length > 0)
  await holdsFor(fc.tuple(fc.constantFrom(...names), damage), 500, async ([name, harm]) => {
    assert.deepEqual((await read({ [name]: harm(files[name]) })) ?? whole, whole)
  })

  // Under valid checksums other data cannot be told from the true, but it must not break the replay.
  const framed = fc.constantFrom(...names.filter((name) => name.startsWith('raft')))
  await holdsFor(fc.tuple(framed, fc.nat(), damage), 700, async ([name, place, harm]) => {
    const { payloads } = atOnce(scanFrames(files[name]))
    const frames = payloads.reduce((bytes, payload, index) => {
      const content = index === place % payloads.length ? harm(payload) : payload
      return Buffer.concat([bytes, frame(content, bytes.length)])
    }, Buffer.alloc(0))
    await read({ [name]: frames })
  })
}
