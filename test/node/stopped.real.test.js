import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { test } from 'uvu'

test('every wait on a stopped node rejects, also when nothing else keeps the program running', () => {
  const program = `
    const { startNode } = await import(${JSON.stringify(import.meta.resolve('rookery'))})
    const node = await startNode()
    await node.stop()
    const outcomes = await Promise.allSettled(Array.from({ length: 200 }, () => node.sleep(1)))
    console.log(outcomes.filter(({ reason }) => reason.code === 'stopped').length)`
  const output = execFileSync(process.execPath, ['--input-type=module', '-e', program])
  assert.equal(String(output).trim(), '200')
})

test.run()
