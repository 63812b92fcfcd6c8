import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { test } from 'uvu'

const RUNNER = fileURLToPath(new URL('run.js', import.meta.url))

function outcomeOf(body, seconds = 60) {
  const folder = mkdtempSync(join(tmpdir(), 'rookery-runner-'))
  const source = `import { test } from '${import.meta.resolve('uvu')}'
    test('passes', () => {})
    test('is under trial', ${body})
    test.run()`
  writeFileSync(join(folder, 'trial.test.mjs'), source)
  const flags = ['--folder', folder, '--suffix', '.test.mjs', '--seconds', String(seconds)]
  const { status, stdout } = spawnSync(process.execPath, [RUNNER, ...flags], { encoding: 'utf8' })
  rmSync(folder, { recursive: true })
  return [status, stdout.trim().split('\n').at(-1)]
}

test('the runner counts what passed and what threw', () => {
  assert.deepEqual(outcomeOf('() => {}'), [0, '2 passed, 0 failed'])
  assert.deepEqual(outcomeOf('() => { throw new Error() }'), [1, '1 passed, 1 failed'])
})

test('a test that never settles is a failure', () => {
  assert.deepEqual(outcomeOf('() => new Promise(() => {})'), [1, '0 passed, 1 failed'])
})

test('a file that leaves a handle open is a failure', () => {
  const [status, line] = outcomeOf('() => void setInterval(() => {}, 100)', 1)
  assert.deepEqual([status, line.split(', ')[1]], [1, '1 failed'])
})

test.run()
