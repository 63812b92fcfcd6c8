import assert from 'node:assert/strict'
import { test } from 'uvu'
import { reaching } from '../support/inspection.js'
import { Program, ROOKERY, rookery } from '../support/real/command.js'
import { withRealCluster } from '../support/real/real-cluster.js'
import { until } from '../support/until.js'

test('the shell looks inside another node, and traces one of its processes', () =>
  withRealCluster(async (real) => {
    const [one] = await real.cluster(1)
    const pid = await one.evaluate(async ({ node, child, defineServer, defineSupervisor }) => {
      const add = (state, by) => {
        state.count += by
      }
      const Counter = defineServer({ init: () => ({ count: 5 }), handlers: { add } })
      const children = [child(Counter, undefined, { id: 'tally\x1b[2J' })]
      const top = await node.start(defineSupervisor({ name: 'top', children }))
      return `${(await node.call(top, 'whichChildren'))[0].pid}`
    })
    const shell = new Program([ROOKERY, 'shell'], reaching(real, one))
    shell.type("tree('n1')")
    shell.type("(await processes('n1')).map(({ label }) => label).join('+')")
    shell.type(`const tally = await pid('${pid}')`)
    shell.type('trace(tally)')
    shell.type("call(tally, 'add', 2)")
    shell.type(`state('${pid}')`)
    shell.type('(await info(tally)).kind')
    await until(real, () => shell.stderr.includes(`${pid} got the call add(2)`))
    shell.type('untrace()')
    shell.type("call(tally, 'add', 3)")
    const { code, stdout, stderr } = await shell.finish('sleep(300)\n')
    assert.match(stdout, /^├─ <n1\.\d+> top \(supervisor\)\n│ {2}└─ <n1\.\d+> tally\\u001b\[2J\n/m)
    assert.ok(stdout.endsWith("'top+tally\\x1B[2J'\n{ count: 7 }\n'server'\n"), stdout)
    assert.doesNotMatch(stderr, /add\(3\)/)
    assert.equal(code, 0)
  }))

test("without a node they mean the shell's own, and a wrong node or pid is refused at once", async () => {
  const lines = ['processes()', "tree('zed')", "info('a.7')", "state('<a.999>')"]
  const { stdout, stderr } = await rookery(['shell', '--name', 'a'], lines.join('\n'))
  assert.match(stdout, /label: 'shell'/)
  assert.match(
    stderr,
    /there is no node 'zed'.*\n.*pid must be a pid, or its text.*\n.*<a\.999> is not alive/,
  )
})

test.run()
