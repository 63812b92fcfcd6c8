import assert from 'node:assert/strict'
import { groups, registry } from 'rookery'
import { test } from 'uvu'
import { agent, agents, named, outcome } from '../support/agents.js'
import { overSeeds } from '../support/on-cluster.js'
import { endOf } from '../support/on-node.js'
import { throughout, until, untilEqual } from '../support/until.js'

const { getValue, lookupPids, reg } = registry
const ONLINE = ['p', 'g', 'online']

function listed(sim, nodes, holders, within) {
  const views = () => nodes.map((node) => named(lookupPids(node, ONLINE)))
  const expected = named(holders.map(({ pid }) => pid))
  return untilEqual(sim, views, Array(nodes.length).fill(expected), { within })
}

test(
  'two nodes that registered apart list both holders once they connect, as does a hidden one',
  overSeeds(5, async (sim) => {
    const nodes = [await sim.startNode(), await sim.startNode()]
    const holders = await agents(...nodes)
    for (const self of holders) await reg(self, ONLINE)
    await nodes[0].connect(nodes[1].address)
    await listed(sim, nodes, holders, 100)
    const seeds = [nodes[0].address]
    const tool = await agent(await sim.startNode({ hidden: true, listen: undefined, seeds }))
    await reg(tool, ONLINE)
    await listed(sim, [...nodes, tool.node], [...holders, tool], 2000)
  }),
)

test(
  'each side of a cut lists what it reaches within five seconds, and the union after the heal',
  overSeeds(10, async (sim) => {
    const [a, b, c] = await sim.cluster(3)
    const [early, left, right] = await agents(a, a, b)
    await reg(early, ONLINE)
    await listed(sim, [a, b, c], [early], 100)
    sim.partition([a], [b, c])
    await listed(sim, [b, c], [], 5000)
    await Promise.all([reg(left, ONLINE), reg(right, ONLINE)])
    await listed(sim, [a], [early, left], 100)
    await listed(sim, [b, c], [right], 100)
    sim.heal()
    await listed(sim, [a, b, c], [early, left, right], 2000)
  }),
)

test(
  'aggregates of fractions are the same on every node after any cuts and heals',
  overSeeds(5, async (sim) => {
    const nodes = await sim.cluster(3)
    const holders = await agents(...nodes)
    const counter = ['c', 'g', 'load']
    for (const self of holders) {
      for (const type of ['a', 'c', 'r', 'rc']) await reg(self, [type, 'g', 'load'])
    }
    const read = (type) => nodes.map((node) => getValue(node, [type, 'g', 'load']))
    for (let round = 0; round < 20; round++) {
      const sides = Array.from({ length: 2 }, () => nodes.filter(() => sim.random() < 0.6))
      sim.partition(...sides)
      for (const self of holders) await registry.updateCounter(self, counter, sim.random() * 1e15)
      await sim.advance(sim.random() * 6000)
    }
    for (const [index, self] of holders.entries()) {
      await registry.setValue(self, counter, [0.1, 0.2, 0.3][index])
    }
    sim.heal()
    await untilEqual(sim, () => [...read('a'), ...read('rc')], [0.6, 0.6, 0.6, 3, 3, 3])
  }),
)

test(
  'views of groups end up true after joins and leaves without pause through a hundred cuts',
  overSeeds(2, async (sim) => {
    const nodes = await sim.cluster(2)
    const [member, watcher] = await agents(...nodes)
    groups.watch(watcher, 0)
    for (let round = 0; round < 100; round++) {
      if (round % 2 === 0) sim.reset(...nodes)
      else sim.partition([nodes[0]], [nodes[1]])
      for (let step = 0; step < 40; step++) {
        groups[sim.random() < 0.5 ? 'join' : 'leave'](member, Math.floor(sim.random() * 4))
        if (step === 20) sim.heal()
        await sim.advance(sim.random() * (round % 10 === 1 ? 600 : 50))
      }
    }
    const view = (node) => [0, 1, 2, 3].map((group) => named(groups.members(node, group)))
    await untilEqual(sim, () => view(nodes[1]), view(nodes[0]))
    const net = (sum, { type, pids }) => sum + (type === 'JOINED' ? pids.length : -pids.length)
    await untilEqual(sim, () => watcher.inbox.reduce(net, 0), view(nodes[0])[0].length)
  }),
)

test(
  'a join made before a send is there on arrival, and keys are gone before the DOWN',
  overSeeds(5, async (sim) => {
    const [a, b] = await sim.cluster(2)
    await b.run(async (self) => {
      const view = () => [groups.members(self, 'room'), lookupPids(self, ONLINE)]
      a.spawn((member) => {
        groups.join(member, 'room')
        void reg(member, ONLINE)
        member.send(self.pid, member.pid)
        return member.receive()
      })
      const pid = await self.receive()
      assert.deepEqual(view(), [[pid], [pid]])
      const ended = endOf(self, pid)
      if (sim.seed % 2 === 0) self.send(pid, 'end')
      else sim.kill(a)
      await ended
      assert.deepEqual(view(), [[], []])
    })
  }),
)

test(
  'a value is what it was at the write, and one that cannot travel is refused there',
  overSeeds(1, async (sim) => {
    const nodes = await sim.cluster(2)
    const [self] = await agents(nodes[0])
    const value = { tags: new Set(['a']) }
    await reg(self, ONLINE, value)
    value.tags.add(() => {})
    await assert.rejects(registry.setValue(self, ONLINE, value), { code: 'badArgument' })
    for (const type of ['p', 'n']) {
      await assert.rejects(reg(self, [type, 'g', 1], { run() {} }), /run/)
      await assert.rejects(reg(self, [type, 'g', 1], 'x'.repeat(2e6)), { code: 'tooLarge' })
    }
    const values = () => nodes.flatMap((node) => registry.select(node, {}).map((row) => row.value))
    await untilEqual(sim, values, Array(2).fill({ tags: new Set(['a']) }))
  }),
)

