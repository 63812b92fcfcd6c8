import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { test } from 'uvu'

test('correct uses of the API compile, and wrong ones do not', () => {
  const cwd = fileURLToPath(new URL('.', import.meta.url))
  const tsc = spawnSync('npx', ['--no', '--', 'tsc', '-p', `${cwd}tsconfig.json`], { cwd })
  assert.equal(tsc.status, 0, `${tsc.stdout}${tsc.stderr}`)
})

test.run()
