import { execFileSync } from 'node:child_process'
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { startNode } from 'rookery'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { atOnce } from '../../../../dist/actor/scheduling/slices.js'
import { scanFrames } from '../../../../dist/store/embedded/wal/frame.js'
import { contents, limitOn, put, storeOf } from '../../../support/embedded-store.js'
import { rejection } from '../../../support/on-node.js'
import { runCapped } from '../../../support/real/capped.js'
import { rookery, scratchFolder } from '../../../support/real/command.js'
import { realTime, until } from '../../../support/until.js'

const WRITES = 6
const start = (dataDir, options) => startNode({ dataDir, logger: false, ...options })
const written = (count) =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`k${index}`, `value ${index}`]))

function filesOf(folder) {
  const names = readdirSync(folder, { withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ name }) => name)
  return Object.fromEntries(names.map((name) => [name, readFileSync(join(folder, name))]))
}

function folderWith(files) {
  const folder = scratchFolder()
  for (const [name, bytes] of Object.entries(files)) writeFileSync(join(folder, name), bytes)
  return folder
}

async function read(dataDir) {
  const node = await start(dataDir)
  return contents(node, 'k').finally(() => node.stop())
}

async function assertRefused(files, file, cause) {
  const folder = folderWith(files)
  const error = await rejection(start(folder))
  assert.is(error.code, 'refused')
  assert.ok(error.message.includes(join(folder, file)), error.message)
  assert.match(error.message, cause)
  assert.equal(filesOf(folder), files)
  assert.equal(readdirSync(folder).sort(), Object.keys(files).sort())
}

/** The files as a kill leaves them, and as a stop does. */
let killed
/** The length file before the last write. */
let earlierLength
let stopped

test.before(async () => {
  const dataDir = scratchFolder()
  const node = await start(dataDir)
  for (const [key, value] of Object.entries(written(WRITES))) {
    earlierLength = filesOf(dataDir)['raft-1.length']
    await put(node, key, value)
  }
  killed = filesOf(dataDir)
  await node.stop()
  stopped = filesOf(dataDir)
})

test('a node keeps its generated name, its cluster and its data', async () => {
  const dataDir = folderWith(stopped)
  const views = []
  for (let round = 0; round < 2; round++) {
    const node = await start(dataDir)
    assert.equal(await contents(node, 'k'), written(WRITES))
    views.push([node.name, node.status().cluster])
    await node.stop()
  }
  assert.equal(views[0], views[1])
  assert.is(views[0][0], JSON.parse(stopped['node.json']).name)
})

test('a last write that is cut short, garbled or zeroed is dropped, and the log goes on', async () => {
  const log = killed['raft-1.log']
  const lastStart = atOnce(scanFrames(log.subarray(0, -1))).length
  const size = log.length - lastStart
  const garbage = fc.oneof(fc.uint8Array({ maxLength: size }), fc.constant(new Uint8Array(size)))
  const property = fc.asyncProperty(fc.nat(size - 2), garbage, async (kept, rest) => {
    const torn = Buffer.concat([log.subarray(0, lastStart + kept), rest]).subarray(0, log.length)
    fc.pre(!torn.equals(log))
    const dataDir = folderWith({ ...killed, 'raft-1.log': torn, 'raft-1.length': earlierLength })
    const node = await start(dataDir)
    await put(node, 'k9', 'after')
    await node.stop()
    assert.equal(await read(dataDir), { ...written(WRITES - 1), k9: 'after' })
  })
  await fc.assert(property, { seed: 1, numRuns: 30 })
})

test('damage anywhere else stops the start, names the file and changes nothing', async () => {
  const file = fc.constantFrom('raft.manifest', 'raft-1.snapshot', 'raft-1.log', 'raft-1.log')
  const mask = fc.array(fc.integer({ min: 1, max: 255 }), { minLength: 1, maxLength: 40 })
  const property = fc.asyncProperty(file, fc.nat(), mask, async (name, place, flips) => {
    const bytes = Buffer.from(stopped[name])
    // A stop ends the log with a frame that has no entries.
    const end = name.endsWith('log')
      ? atOnce(scanFrames(bytes.subarray(0, -1))).length
      : bytes.length
    const offset = place % end
    for (const [index, flip] of flips.slice(0, end - offset).entries())
      bytes[offset + index] ^= flip
    await assertRefused({ ...stopped, [name]: bytes }, name, /is damaged: .* checksum/)
  })
  await fc.assert(property, { seed: 1, numRuns: 150 })
})

