// Nodes of one cluster may have different options, as they do while a change is rolled out.

import { registry } from 'rookery'
import { nextId } from 'rookery/ids'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import {
  commonLeader,
  hold,
  holderOn,
  overSeeds,
  untilLed,
  votersOf,
} from '../support/embedded-store.js'
import { systemProcess } from '../support/internals.js'
import { rejection } from '../support/on-node.js'
import { throughout, until } from '../support/until.js'

const NAME = ['n', 'g', 'x']

/** A voter for each of `leases`, named a, b, c and so on. The first is the leader. */
async function votersWith(sim, leases) {
  const nodes = []
  for (const [index, lease] of leases.entries()) {
    const seeds = nodes.slice(0, 1).map((node) => node.address)
    const name = 'abcde'[index]
    nodes.push(await sim.startNode({ name, seeds, lease, dataDir: '/data', logger: false }))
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

/** `client` takes a name that the cut-off `a` does not see. Then `a` rebuilds without b and c. */
async function assertRebuildOutlasts(sim, [a, b, c], client) {
  await untilLed(sim, [b, c, client])
  const holder = await hold(client, 'x')
  for (const node of [b, c]) sim.kill(node)
  sim.partition([a, b, c], [client])
  const restarted = await Promise.all([b, c].map((node) => sim.restart(node)))
  await untilLed(sim, [a, ...restarted], 60_000)
  assert.is(holder.ended, 'nameLost')
}

test(
  'a rebuild waits out the default lease of a node that the survivor has never heard of',
  overSeeds(2, async (sim) => {
    const nodes = await sim.cluster(3, { dataDir: undefined, lease: 1000, logger: false })
    const [a, b, c] = nodes
    sim.partition([a], [b, c, 'client'])
    await until(sim, () => a.nodes().length === 0)
    const options = { name: 'client', hidden: true, seeds: [b.address], logger: false }
    await assertRebuildOutlasts(sim, nodes, await sim.startNode(options))
  }),
)

test(
  'a rebuild waits out a long lease whose grant the survivor has missed',
  overSeeds(2, async (sim) => {
    const nodes = await sim.cluster(3, { dataDir: undefined, logger: false })
    const [a, b, c] = nodes
    // The survivor hears of this client only through the other voters.
    sim.partition([a, b, c], [b, c, 'client'])
    const options = { name: 'client', hidden: true, seeds: [b.address], logger: false }
    const client = await sim.startNode({ ...options, lease: 20_000 })
    await sim.advance(1000)
    sim.partition([a], [b, c, client])
    await until(sim, () => a.nodes().length === 0)
    await assertRebuildOutlasts(sim, nodes, client)
  }),
)

test(
  'a default timeout outlasts the failover of a node with a longer lease, and then shrinks again',
  overSeeds(2, async (sim) => {
    const [a, b, c] = await votersWith(sim, [1000, 1000, 10_000])
    const first = await nextId(c, 1)
    sim.crash(c)
    await until(sim, () => a.nodes().length === 1)
    assert.ok((await nextId(a, 1)) > first)

    await sim.advance(70_000)
    sim.crash(b)
    await sim.advance(2000)
    const start = sim.elapsed()
    assert.is((await rejection(nextId(a, 1))).code, 'noQuorum')
    assert.is(Math.round(sim.elapsed() - start), 3000)
  }),
)

test(
  'a node still allows for a longer lease after its exchange of options has restarted',
  overSeeds(1, async (sim) => {
    const [a, b] = await votersWith(sim, [1000, 10_000])
    const { pid } = systemProcess(a, 'peer options')
    a.exit(pid, 'kill')
    await sim.advance(31_000)
    sim.crash(b)
    await sim.advance(2000)
    const start = sim.elapsed()
    await rejection(nextId(a, 1))
    assert.is(Math.round(sim.elapsed() - start), 30_000)
  }),
)

test.run()
