import assert from 'node:assert/strict'
import { join } from 'node:path'
import { registry, startNode } from 'rookery'
import { test } from 'uvu'
import { Program, ROOT, scratchFolder } from '../support/real/command.js'
import { realTime, until } from '../support/until.js'

test('a node whose top supervisor gives up ends with exit code 1', async () => {
  const secret = 'the secret of a test cluster'
  const args = [join(ROOT, 'build/examples/node.js'), '--name', 'a', '--data', scratchFolder()]
  const program = new Program(args, { env: { ROOKERY_SECRET: secret } })
  const [address] = await until(realTime, () => /127\.0\.0\.1:\d+/.exec(program.stdout))
  const tool = await startNode({ hidden: true, seeds: [address], secret, logger: false })
  try {
    await until(realTime, () => {
      for (const pid of registry.lookupPids(tool, ['p', 'g', ['slowpoke', 'a']])) {
        tool.exit(pid, 'kill')
      }
      return program.child.exitCode !== null
    })
    assert.equal(program.child.exitCode, 1)
  } finally {
    await tool.stop()
  }
})

test.run()