test('the loss of an answered write at the end of the log stops the start and the commands', async () => {
  const log = killed['raft-1.log']
  const lastStart = atOnce(scanFrames(log.subarray(0, -1))).length
  const flipped = log.map((byte, at) => (at === log.length - 1 ? ~byte : byte))
  for (const bytes of [flipped, log.subarray(0, lastStart), Buffer.from(log).fill(0, lastStart)]) {
    await assertRefused({ ...killed, 'raft-1.log': bytes }, 'raft-1.log', /bytes were synced/)
  }
  const dataDir = folderWith({ ...killed, 'raft-1.log': flipped })
  for (const command of ['print', 'check']) {
    const { code, stdout, stderr } = await rookery(['log', command, '--data', dataDir])
    assert.equal([code, stdout, /delete raft-1.length/.test(stderr)], [1, '', true])
  }
  rmSync(join(dataDir, 'raft-1.length'))
  assert.equal(await read(dataDir), written(WRITES - 1))
})

test('any damage gives an error or all that was answered, in little memory', async () => {
  const withSnapshot = scratchFolder()
  cpSync(new URL('format-1', import.meta.url), withSnapshot, { recursive: true })
  await read(withSnapshot)
  for (const files of [killed, filesOf(withSnapshot)]) {
    await runCapped(new URL('damage.js', import.meta.url), 'keepsAllOrRefuses', {
      DAMAGED: folderWith(files),
    })
  }
})

test('a pipe in the place of a file stops the start and the commands', async () => {
  const { 'raft-1.log': _log, ...others } = stopped
  const dataDir = folderWith(others)
  execFileSync('mkfifo', [join(dataDir, 'raft-1.log')])
  assert.match((await rejection(start(dataDir))).message, 'no plain file')
  assert.match((await rookery(['log', 'check', '--data', dataDir])).stderr, 'no plain file')
})

test('after a power cut, damage to the last write stops the start once the log had gone quiet', async () => {
  const dataDir = scratchFolder()
  const node = await start(dataDir)
  await put(node, 'k', 'answered')
  const { length } = filesOf(dataDir)['raft-1.log']
  await until(realTime, () => filesOf(dataDir)['raft-1.log'].length > length, { within: 10_000 })
  const files = filesOf(dataDir)
  await node.stop()
  delete files['raft-1.length']
  files['raft-1.log'][files['raft-1.log'].indexOf('answered')] ^= 1
  await assertRefused(files, 'raft-1.log', /is damaged: .* checksum/)
})

test('a file that is missing or empty stops the start', async () => {
  for (const name of ['node.json', 'raft.manifest', 'raft-1.snapshot', 'raft-1.log']) {
    const { [name]: _missing, ...others } = stopped
    await assertRefused(others, name, 'it is missing')
    await assertRefused({ ...others, [name]: Buffer.alloc(0) }, name, 'is damaged')
  }
})

test('a newer format stops the start', async () => {
  const label = Buffer.from('{"format":2,"whatever":[]}')
  await assertRefused({ ...stopped, 'node.json': label }, 'node.json', /format 2, which is newer/)
})

test('a dataDir that is in use stops the start, and is free again after a failed one', async () => {
  const dataDir = folderWith(stopped)
  const node = await start(dataDir)
  const error = await rejection(start(dataDir))
  assert.equal([error.code, error.message.includes(dataDir)], ['taken', true])
  await node.stop()
  const { 'raft.manifest': manifest } = filesOf(dataDir)
  rmSync(join(dataDir, 'raft.manifest'))
  await rejection(start(dataDir))
  writeFileSync(join(dataDir, 'raft.manifest'), manifest)
  assert.equal(await read(dataDir), written(WRITES))
})

test('compaction keeps the folder small, and leaves the files of others alone', async () => {
  const dataDir = folderWith({ 'data.mdb': Buffer.from('of another layer') })
  const node = await start(dataDir)
  for (let count = 0; count < 40; count++) await put(node, 'k', `${count}`.padEnd(1_000_000))
  await node.stop()
  const files = filesOf(dataDir)
  assert.ok(Buffer.concat(Object.values(files)).length < 16_000_000)
  assert.is(`${files['data.mdb']}`, 'of another layer')
  assert.is((await read(dataDir)).k.trim(), '39')
})

test('a dataDir of format 1 opens', async () => {
  const dataDir = scratchFolder()
  cpSync(new URL('format-1', import.meta.url), dataDir, { recursive: true })
  const node = await start(dataDir)
  const { entries } = await storeOf(node).list('k', limitOn(node))
  const described = entries.map(({ key, value, lease }) => [key, `${Buffer.from(value)}`, !!lease])
  assert.equal(described.sort(), [
    ['k/in the log', 'two', false],
    ['k/in the snapshot', 'one', false],
    ['k/leased 😀', 'three', true],
  ])
  assert.is(node.name, 'keeper')
  await node.stop()
})

test.run()
