import assert from 'node:assert/strict'
import { groups, registry } from 'rookery'
import { test } from 'uvu'
import { overSeeds } from '../../support/embedded-store.js'
import { peersOf } from '../../support/internals.js'
import { flush, idle, recordingLogger } from '../../support/on-node.js'
import { throughout, until, untilEqual } from '../../support/until.js'

/** The NODE_DOWNs that `nodes` get from now on, as 'watcher>node'. */
function losses(nodes) {
  const lost = []
  for (const node of nodes) {
    node.spawn(async (self) => {
      self.monitorNodes()
      for await (const signal of self) {
        if (signal.type === 'NODE_DOWN') lost.push(`${node.name}>${signal.node}`)
      }
    })
  }
  return lost
}

const meshed = (nodes) => nodes.every((node) => node.nodes().length === nodes.length - 1)
const states = (node) => node.status().members.map(({ name, state }) => `${name} ${state}`)

/** Each node has the one before it as its only seed. */
async function chain(sim, size) {
  const nodes = []
  while (nodes.length < size) {
    const seeds = nodes.slice(-1).map(({ address }) => address)
    nodes.push(await sim.startNode({ seeds, logger: false }))
  }
  await until(sim, () => meshed(nodes), { within: 2000 })
  return nodes
}

test(
  'one seed is enough, also for hidden nodes and those that do not listen',
  overSeeds(8, async (sim) => {
    const nodes = await chain(sim, 4)
    const seeds = [nodes[0].address]
    const tool = await sim.startNode({ name: 'tool', hidden: true, listen: undefined, seeds })
    const client = await sim.startNode({ name: 'client', listen: undefined, seeds })
    await sim.advance(500)
    const late = await sim.startNode({ name: 'n5', seeds: [nodes[3].address] })
    const all = ['n1', 'n2', 'n3', 'n4', 'n5']
    await untilEqual(sim, () => [tool.nodes(), client.nodes()], [all, all], { within: 1000 })
    await untilEqual(sim, () => late.nodes(), ['client', 'n1', 'n2', 'n3', 'n4'], { within: 100 })
    sim.crash(client)
    sim.crash(late)
    const views = () => [tool.nodes(), nodes[0].nodes()]
    await untilEqual(sim, views, [all.slice(0, 4), all.slice(1, 4)], { within: 5000 })
  }),
)

test(
  'nodes that dial each other at once keep one connection',
  overSeeds(24, async (sim) => {
    sim.network({ delay: [1, 150] })
    const nodes = [await sim.startNode(), await sim.startNode(), await sim.startNode()]
    const lost = losses(nodes)
    const names = await Promise.all(
      nodes.flatMap((from) => nodes.map((to) => from.connect(to.address))),
    )
    assert.deepEqual(
      names,
      nodes.flatMap(() => ['n1', 'n2', 'n3']),
    )
    await sim.advance(10_000)
    assert.deepEqual([meshed(nodes), lost], [true, []])
  }),
)

test(
  'a node that reconnects while its old socket is open stays up, and hears each message once',
  overSeeds(8, async (sim) => {
    const nodes = await sim.cluster(2)
    const [a, b] = sim.seed % 2 === 0 ? nodes : nodes.toReversed()
    await b.run(async (self) => {
      groups.join(self, 'news')
      await until(sim, () => groups.members(a, 'news').length === 1)
      // Only one end learns of the reset before the heal.
      sim.partition([a], [b])
      sim.reset(a, b)
      await sim.advance(40)
      sim.heal()
      await sim.advance(2000)
      const lost = losses(nodes)
      for (let number = 0; number < 10; number++) {
        groups.publish(a, 'news', number)
        await sim.advance(1000)
      }
      assert.deepEqual([await flush(self), lost], [[0, 1, 2, 3, 4, 5, 6, 7, 8, 9], []])
    })
  }),
)

test(
  'a cut link takes no other with it',
  overSeeds(8, async (sim) => {
    const [a, b, c] = await sim.cluster(3)
    const lost = losses([a, b, c])
    await sim.advance(sim.random() * 1000)
    sim.partition([a, b], [b, c])
    await until(sim, () => lost.length === 2, { within: 5000 })
    await sim.advance(20_000)
    assert.deepEqual(
      [lost.sort(), states(a)],
      [
        ['n1>n3', 'n3>n1'],
        ['n1 up', 'n2 up', 'n3 down'],
      ],
    )
    sim.heal()
    await until(sim, () => meshed([a, b, c]), { within: 2000 })
  }),
)

test(
  'a stall of 2 s loses nothing',
  overSeeds(8, async (sim) => {
    const nodes = await sim.cluster(4)
    const lost = losses(nodes)
    for (const node of nodes) {
      sim.pause(node, 2000)
      await sim.advance(2100 + sim.random() * 1000)
    }
    await throughout(sim, 5000, () => lost.length === 0, { every: 500 })
  }),
)

test(
  'a node that wakes from a long stall suspects nobody',
  overSeeds(8, async (sim) => {
    const nodes = await sim.cluster(4)
    const lost = losses(nodes.slice(1))
    await sim.advance(sim.random() * 1000)
    sim.pause(nodes[0], 30_000)
    await sim.advance(32_000)
    assert.deepEqual([meshed(nodes), lost.sort()], [true, ['n2>n1', 'n3>n1', 'n4>n1']])
  }),
)

