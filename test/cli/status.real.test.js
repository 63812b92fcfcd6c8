import assert from 'node:assert/strict'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'uvu'
import { withExampleCluster } from '../support/example-cluster.js'
import { reaching } from '../support/inspection.js'
import { rookery, scratchFolder } from '../support/real/command.js'
import { withRealCluster } from '../support/real/real-cluster.js'
import { realTime, until } from '../support/until.js'

/** Resolves with the first output of `rookery status` that matches. */
async function statusWith(pattern, options) {
  let stdout
  const matches = async () => {
    ;({ stdout } = await rookery(['status'], '', options))
    return pattern.test(stdout)
  }
  await until(realTime, matches).catch(() => assert.match(stdout, pattern))
  return stdout
}

test('on the example cluster, it finds a flooded mailbox and a killed node, and its advice works', () =>
  withExampleCluster(async ({ env, floodB, killC }) => {
    const healthy = await statusWith(/3 of 3 voters are up.*scheduler.*Nothing is wrong/s, { env })
    assert.match(healthy, /^b +127\.0\.0\.1:\d+ +up +voter/m)
    floodB()
    const flooded = await statusWith(/mailbox of <b\.\d+> 'slowpoke' on b is flooded: 49,9/, {
      env,
    })
    assert.equal((await rookery(['status', '--check'], '', { env })).code, 1)
    const [, line] = /echo "(.*)" \| rookery shell/.exec(flooded)
    assert.equal((await rookery(['shell'], line, { env })).code, 0)
    await statusWith(/Nothing is wrong/, { env })
    assert.equal((await rookery(['status', '--check'], '', { env })).code, 0)
    killC()
    await statusWith(/a majority, led by [ab].*PROBLEM +c \(127\.0\.0\.1:\d+\) is down/s, { env })
    const forgotten = await rookery(['cluster', 'forget', 'c'], '', { env })
    assert.equal(forgotten.code, 0, forgotten.stderr)
    assert.doesNotMatch(await statusWith(/2 of 2 voters are up/, { env }), /PROBLEM/)
  }))

test('without a majority it still reports, and the command that it names makes a new one', () =>
  withRealCluster(async (real) => {
    const [one, two, three] = await real.cluster(3, { lease: 500 })
    await Promise.all([two.kill(), three.kill()])
    const options = reaching(real, one, two)
    await statusWith(/no majority; 1 of 3 voters are up.*--force/s, options)
    const file = join(scratchFolder(), 'cluster.conf')
    const [ip, port] = one.address.split(':')
    writeFileSync(file, `node_count = 1\nnode.1.ip = ${ip}\nnode.1.port = ${port}`)
    const secretOnly = reaching(real)
    const { code, stdout } = await rookery(['status', '--json', '--config', file], '', secretOnly)
    const { nodes, problems } = JSON.parse(stdout)
    assert.deepEqual([code, ...nodes.map(({ state }) => state)], [0, 'up', 'down', 'down'])
    assert.equal((await rookery(problems[0].command.split(' ').slice(1), '', secretOnly)).code, 0)
    await statusWith(/a majority, led by n1; 1 of 1/, options)
  }))

test('labels, leaders and errors with escapes are shown as text', () =>
  withRealCluster(async (real) => {
    const [one] = await real.cluster(1)
    await one.evaluate(async ({ node, defineLeader }, label) => {
      await node.start(defineLeader({ name: label, initial: {}, leaderHandlers: {} }))
      const pid = node.spawn((self) => self.sleep(60_000), { label })
      for (let sent = 0; sent < 10_000; sent++) node.send(pid, sent)
      node.log.error({ err: new Error(label) }, 'failed')
    }, 'x\x1b[2J\x9b\nNothing is wrong.')
    const text = await statusWith(/LEADER OF.*flooded.*logged an error/s, reaching(real, one))
    const json = (await rookery(['status', '--json'], '', reaching(real, one))).stdout
    assert.doesNotMatch(text + json, /[^\P{Cc}\n]|^Nothing is wrong/mu)
    assert.equal(JSON.parse(json).leaders[0].name, 'x\x1b[2J\x9b\nNothing is wrong.')
  }))

test.run()
