import { test } from 'uvu'
import * as assert from 'uvu/assert'
import {
  commonLeader,
  contents,
  hold,
  holderOn,
  limitOn,
  overSeeds,
  put,
  storeOf,
  untilLed,
  votersOf,
} from '../../../support/embedded-store.js'
import { rejection } from '../../../support/on-node.js'
import { throughout, until, untilEqual } from '../../../support/until.js'

const DISKLESS = { dataDir: undefined }
const namesOf = (nodes) => nodes.map(({ name }) => name).sort()

async function join(sim, through, options) {
  const node = await sim.startNode({ seeds: [through.address], ...options })
  await node.ready()
  return node
}

test(
  'five nodes vote, and a voter that stays down makes room for another',
  overSeeds(5, async (sim) => {
    let nodes = await sim.cluster(7)
    for (const expected of [5, 5, 5]) {
      const voters = votersOf(await untilLed(sim, nodes))
      assert.is(voters.length, expected)
      const victim = nodes.find(({ name }) => name === voters[sim.seed % 5])
      sim.kill(victim)
      nodes = nodes.filter((node) => node !== victim)
      await sim.advance(3000)
    }
    const voters = votersOf(nodes[0])
    assert.is(voters.length, 5, 'one that is down keeps its seat while nobody can take it')
    assert.ok(namesOf(nodes).every((name) => voters.includes(name)))
  }),
)

test(
  'hidden nodes and nodes that do not listen never vote',
  overSeeds(2, async (sim) => {
    const [first] = await sim.cluster(1, DISKLESS)
    await join(sim, first, { hidden: true, dataDir: '/data' })
    await join(sim, first, { listen: undefined, dataDir: '/data' })
    await throughout(sim, 3000, () => `${votersOf(first)}` === 'n1')
  }),
)

test(
  'once a member has a disk, only members with one vote, and what was stored lasts',
  overSeeds(10, async (sim) => {
    const nodes = await sim.cluster(3, DISKLESS)
    await put(nodes[0], 'k', 'v')
    assert.not.ok(storeOf(nodes[0]).durable())
    const keeper = await join(sim, nodes[0], { dataDir: '/data' })
    assert.equal([votersOf(keeper), storeOf(keeper).durable()], [[keeper.name], true])
    for (const node of [...nodes, keeper]) sim.crash(node)
    assert.equal(await contents(await sim.restart(keeper), 'k'), { k: 'v' })
  }),
)

test(
  'diskless nodes that stop give up their votes, also two at once',
  overSeeds(20, async (sim) => {
    const nodes = await sim.cluster(3 + (sim.seed % 3), DISKLESS)
    const [last] = nodes.splice(sim.seed % nodes.length, 1)
    await Promise.all(nodes.splice(0, 2).map((node) => node.stop()))
    for (const node of nodes) await node.stop()
    await put(last, 'k', 'v', { timeout: 250 })
    assert.equal(votersOf(last), [last.name])
  }),
)

test(
  'all nodes can stop at once without waiting for each other',
  overSeeds(10, async (sim) => {
    const nodes = await sim.cluster(3, sim.seed % 2 ? {} : DISKLESS)
    const start = sim.elapsed()
    await Promise.all(nodes.map((node) => node.stop()))
    assert.ok(sim.elapsed() - start < 250, `it took ${sim.elapsed() - start} ms`)
  }),
)

test(
  'a node with a disk keeps its vote over a stop, and gives up vote and log when decommissioned',
  overSeeds(6, async (sim) => {
    const nodes = await sim.cluster(3)
    const [leaver] = nodes.splice(sim.seed % 3, 1)
    await put(leaver, 'k', 'v')
    await leaver.stop()
    await sim.advance(10_000)
    assert.is(votersOf(nodes[0]).length, 3)
    await (await sim.restart(leaver)).decommission()
    await untilEqual(sim, () => votersOf(nodes[0]), namesOf(nodes), { within: 100 })
    await nodes[0].decommission()
    assert.equal(await contents(nodes[1], 'k'), { k: 'v' })
    await nodes[1].decommission()
    assert.is((await sim.restart(leaver)).status().cluster, undefined)
    assert.equal(
      await contents(await sim.restart(nodes[1]), 'k'),
      { k: 'v' },
      'the last copy stays',
    )
  }),
)