test(
  'a large cluster notices a silent node, and a split, within 5 s',
  overSeeds(2, async (sim) => {
    const [silent, ...nodes] = await chain(sim, 25)
    await sim.advance(3000 + sim.random() * 1000)
    sim.crash(silent)
    await until(sim, () => meshed(nodes), { within: 5000 })
    const sides = [nodes.slice(0, 12), nodes.slice(12)]
    sim.partition(...sides)
    await until(sim, () => sides.every(meshed), { within: 5000 })
    sim.heal()
    await until(sim, () => meshed(nodes), { within: 2000 })
  }),
)

test(
  'members that are gone are forgotten, and a split of hours still heals',
  overSeeds(1, async (sim) => {
    const [a, b, c] = await chain(sim, 3)
    await a.stop()
    await untilEqual(sim, () => states(c), ['n1 down', 'n2 up', 'n3 up'])
    const d = await sim.startNode()
    await d.connect(b.address)
    await until(sim, () => meshed([b, c, d]))
    sim.partition([b, c], [d])
    await sim.advance(3_700_000)
    assert.deepEqual([states(c), states(d)], [['n2 up', 'n3 up'], ['n4 up']])
    sim.heal()
    await until(sim, () => meshed([b, c, d]), { within: 2000 })
  }),
)

test(
  'a member that is down can be forgotten everywhere at once, and is a member again if it returns',
  overSeeds(2, async (sim) => {
    const [a, b, c] = await chain(sim, 3)
    sim.kill(c)
    await untilEqual(sim, () => states(b), ['n1 up', 'n2 up', 'n3 down'])
    await sim.advance(50)
    peersOf(a).forget(['n2', 'n3'])
    await sim.advance(50)
    await throughout(sim, 11_000, () => `${[a, b].map(states)}` === 'n1 up,n2 up,n1 up,n2 up')
    const back = await sim.restart(c)
    await until(sim, () => meshed([a, b, back]), { within: 2000 })
  }),
)

test(
  'an unreachable seed is logged once, and joined when it comes',
  overSeeds(1, async (sim) => {
    const lines = []
    const a = await sim.startNode({ seeds: ['n2:7000'], logger: recordingLogger(lines) })
    await sim.advance(30_000)
    assert.equal(
      lines.filter(({ level, address }) => level === 'warn' && address === 'n2:7000').length,
      1,
    )
    await assert.rejects(a.connect('n2:7000'), { code: 'noconnection' })
    await sim.startNode()
    await untilEqual(sim, () => a.nodes(), ['n2'], { within: 1000 })
  }),
)

test(
  'when connect resolves, both nodes list each other',
  overSeeds(4, async (sim) => {
    const nodes = [await sim.startNode(), await sim.startNode()]
    const [from, to] = sim.seed % 2 === 0 ? nodes : nodes.toReversed()
    await from.connect(to.address)
    assert.ok(meshed(nodes))
  }),
)

test(
  'a name is free again once its silent holder fails a probe',
  overSeeds(4, async (sim) => {
    const hub = await sim.startNode({ name: 'hub' })
    const client = await sim.startNode({ name: sim.seed % 2 === 0 ? 'a' : 'z', listen: undefined })
    await client.connect(hub.address)
    const lost = losses([hub])
    sim.crash(client)
    const successor = await sim.restart(client)
    assert.equal(await successor.connect(hub.address), 'hub')
    await sim.advance(10_000)
    assert.deepEqual([hub.nodes(), lost], [[client.name], [`hub>${client.name}`]])
  }),
)

test(
  'of two nodes with one name that arrive at once, one is refused',
  overSeeds(8, async (sim) => {
    sim.network({ delay: [20, 22] })
    const hub = await sim.startNode({ name: 'hub' })
    const name = sim.seed % 2 === 0 ? 'a' : 'z'
    const twins = [
      await sim.startNode({ name, listen: 'one:7000' }),
      await sim.startNode({ name, listen: 'two:7000' }),
    ]
    const lost = losses([hub])
    const outcomes = await Promise.allSettled(twins.map((twin) => twin.connect(hub.address)))
    await sim.advance(5000)
    const results = outcomes.map(({ value, reason }) => value ?? reason.code)
    assert.deepEqual([results.sort(), lost], [['hub', 'refused'], []])
  }),
)

test(
  'in a large cluster, keys are dropped within 5 s of a cut of the one link that they cross',
  overSeeds(1, async (sim) => {
    const nodes = await chain(sim, 30)
    const key = ['p', 'g', 'held']
    const holders = nodes.slice(-6)
    for (const holder of holders) {
      holder.spawn(async (self) => {
        await registry.reg(self, key)
        await idle(self)
      })
    }
    const seen = () => registry.lookupPids(nodes[10], key).length
    await sim.advance(3000)
    for (const [index, holder] of holders.entries()) {
      assert.equal(seen(), holders.length - index)
      sim.cut(holder, nodes[10])
      await untilEqual(sim, seen, holders.length - index - 1, { within: 5000 })
    }
  }),
)

test.run()
