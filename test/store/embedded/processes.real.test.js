import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { rookery } from '../../support/real/command.js'
import { withRealCluster } from '../../support/real/real-cluster.js'
import { throughout, until, untilEqual } from '../../support/until.js'

const statusOf = (member) => member.evaluate(({ node }) => node.status())

function untilLed(real, members, within) {
  const leader = async () => {
    const views = await Promise.all(members.map(statusOf))
    const agreed = views.every(
      (view) => view.cluster === views[0].cluster && view.leader === views[0].leader,
    )
    return agreed && members.find(({ name }) => name === views[0].leader)
  }
  return until(real, leader, { within })
}

function share(member, term) {
  return member.evaluate(
    ({ node, registry }, key) => registry.regShared(node, key, 1),
    ['p', 'g', term],
  )
}

function untilShared(real, member, term) {
  const read = () =>
    member.evaluate(({ node, registry }, key) => registry.getValue(node, key), ['p', 'g', term])
  return untilEqual(real, read, 1)
}

test('two nodes that start apart and then connect name the same leader', () =>
  withRealCluster(async (real) => {
    const members = await Promise.all([real.startNode(), real.startNode()])
    for (const member of members) await member.evaluate(({ node }) => node.ready())
    await members[0].evaluate(({ node }, address) => node.connect(address), members[1].address)
    await untilLed(real, members, 2000)
  }))

test('a third node joins while the leader of two is stopped, and all agree when it is back', () =>
  withRealCluster(async (real) => {
    const members = await real.cluster(2)
    const leader = await untilLed(real, members)
    const other = members.find((member) => member !== leader)
    leader.suspend()
    const third = await real.startNode({ seeds: members.map(({ address }) => address) })
    await until(real, async () => (await statusOf(other)).leader === undefined)
    await throughout(real, 1000, async () => (await statusOf(third)).leader === undefined)
    leader.resume()
    await untilLed(real, [...members, third], 5000)
  }))

for (const dataDir of [true, undefined]) {
  test(`three nodes ${dataDir ? 'with' : 'without'} disks restart quickly, with a cut, into one cluster`, () =>
    withRealCluster(async (real) => {
      const [a, b, c] = await real.cluster(3, { dataDir, lease: 2000 })
      await share(a, 'before')
      real.partition([a], [b, c])
      await Promise.all([b.restart(), a.restart()])
      real.heal()
      await c.restart()
      await untilLed(real, [a, b, c], 10_000)
      await share(b, 'after')
      if (dataDir) await untilShared(real, c, 'before')
    }))
}

test('rookery cluster forget drops a voter, and with --force makes a new majority', () =>
  withRealCluster(async (real) => {
    const [a, b, c] = await real.cluster(3, { lease: 1000 })
    const env = { ROOKERY_SECRET: real.secret, ROOKERY_SEEDS: a.address }
    const forget = (...args) => rookery(['cluster', 'forget', ...args], '', { env })
    await share(a, 'kept')
    assert.is((await forget()).code, 2)
    const refused = await forget('n2')
    assert.equal([refused.code, /n2 is up/.test(refused.stderr)], [1, true])

    await c.kill()
    assert.equal(await forget('n3'), { code: 0, stdout: 'forgot n3\n', stderr: '' })
    // The first line has the cluster's id, which is random and may have a node's name in it.
    const [headline, ...rest] = (await rookery(['status'], '', { env })).stdout.split('\n')
    assert.match(headline, '2 of 2 voters are up')
    assert.not.match(rest.join('\n'), 'n3')
    await b.kill()
    const stuck = await forget('n2')
    assert.is(stuck.code, 1)
    assert.match(stuck.stderr, 'rookery cluster forget n2 --force')
    const forced = await forget('n2', '--force')
    assert.equal([forced.code, /may lose/.test(forced.stderr)], [0, true])
    await share(a, 'new')
    await b.restart()
    await untilShared(real, b, 'kept')
    await untilShared(real, b, 'new')
  }))

test('rookery cluster forget drops a member that has no vote', () =>
  withRealCluster(async (real) => {
    const [a] = await real.cluster(1)
    const diskless = await real.startNode({
      name: 'bystander',
      seeds: [a.address],
      dataDir: undefined,
    })
    await diskless.evaluate(({ node }) => node.ready())
    await diskless.kill()
    const env = { ROOKERY_SECRET: real.secret, ROOKERY_SEEDS: a.address }
    const run = (...args) => rookery(args, '', { env })
    assert.match((await run('status')).stdout, 'bystander')
    assert.is((await run('cluster', 'forget', 'bystander')).code, 0)
    assert.not.match((await run('status')).stdout, 'bystander')
    assert.is((await run('grep', 'has started')).code, 0)
  }))

test.run()