test(
  'a counter can be given to a process of another node, and a local key cannot',
  overSeeds(1, async (sim) => {
    const [giver, heir] = await agents(...(await sim.cluster(2)))
    for (const scope of ['l', 'g']) await reg(giver, ['c', scope, 'load'], 5)
    const give = (scope) => outcome(() => registry.giveAway(giver, ['c', scope, 'load'], heir.pid))
    await registry.updateCounter(giver, ['c', 'g', 'load'], 2)
    assert.deepEqual([await give('l'), await give('g')], ['badArgument', 'ok'])
    await untilEqual(sim, () => named(lookupPids(giver, ['c', 'g', 'load'])), named([heir.pid]))
    assert.deepEqual(await registry.resetCounter(heir, ['c', 'g', 'load']), { before: 7, after: 5 })
  }),
)

test(
  'every node picks the same member for a hash, prefers its own as closest, and publishes to all',
  overSeeds(1, async (sim) => {
    const [a, b, c] = await sim.cluster(3)
    const pool = await agents(a, a, b)
    for (const self of pool) groups.join(self, 'pool')
    await until(sim, () => [a, b, c].every((node) => groups.members(node, 'pool').length === 3))
    const picks = (node) =>
      Array.from({ length: 50 }, (_, hash) => String(groups.pick(node, 'pool', { hash })))
    assert.deepEqual([picks(b), picks(c)], [picks(a), picks(a)])
    assert.equal(groups.closest(b, 'pool'), pool[2].pid)
    assert.ok(groups.closest(c, 'pool'))
    assert.throws(() => groups.join(c, 'pool', pool[0].pid), { code: 'badArgument' })
    groups.publish(b, 'pool', 'news')
    await untilEqual(sim, () => pool.map(({ inbox }) => inbox), Array(3).fill(['news']))
  }),
)

test(
  'a large table that changes while it is being sent arrives true',
  overSeeds(2, async (sim) => {
    const [a, b] = [await sim.startNode(), await sim.startNode()]
    const self = await agent(a)
    const key = (id) => ['p', 'g', ['item', id]]
    for (let id = 0; id < 3000; id++) void reg(self, key(id), new Uint8Array(1000))
    await a.connect(b.address)
    for (let step = 0; step < 300; step++) {
      const id = Math.floor(sim.random() * 3100)
      await outcome(() => registry[step % 2 === 0 ? 'unreg' : 'ensureReg'](self, key(id), step))
      await sim.advance(0.1)
    }
    const view = (node) =>
      new Map(registry.select(node, {}).map((row) => [row.key[2][1], row.value]))
    await untilEqual(sim, () => view(b), view(a), { every: 200 })
  }),
)

test(
  'a peer that does not read gets only the outcome of the changes that it was too slow for',
  overSeeds(1, async (sim) => {
    const [a, b] = await sim.cluster(2)
    const [self, watcher] = await agents(a, b)
    registry.watch(watcher, ONLINE)
    sim.pause(b, 1500)
    for (let round = 0; round < 2000; round++) {
      await reg(self, ONLINE, new Uint8Array(100_000))
      await registry.unreg(self, ONLINE)
    }
    await reg(self, ONLINE, 'last')
    await throughout(sim, 3000, () => a.nodes().length === 1)
    assert.equal(getValue(b, ONLINE, self.pid), 'last')
    assert.ok(watcher.inbox.length < 400, `${watcher.inbox.length} of 4001 changes were queued`)
  }),
)

test(
  "a lost node's many keys go over many turns, and before anyone hears of the loss",
  overSeeds(1, async (sim) => {
    const count = 10_000
    const [a, b] = await sim.cluster(2)
    const holder = await agent(b)
    for (let group = 0; group < count; group++) groups.join(holder, group)
    await untilEqual(sim, () => groups.which(a).length, count)
    await a.run(async (watcher) => {
      groups.watch(watcher, 0)
      watcher.monitor(holder.pid)
      await watcher.receive()
      sim.kill(b)
      assert.equal((await watcher.receive()).type, 'LEFT')
      assert.ok(groups.which(a).length > count / 2)
      assert.equal((await watcher.receive()).type, 'DOWN')
      assert.deepEqual(groups.which(a), [])
    })
  }),
)

test(
  "neither the writer nor a reader of a global key's value can change it in place",
  overSeeds(1, async (sim) => {
    const nodes = await sim.cluster(2)
    const [holder] = await agents(nodes[0])
    const make = () => ({ list: [1], bytes: Buffer.of(1), failed: new Map([['at', new Date(0)]]) })
    const change = ({ list, bytes, failed }) => [list.pop(), bytes.fill(2), failed.clear()]
    const written = make()
    await reg(holder, ONLINE, written)
    await reg(holder, ['n', 'g', 'name'], written)
    await registry.regShared(holder, ['p', 'g', 'shared'], written)
    change(written)
    for (const node of nodes) {
      const values = () => registry.select(node, { scope: 'g' }).map(({ value }) => value)
      await until(sim, () => values().length === 3)
      values().forEach(change)
      assert.deepEqual(values(), [make(), make(), make()])
    }
  }),
)

test.run()
