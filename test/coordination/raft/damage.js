// Damages the dataDir that it is given in many ways, in memory, and reads it back. Prints the most
// memory that it has used.

import assert from 'node:assert/strict'
import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { frame, readFrames } from '../../../dist/coordination/raft/frames.js'
import { applyEntry } from '../../../dist/coordination/raft/replica.js'
import { readStoredLog } from '../../../dist/coordination/raft/stored-log.js'
import { readLabel } from '../../../dist/node/data-dir.js'

const [path] = process.argv.slice(2)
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
  const stored = await readLabel(folder)
    .then(() => readStoredLog(folder))
    .catch((error) => {
      assert.equal(error.code, 'refused', error)
      assert.ok(error.message.includes(path) && error.message.length < 1000, error.message)
    })
  if (stored?.contents === undefined) return undefined
  const { log, state } = stored.contents
  for (const entry of log.after(log.base.index)) applyEntry(state, entry)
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

const whole = await read({})
assert.ok(whole.length > 0)
await fc.assert(
  fc.asyncProperty(fc.constantFrom(...names), damage, async (name, harm) => {
    assert.deepEqual((await read({ [name]: harm(files[name]) })) ?? whole, whole)
  }),
  { seed: 1, numRuns: 500 },
)

// Under sound checksums other data cannot be told from the true, but it must not break the replay.
const framed = fc.constantFrom(...names.filter((name) => name.startsWith('raft')))
await fc.assert(
  fc.asyncProperty(framed, fc.nat(), damage, async (name, place, harm) => {
    const { payloads } = readFrames(files[name])
    const frames = payloads.reduce((bytes, payload, index) => {
      const content = index === place % payloads.length ? harm(payload) : payload
      return Buffer.concat([bytes, frame(content, bytes.length)])
    }, Buffer.alloc(0))
    await read({ [name]: frames })
  }),
  { seed: 1, numRuns: 700 },
)
console.log(process.resourceUsage().maxRSS * 1024)
