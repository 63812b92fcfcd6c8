import assert from 'node:assert/strict'
import { mock } from 'node:test'
import { nodeOf, registry } from 'rookery'
import { simulate } from 'rookery/testing'
import { test } from 'uvu'

/** Processes that chatter through faults, with async functions of their own. Gives what they saw. */
function eventfulRun(seed) {
  return simulate({ seed }, async (sim) => {
    sim.network({ delay: [1, 40], resetsPerMinute: 20 })
    const nodes = await sim.cluster(3)
    const seen = []
    const pids = nodes.map((node) =>
      node.spawn(async (self) => {
        for (;;) {
          const [message] = await Promise.all([
            self.receive(self.random() * 200),
            Promise.resolve(),
          ])
          seen.push(`${self.now()} ${self.pid} ${message}`)
          if (message === undefined) self.send(pids[Math.floor(self.random() * 3)], self.random())
        }
      }),
    )
    await sim.advance(sim.random() * 1000)
    sim.partition([nodes[0]], nodes.slice(1))
    await sim.advance(7000)
    sim.crash(nodes[1])
    sim.heal()
    await sim.restart(nodes[1])
    await sim.advance(3000)
    return { seen, fingerprint: sim.fingerprint() }
  })
}

test('one seed gives one run, alone or beside other simulations, and another seed another', async () => {
  const alone = await eventfulRun(1)
  const [first, other, second] = await Promise.all([1, 2, 1].map(eventfulRun))
  assert.deepEqual(first, alone)
  assert.deepEqual(second, alone)
  assert.notDeepEqual(other.seen, alone.seen)
  assert.notEqual(other.fingerprint, alone.fingerprint)
})

test('a cluster is connected and ready, and up to five of its nodes vote', async () => {
  for (const size of [1, 2, 3, 6]) {
    await simulate({}, async (sim) => {
      for (const [index, node] of (await sim.cluster(size)).entries()) {
        const { leader, members } = node.status()
        assert.equal(node.address, `n${index + 1}:7000`)
        assert.equal(node.nodes().length, size - 1)
        assert.notEqual(leader, undefined)
        assert.equal(members.filter((member) => member.voter).length, Math.min(size, 5))
      }
    })
  }
})

test('a test may wait, with no timer of its own, for a NODE_DOWN and a failover', () =>
  simulate({}, async (sim) => {
    const [a, b] = await sim.cluster(3)
    const name = ['n', 'g', 'boss']
    a.spawn(async (self) => {
      await registry.reg(self, name)
      await self.receive()
    })
    await registry.waitFor(b, name)
    sim.crash(a)
    const holder = await b.run(async (self) => {
      self.monitorNodes()
      await self.receive((message) => message.type === 'NODE_DOWN')
      await registry.standby(self, name)
      return registry.where(self, name)
    })
    assert.equal(nodeOf(holder), 'n2')
  }))

test('the chatter of a cluster does not hide that a test can never finish', async () => {
  const stuck = simulate({}, async (sim) => {
    const [, b] = await sim.cluster(3)
    await b.run((self) => self.receive())
  })
  await assert.rejects(stuck, /can never finish.*<n2\.\d+> waits for a message/s)
})

test('a node that is started later joins through a seed, and a hidden one need not listen', () =>
  simulate({}, async (sim) => {
    const [a] = await sim.cluster(2)
    const late = await sim.startNode({ seeds: [a.address] })
    const tool = await sim.startNode({ seeds: [a.address], hidden: true, listen: undefined })
    await Promise.all([late.ready(), tool.ready()])
    assert.deepEqual([late.address, tool.address], ['n3:7000', undefined])
    assert.deepEqual(a.nodes().sort(), ['n2', 'n3'])
  }))

test("a test runner's fake timers do not stop a simulation", async () => {
  mock.timers.enable()
  try {
    assert.equal((await simulate({}, (sim) => sim.cluster(2))).length, 2)
  } finally {
    mock.timers.reset()
  }
})

test.run()
