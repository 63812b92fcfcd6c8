// Runs a property over bad input in a process of its own, with caps on memory and time.

import assert from 'node:assert/strict'
import fc from 'fast-check'
import { Program, scratchFolder } from './command.js'

const HEAP_MIB = 96
const BUFFERS_MIB = 96
const CASE_MS = 2000

/** Calls the export `name` of the module at `url`, in an empty folder. */
export async function runCapped(url, name, env, heapMib = HEAP_MIB) {
  const source = `await (await import(${JSON.stringify(String(url))})).${name}()`
  const args = [`--max-old-space-size=${heapMib}`, '--input-type=module', '-e', source]
  const { code, stderr } = await new Program(args, { env, cwd: scratchFolder() }).finish()
  assert.equal(code, 0, stderr.replace(/(.{300}).+/g, '$1…'))
}

/** Time is the processor's, which a busy machine does not stretch. */
export function holdsFor(arbitrary, numRuns, check) {
  const measured = async (input) => {
    const start = process.cpuUsage()
    await check(input)
    assert.ok(process.cpuUsage(start).user < CASE_MS * 1000, 'it took too long')
    assert.ok(process.memoryUsage().arrayBuffers < BUFFERS_MIB * 2 ** 20, 'it took too much memory')
  }
  return fc.assert(fc.asyncProperty(arbitrary, measured), { seed: 1, numRuns, endOnFailure: true })
}
