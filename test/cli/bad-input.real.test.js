import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { closeSync, openSync } from 'node:fs'
import { test } from 'uvu'
import { runCapped } from '../support/real/capped.js'
import { Program, ROOKERY, rookery } from '../support/real/command.js'

const capped = (name) => () => runCapped(new URL('bad-input.js', import.meta.url), name)

test(
  'any flags, words and variables are taken, or are wrong usage',
  capped('argumentsAndVariables'),
)
test(
  'piped lines are the same however they arrive, and an endless one is refused',
  capped('pipedLines'),
)
test(
  'a pattern is refused in one line, or splits the lines into matches and the rest',
  capped('patterns'),
)
test("damage to a node's log hides none of its whole lines", capped('logFiles'))
test('the observer and the metrics answer any request, and carry on', capped('httpRequests'))

test('a message quotes no control character, and no more than a screenful', async () => {
  const word = `\x1b[2J\x9b\r${'x'.repeat(100_000)}`
  for (const [args, env] of [
    [[word]],
    [['status', `--${word}`]],
    [['status'], { ROOKERY_SEEDS: word }],
    [['grep', `(${word}`]],
  ]) {
    const { code, stdout, stderr } = await rookery(args, '', { env })
    assert.deepEqual([code, stdout], [2, ''])
    assert.match(stderr, /^rookery[\P{Cc}\n]{1,2500}$/u)
  }
})

test('output that cannot be written is a failure', () => {
  const readOnly = openSync(ROOKERY, 'r')
  const options = { stdio: ['ignore', readOnly, 'pipe'], encoding: 'utf8' }
  const { status, stderr } = spawnSync(process.execPath, [ROOKERY, '--version'], options)
  closeSync(readOnly)
  assert.equal(status, 1)
  assert.match(stderr, /^rookery: the output could not be written: .*\n$/)
})

test('a closed pipe ends a command quietly, and is a failure only if lines were left unrun', async () => {
  for (const [command, expected] of [
    ['help', 0],
    ['shell', 1],
  ]) {
    const program = new Program([ROOKERY, command])
    program.child.stdout.destroy()
    const { code, stderr } = await program.finish('1\n2\n')
    assert.deepEqual([code, stderr], [expected, ''])
  }
})

test.run()
