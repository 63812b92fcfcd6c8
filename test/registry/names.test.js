import assert from 'node:assert/strict'
import { nodeOf, registry } from 'rookery'
import { test } from 'uvu'
import { agents, named, outcome } from '../support/agents.js'
import { onCluster, overSeeds } from '../support/on-cluster.js'
import { everywhere, NAME, namesSuite, Service } from '../support/suites/names.js'
import { throughout, until, untilEqual } from '../support/until.js'

const { reg, where, whereOrStart } = registry

namesSuite(test, onCluster)

for (const side of [0, 1]) {
  test(
    `node ${side + 1} of two keeps its name through a minute's cut, without a flicker`,
    overSeeds(3, async (sim) => {
      const nodes = await sim.cluster(2)
      const [holder] = await agents(nodes[side])
      await reg(holder, NAME)
      const holds = () => where(holder, NAME) === holder.pid
      sim.partition([nodes[0]], [nodes[1]])
      await throughout(sim, 60_000, holds, { every: 100 })
      sim.heal()
      await throughout(sim, 15_000, holds, { every: 50 })
      await everywhere(sim, nodes, holder.pid, { within: 0 })
    }),
  )
}

test(
  'a third node that joins the other side of two split voters gives no second holder',
  overSeeds(5, async (sim) => {
    const [one, other] = await sim.cluster(2)
    const [holder] = await agents(one)
    await reg(holder, NAME)
    sim.partition([one], [other, 'n3'])
    const third = await sim.startNode({ seeds: [other.address], dataDir: '/data' })
    const rivals = await agents(other, third)
    for (let round = 0; round < 5; round++) {
      const codes = await Promise.all(rivals.map((self) => outcome(() => reg(self, NAME))))
      assert.ok(!codes.includes('ok'), codes)
    }
    sim.heal()
    await everywhere(sim, [one, other, third], holder.pid)
  }),
)

test(
  'when only one link is cut, at most one of its ends wins a name, and the others stay up',
  overSeeds(6, async (sim) => {
    const nodes = await sim.cluster(3)
    const [a, b, c] = [0, 1, 2].map((index) => nodes[(index + sim.seed) % 3])
    const rivals = await agents(a, c)
    sim.partition([a, b], [b, c])
    const steady = throughout(sim, 20_000, () => b.nodes().length === 2, { every: 100 })
    await sim.advance(sim.random() * 8000)
    const codes = await Promise.all(rivals.map((self) => outcome(() => reg(self, NAME))))
    assert.equal(codes.filter((code) => code === 'ok').length, 1, codes)
    await steady
    sim.heal()
    await everywhere(sim, nodes, rivals[codes.indexOf('ok')].pid)
  }),
)

test(
  "callers of whereOrStart get one new holder after the holder's node is killed, and no stray",
  overSeeds(6, async (sim) => {
    const nodes = await sim.cluster(3)
    const starts = []
    const answers = new Map()
    for (const node of nodes) {
      node.spawn(async (self) => {
        for (; ; await self.sleep(50)) {
          const pid = await whereOrStart(self, NAME, Service, starts)
          await outcome(async () => answers.set(node, await self.call(pid, 'who')))
        }
      })
    }
    await until(sim, () => answers.size === 3)
    const victim = nodes.find(({ name }) => name === nodeOf(starts[0]))
    const survivors = nodes.filter((node) => node !== victim)
    sim[sim.seed % 2 === 0 ? 'kill' : 'crash'](victim)
    await until(sim, () => survivors.every((node) => answers.get(node) === String(starts[1])))
    await sim.advance(10_000)
    assert.equal(starts.length, 2)
    assert.equal(survivors.flatMap((node) => node.processes()).length, 3)
  }),
)

test(
  'once the leader is killed, the survivors list exactly their own names, properties and counters',
  overSeeds(5, async (sim) => {
    const nodes = await sim.cluster(3)
    const holders = await agents(...nodes)
    for (const self of holders) {
      await reg(self, ['n', 'g', self.node.name])
      await reg(self, ['p', 'g', 'online'])
      await reg(self, ['c', 'g', 'load'], 1)
    }
    const { leader } = nodes[0].status()
    sim.kill(leader)
    const survivors = holders.filter(({ node }) => node.name !== leader)
    const expected = survivors.flatMap(({ pid }) => ['n', 'p', 'c'].map((type) => type + pid))
    for (const { node } of survivors) {
      const rows = () => named(registry.select(node, {}).map(({ key, pid }) => key[0] + pid))
      await untilEqual(sim, rows, expected.toSorted(), { within: 7000 })
    }
  }),
)

test(
  'without a majority, claims reject at their timeout, and nothing starts or is held afterwards',
  overSeeds(5, async (sim) => {
    const [lonely, ...others] = await sim.cluster(3)
    const [self] = await agents(lonely)
    const starts = []
    sim.partition([lonely], others)
    await sim.advance(6000)
    const claims = [
      () => reg(self, NAME),
      () => whereOrStart(self, NAME, Service, starts, { timeout: 1000 }),
      () => self.start(Service, starts, { name: NAME, timeout: 1000 }),
      () => registry.regShared(self, ['p', 'g', 'shared']),
    ]
    for (const claim of claims) assert.equal(await outcome(claim), 'noQuorum')
    await reg(self, ['p', 'g', 'needs no majority'])
    sim.heal()
    await sim.advance(10_000)
    assert.deepEqual([starts, registry.select(others[0], {}).length], [[], 1])
  }),
)

test(
  'a holder that was paused for longer than its lease does nothing more',
  overSeeds(3, async (sim) => {
    const nodes = await sim.cluster(3)
    const [listener] = await agents(nodes[1])
    const holder = nodes[0].spawn(async (self) => {
      await reg(self, NAME)
      for (; ; await self.sleep(10)) self.send(listener.pid, 'acting')
    })
    await everywhere(sim, nodes, holder)
    sim.pause(nodes[0], 10_000)
    await registry.standby(listener, NAME)
    const heard = listener.inbox.length
    await sim.advance(10_000)
    assert.deepEqual([listener.inbox.length, nodes[0].isAlive(holder)], [heard, false])
  }),
)

test(
  'waitFor passes over a holder of an earlier run of its node',
  overSeeds(2, async (sim) => {
    const name = ['n', 'g', 'phoenix']
    const stay = (self) => registry.standby(self, name).then(() => self.receive())
    const [old, other] = await sim.cluster(3)
    old.spawn(stay)
    await registry.waitFor(other, name)
    sim.crash(old)
    const node = await sim.restart(old)
    await node.ready()
    const waits = [node, other].map((each) => registry.waitFor(each, name, { timeout: 15_000 }))
    const pid = node.spawn(stay)
    const [here, there] = await Promise.all(waits)
    assert.ok(here === pid && there === registry.where(other, name))
    assert.equal(String(there), String(pid))
  }),
)

test.run()
