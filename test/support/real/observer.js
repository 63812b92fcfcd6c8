import assert from 'node:assert/strict'
import { realTime, until } from '../until.js'
import { Program, ROOKERY } from './command.js'

/** Runs `rookery observe`, and `body(url, program)`. */
export async function withObserver(options, body) {
  const program = new Program([ROOKERY, 'observe'], options)
  try {
    await until(realTime, () => program.stdout.endsWith('\n') || program.child.exitCode !== null)
    assert.equal(program.child.exitCode, null, program.stderr)
    return await body(program.stdout.trim(), program)
  } finally {
    program.child.kill()
    await program.closed
  }
}
