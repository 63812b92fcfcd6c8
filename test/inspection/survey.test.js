import assert from 'node:assert/strict'
import { KvServer, kvClient } from 'rookery/kv'
import { nodeMetrics } from 'rookery/metrics'
import { operationsClient } from 'rookery/operations'
import { simulate } from 'rookery/testing'
import { test } from 'uvu'
import { manage, noting, throwing } from '../support/apps/operations.js'
import { clusterStatusOf, logOf, problemsOf } from '../support/inspection.js'
import { until, untilEqual } from '../support/until.js'

/** `tool()` joins a hidden node through n1, as a command does. */
const onCluster = (size, body) => () =>
  simulate({ seed: 1 }, async (sim) => {
    const nodes = await sim.cluster(size, { logger: false })
    const tool = async () => {
      const node = await sim.startNode({ hidden: true, listen: undefined, seeds: ['n1:7000'] })
      await node.connect('n1:7000')
      return node
    }
    await body(nodes, sim, tool)
  })

test(
  'a tool that has just reached one seed sees every node, and nothing wrong',
  onCluster(5, async ([first], _sim, tool) => {
    const { nodes, store, problems } = await clusterStatusOf(await tool())
    assert.deepEqual(
      nodes.map(({ name, state, voter, report }) => [name, state, voter, report.links.length]),
      ['n1', 'n2', 'n3', 'n4', 'n5'].map((name) => [name, 'up', true, 4]),
    )
    assert.deepEqual([store.majority, store.leader, problems], [true, first.status().leader, []])
  }),
)

test(
  'a dead voter is named, and without a majority so is the command that makes a new one',
  onCluster(3, async ([, second, third], sim, tool) => {
    sim.kill(third)
    await sim.advance(2000)
    const one = await clusterStatusOf(await tool())
    assert.deepEqual(
      one.problems.map(({ kind, command }) => [kind, command]),
      [['down', 'rookery cluster forget n3']],
    )
    sim.kill(second)
    await sim.advance(3000)
    const late = await tool()
    assert.deepEqual(await problemsOf(late), ['noMajority n2,n3', 'down n2', 'down n3'])
    const [{ command }] = (await clusterStatusOf(late)).problems
    assert.equal(command, 'rookery cluster forget n2 n3 --force')
    await Promise.all([sim.restart(second), sim.restart(third)])
    await untilEqual(sim, () => problemsOf(late), [])
  }),
)

test(
  'a node that is stalled is told from one that is down',
  onCluster(3, async (nodes, sim, tool) => {
    const node = await tool()
    const follower = nodes.findLast(({ name }) => name !== nodes[0].status().leader)
    sim.pause(follower, 2500)
    assert.deepEqual(await problemsOf(node), [`silent ${follower.name}`])
  }),
)

test(
  'a split shows as missing links, and as nodes without a majority',
  onCluster(3, async ([first, second, third], sim, tool) => {
    const node = await tool()
    sim.partition([first, second, node], [third, node])
    await untilEqual(sim, () => problemsOf(node), ['cutOff n3', 'linkDown n1,n3', 'linkDown n2,n3'])
  }),
)

test(
  'a node that does not listen, or that has left for good, is no problem',
  onCluster(3, async ([first, , third], sim, tool) => {
    await sim.startNode({ name: 'desk', listen: undefined, seeds: ['n1:7000'] })
    await until(sim, () => first.nodes().includes('desk'))
    await third.decommission()
    await sim.advance(2000)
    const node = await tool()
    const start = sim.elapsed()
    assert.deepEqual(await problemsOf(node), [])
    assert.ok(sim.elapsed() - start < 1000)
  }),
)

test(
  'a crash is a warning for five minutes',
  onCluster(1, async ([node], sim) => {
    node.spawn(() => assert.fail('boom'), { label: 'worker' })
    await sim.advance(3000)
    const [{ severity, what }] = (await clusterStatusOf(node)).problems
    assert.equal(severity, 'warning')
    assert.match(what, /^n1 logged an error 3 s ago: a process crashed: worker, <n1\.\d+>, boom$/)
    await sim.advance(300_000)
    assert.deepEqual(await problemsOf(node), [])
  }),
)

test(
  'managers, their ranges and their primary are there',
  onCluster(3, async (nodes, sim) => {
    await manage(sim, nodes.slice(1), { operations: [noting([], ['a'])] })
    const { operations, leaders } = await clusterStatusOf(nodes[0])
    const ranges = operations.managers.map(({ range }) => range).sort()
    assert.deepEqual(ranges, [
      [0, 512],
      [512, 1024],
    ])
    const { node } = operations.managers.find(({ primary }) => primary)
    assert.equal(leaders.find(({ name }) => name === 'rookery/operations').node, node)
  }),
)

test(
  'an operation that no manager knows is a warning, and so is an undo that keeps throwing',
  onCluster(3, async (nodes, sim) => {
    let undo = throwing('no refund')
    const changes = { a: { undo: () => undo() }, b: { run: throwing('sold out') } }
    const booking = noting([], ['a', 'b'], changes)
    await manage(sim, nodes, { operations: [booking] })
    const client = operationsClient(nodes[0])
    const unknown = await client.submit(noting([], ['a'], {}, 'other'), {})
    const undone = await client.submit(booking, {})
    await sim.advance(120_000)
    const { problems } = await clusterStatusOf(nodes[0])
    assert.deepEqual(
      problems.filter(({ kind }) => kind !== 'errors').map(({ kind, command }) => [kind, command]),
      [
        ['operationUnknown', `rookery ops show ${unknown}`],
        ['undoFails', `rookery ops show ${undone}`],
      ],
    )
    undo = () => {}
    await client.cancel(unknown)
    await sim.advance(400_000)
    assert.deepEqual(await problemsOf(nodes[0]), [])
  }),
)

