// Nodes of one cluster may have different options, as they do while a change is rolled out.

import { registry } from 'rookery'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { commonLeader, hold, holderOn, overSeeds, votersOf } from '../support/embedded-store.js'
import { throughout, until } from '../support/until.js'

const NAME = ['n', 'g', 'x']

/** A voter for each of `leases`, named a, b, c and so on. The first is the leader. */
async function votersWith(sim, leases, options) {
  const nodes = []
  for (const [index, lease] of leases.entries()) {
    const seeds = nodes.slice(0, 1).map((node) => node.address)
    const name = 'abcde'[index]
    nodes.push(
      await sim.startNode({ name, seeds, lease, dataDir: '/data', logger: false, ...options }),
    )
    await nodes.at(-1).ready()
  }
  await until(sim, () => nodes.every((node) => votersOf(node).length === nodes.length))
  assert.is(commonLeader(nodes), nodes[0])
  return nodes
}

test(
  'a voter that restarts with a short lease allows for the renewals of a leader with a long one',
  overSeeds(12, async (sim) => {
    const [a, b, c] = await votersWith(sim, [5000, 1000, 5000])
    const holder = await hold(a, 'x')
    const standby = c.run(async (self) => {
      await registry.standby(self, NAME)
      return holder.ended
    })
    await sim.advance(200)
    // Only b knows when the leader was last confirmed, and b's restart makes it forget.
    sim.partition([a, b], [b, c])
    await sim.advance(2000 + sim.random() * 2500)
    sim.partition([a], [b, c])
    await sim.restart(b)
    assert.is(await standby, 'nameLost')
  }),
)

test(
  'a short lease outlasts the election after a leader with a long one has fallen silent',
  overSeeds(5, async (sim) => {
    const [a, b, c] = await votersWith(sim, [5000, 5000, 1500])
    const holder = await hold(c, 'x')
    await sim.advance(100 + sim.random() * 1000)
    sim.crash(a)
    await sim.advance(5000)
    assert.equal([holder.ended, holderOn(b, 'x')], [undefined, `${holder.pid}`])
  }),
)

test(
  'the heartbeat slows down again when the short lease has ended, without an election',
  overSeeds(3, async (sim) => {
    const nodes = await votersWith(sim, [5000, 5000, 5000])
    const steady = () => commonLeader(nodes) === nodes[0]
    const client = await sim.startNode({ hidden: true, seeds: ['a:7000'], lease: 1000 })
    await hold(client, 'x')
    await sim.advance(100 + sim.random() * 500)
    sim.crash(client)
    await throughout(sim, 3000, steady)
    sim.pause(nodes[0], 900)
    await throughout(sim, 3000, steady)
  }),
)

test.run()