test(
  "decommissioning without a majority fails with 'noQuorum', and the node carries on",
  overSeeds(2, async (sim) => {
    const [node, ...others] = await sim.cluster(3)
    sim.partition([node], others)
    assert.is((await rejection(node.decommission())).code, 'noQuorum')
    sim.heal()
    await node.ready()
    assert.is(votersOf(node).length, 3)
  }),
)

test(
  'a node that comes back with an empty disk votes as a new member, not as its old self',
  overSeeds(10, async (sim) => {
    const [a, b, c] = await sim.cluster(3)
    sim.partition([a, b], [c])
    await untilLed(sim, [a, b])
    await put(a, 'k', 'only a and b have this')
    sim.partition([a], [b, c])
    const wiped = await sim.restart(b, { wipe: true })
    await throughout(sim, 20_000, () => !commonLeader([wiped, c]), { every: 100 })
    sim.heal()
    await wiped.ready()
    assert.equal(await contents(wiped, 'k'), { k: 'only a and b have this' })
  }),
)

test(
  'either of two voters keeps its names through a long split, also if a third joins the other side',
  overSeeds(24, async (sim) => {
    const nodes = await sim.cluster(2, sim.seed % 4 < 2 ? {} : DISKLESS)
    const [own, other] = sim.seed % 2 ? nodes : nodes.toReversed()
    const holder = await hold(own, 'x')
    const isHeld = () => !holder.ended && holderOn(own, 'x') === `${holder.pid}`
    sim.partition([own], [other, 'n3'])
    const third = await sim.startNode({
      seeds: [other.address],
      dataDir: sim.seed % 4 < 2 ? '/data' : undefined,
    })
    for (const rival of [other, third]) {
      assert.ok(
        ['noQuorum', 'unknownOutcome', 'taken'].includes((await rejection(hold(rival, 'x'))).code),
      )
    }
    await throughout(sim, 50_000, isHeld, { every: 250 })
    sim.heal()
    await throughout(sim, 10_000, isHeld, { every: 50 })
    assert.is(votersOf(own).length, 3)
    assert.is(holderOn(third, 'x'), `${holder.pid}`)
  }),
)

test(
  'a voter stops counting on being one of two before a third can vote',
  overSeeds(24, async (sim) => {
    const nodes = await sim.cluster(2, DISKLESS)
    const [own, other] = sim.seed % 2 ? nodes : nodes.toReversed()
    const holder = await hold(own, 'x')
    await until(sim, () => holderOn(other, 'x'))
    const third = await sim.startNode({ seeds: [other.address] })
    await sim.advance(sim.random() * 50)
    sim.partition([own], [other, third])
    await throughout(sim, 15_000, () => holder.ended || holderOn(other, 'x'), { every: 25 })
  }),
)

test(
  'the majority can forget a voter that is down, and no other node',
  overSeeds(3, async (sim) => {
    const [a, b, c] = await sim.cluster(3)
    const tool = await join(sim, a, { hidden: true, listen: undefined })
    const forget = (name) => storeOf(tool).forget([name], false, limitOn(tool))
    assert.match((await rejection(forget('n3'))).message, 'n3 is up')
    assert.match((await rejection(forget('n9'))).message, 'the voters are')
    sim.kill(c)
    await until(sim, () => commonLeader([a, b]) && storeOf(tool).diagnose().majority)
    await sim.advance(100)
    await forget('n3')
    assert.equal(votersOf(commonLeader([a, b])), ['n1', 'n2'])
  }),
)

test(
  'a tool sees the voters and their leader, but fetches the store only when it asks to be ready',
  overSeeds(3, async (sim) => {
    const nodes = await sim.cluster(3)
    await put(nodes[0], 'k', 'v')
    const tool = await sim.startNode({ hidden: true, seeds: [nodes[0].address] })
    const store = storeOf(tool)
    store.deferJoin()
    await sim.advance(10_000)
    assert.equal([store.diagnose().leader, store.progress()], [nodes[0].status().leader, undefined])
    await tool.ready({ timeout: 100 })
    assert.equal(await contents(tool, 'k'), { k: 'v' })
  }),
)

test.run()