test(
  "a joining KV node's copy shows with its progress, and is logged without the values",
  onCluster(4, async (nodes, sim) => {
    for (const node of nodes.slice(0, 3)) await node.start(KvServer)
    const kv = kvClient(nodes[0])
    const options = { timeout: 30_000 }
    await Promise.all(
      Array.from({ length: 300 }, (_, n) => kv.put(`k${n}`, 'confidential', options)),
    )
    await assert.rejects(kv.update('k1', 'confidential too', 1), { code: 'mismatch' })
    await nodes[3].start(KvServer)
    const sectionOfLast = async () => (await clusterStatusOf(nodes[0])).nodes[3].report.kv
    await until(sim, async () => (await sectionOfLast())?.copy?.done > 0, { every: 1 })
    await until(sim, async () => (await sectionOfLast()).copy === undefined)
    const { shares, keys } = await sectionOfLast()
    assert.equal(
      shares.reduce((sum, { share }) => sum + share, 0),
      3,
    )
    assert.ok(keys > 150 && keys < 300, `${keys} keys`)
    const logs = JSON.stringify(await Promise.all(nodes.map((node) => logOf(node))))
    assert.match(logs, /begins to copy KV ranges.*has no more KV ranges to copy/)
    assert.doesNotMatch(logs, /confidential/)
  }),
)

test(
  'KV keys that are a copy short are a warning, and those without a majority an error',
  onCluster(5, async (nodes, sim) => {
    const servers = await Promise.all(nodes.slice(0, 3).map((node) => node.start(KvServer)))
    await untilEqual(
      sim,
      async () => (await clusterStatusOf(nodes[4])).kv?.shares.map(({ share }) => share),
      [1, 1, 1],
    )
    nodes[2].exit(servers[2], 'shutdown')
    await untilEqual(sim, () => problemsOf(nodes[4]), ['kvShort n3'])
    sim.kill(nodes[1])
    await untilEqual(sim, () => problemsOf(nodes[4]), ['down n2', 'kvNoQuorum n2,n3'])
  }),
)

test(
  'a node that stalls just after the tool has reached it is silent, though no other can say so',
  onCluster(1, async ([only], sim, tool) => {
    const asker = await tool()
    sim.pause(only, 3000)
    assert.deepEqual(await problemsOf(asker), ['silent n1'])
  }),
)

test(
  'the metrics do not count a node that was stopped as down',
  onCluster(2, async ([first, second], sim) => {
    await second.stop()
    await sim.advance(2000)
    const { values } = await nodeMetrics(first).getSingleMetric('rookery_members').get()
    const counts = Object.fromEntries(values.map(({ labels, value }) => [labels.state, value]))
    assert.deepEqual(counts, { up: 1, suspect: 0, down: 0, stopped: 1 })
  }),
)

test('while a healthy cluster forms, nothing blames the network', () =>
  simulate({ seed: 1 }, async (sim) => {
    const seeds = ['a:7000', 'b:7000', 'c:7000']
    const [first] = await Promise.all(
      ['a', 'b', 'c'].map((name) => sim.startNode({ name, seeds, logger: false })),
    )
    const kinds = new Set()
    while (sim.elapsed() < 2000) {
      for (const { kind } of (await clusterStatusOf(first)).problems) kinds.add(kind)
      await sim.advance(1)
    }
    assert.deepEqual(
      [...kinds].filter((kind) => kind !== 'joining'),
      ['noMajority'],
    )
    assert.deepEqual(await problemsOf(first), [])
  }))

test(
  'a node that has not met all others is joining, and only later cut off',
  onCluster(3, async (nodes, sim, tool) => {
    const leader = nodes.find(({ name }) => name === nodes[0].status().leader)
    const [other, restarted] = nodes.filter((node) => node !== leader)
    const asker = await tool()
    await sim.advance(10_000)
    sim.kill(restarted)
    sim.partition([leader, other, asker], [other, restarted, asker])
    await sim.restart(restarted)
    await sim.advance(2000)
    assert.deepEqual(await problemsOf(asker), [`joining ${restarted.name}`])
    await sim.advance(3000)
    const [{ kind, advice }] = (await clusterStatusOf(asker)).problems
    assert.deepEqual(
      [kind, advice],
      ['cutOff', `Repair the network between there and ${leader.name}.`],
    )
  }),
)

test(
  'a forced forget is not advised while nodes are starting, or are up but cut off',
  onCluster(3, async ([first, second, third], sim, tool) => {
    const asker = await tool()
    const commandOf = async () => {
      const { problems } = await clusterStatusOf(asker)
      return problems.find(({ kind }) => kind === 'noMajority').command
    }
    sim.partition([first, asker], [second, asker], [third, asker])
    await sim.advance(10_000)
    assert.equal(await commandOf(), undefined)
    for (const node of [first, second, third]) sim.kill(node)
    await sim.restart(first)
    await sim.advance(2000)
    assert.equal(await commandOf(), undefined)
    await sim.advance(3000)
    assert.match(await commandOf(), /--force$/)
  }),
)

test.run()
