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
} from '../../support/embedded-store.js'
import { recordingLogger, rejection } from '../../support/on-node.js'
import { throughout, until } from '../../support/until.js'

const without = (nodes, ...left) => nodes.filter((node) => !left.includes(node))

async function led(sim, size, options) {
  const nodes = await sim.cluster(size, options)
  const leader = await untilLed(sim, nodes)
  return { nodes, leader, followers: without(nodes, leader) }
}

async function timed(sim, action) {
  const start = sim.elapsed()
  await action()
  return sim.elapsed() - start
}

test(
  'the next commit comes within a second of a kill of the leader',
  overSeeds(12, async (sim) => {
    const { leader, followers } = await led(sim, 3 + (sim.seed % 3))
    sim.kill(leader)
    const ms = await timed(sim, () => put(followers[0], 'k', 'v'))
    assert.ok(ms < 1000, `it took ${ms} ms`)
  }),
)

test(
  'a leader that stops hands over without an election timeout',
  overSeeds(10, async (sim) => {
    const { leader, followers } = await led(sim, 3, sim.seed % 2 ? {} : { dataDir: undefined })
    const ms = await timed(sim, () => leader.stop().then(() => put(followers[0], 'k', 'v')))
    assert.ok(ms < 100, `it took ${ms} ms`)
  }),
)

test(
  'writes that are under way during elections and resets succeed, once and in order',
  overSeeds(12, async (sim) => {
    const { leader, followers } = await led(sim, 5)
    const client = await sim.startNode({ hidden: true, listen: undefined, seeds: ['n1:7000'] })
    await client.ready()
    const { revision } = await put(client, 'k', 'start')
    sim.network({ delay: [0, 20], resetsPerMinute: 600 })
    const writes = []
    for (let count = 0; count < 100; count++) {
      writes.push(put(client, 'k', `${count}`, { timeout: 30_000 }))
      if (count === 30) sim[sim.seed % 2 ? 'kill' : 'crash'](leader)
      await sim.advance(sim.random() * 10)
    }
    const steps = (await Promise.all(writes)).map((outcome) => Number(outcome.revision - revision))
    assert.equal(
      steps,
      steps.map((_, index) => index + 1),
    )
    assert.equal(await contents(followers[0], 'k', 30_000), { k: '99' })
  }),
)

test(
  "a write that was sent gives 'unknownOutcome', and one that was not gives 'noQuorum' and never happens",
  overSeeds(5, async (sim) => {
    const { nodes, leader, followers } = await led(sim, 3)
    const [cutOff] = followers
    sim.partition([cutOff], without(nodes, cutOff))
    assert.is((await rejection(put(cutOff, 'k/sent', ''))).code, 'unknownOutcome')
    assert.is((await rejection(put(cutOff, 'k/unsent', ''))).code, 'noQuorum')
    assert.is((await rejection(contents(cutOff, 'k/'))).code, 'noQuorum')
    sim.heal()
    await untilLed(sim, nodes, 2000)
    await put(cutOff, 'k/later', '')
    assert.not.ok('k/unsent' in (await contents(leader, 'k/')))
  }),
)

test(
  'every answered write outlasts a power cut of all nodes, under load and during compaction',
  overSeeds(12, async (sim) => {
    const nodes = await sim.cluster(3)
    const answered = []
    const ballast = new Uint8Array(sim.seed % 4 === 0 ? 1_000_000 : 0)
    for (const node of nodes) {
      sim.disk(node, { delay: [0, 50] })
      node.spawn(async () => {
        for (let count = 0; ; count++) {
          await put(node, `k/${node.name}/${count}`, '')
          answered.push(`k/${node.name}/${count}`)
          await put(node, 'ballast', ballast)
        }
      })
    }
    await sim.advance(500 + sim.random() * 500)
    for (const node of nodes) sim.crash(node)
    const [first] = await Promise.all(nodes.slice(1).map((node) => sim.restart(node)))
    const kept = await contents(first, 'k/')
    assert.ok(answered.length > 5)
    assert.equal(
      answered.filter((key) => !(key in kept)),
      [],
    )
  }),
)

test(
  'a deposed leader answers no read and renews no lease',
  overSeeds(5, async (sim) => {
    const { leader, followers } = await led(sim, 3)
    const { id } = await storeOf(leader).grant(60_000, limitOn(leader))
    sim.partition([leader], followers)
    const read = rejection(contents(leader, 'k'))
    await sim.advance(800)
    const renewal = rejection(storeOf(leader).renew(id, limitOn(leader)))
    assert.equal([(await read).code, (await renewal).code], ['noQuorum', 'noQuorum'])
  }),
)

test(
  'a cut between the leader and one follower changes no leader',
  overSeeds(5, async (sim) => {
    const { nodes, leader, followers } = await led(sim, 3)
    const [bridge, cutOff] = followers
    sim.partition([leader, bridge], [bridge, cutOff])
    await throughout(sim, 20_000, () => commonLeader([leader, bridge]) === leader, { every: 50 })
    assert.is(cutOff.status().leader, undefined)
    sim.heal()
    await throughout(sim, 2000, () => commonLeader([leader, bridge]) === leader)
    assert.is(commonLeader(nodes), leader)
  }),
)

test(
  'a third node joins while the leader of two is silent, and all agree when it is back',
  overSeeds(10, async (sim) => {
    const { nodes, leader } = await led(sim, 2, sim.seed % 2 ? {} : { dataDir: undefined })
    const silence = 1000 + sim.random() * 20_000
    sim.pause(leader, silence)
    const third = await sim.startNode({ seeds: nodes.map((node) => node.address) })
    await sim.advance(silence)
    await untilLed(sim, [...nodes, third], 5000)
    await put(third, 'k', 'v')
  }),
)

test(
  'a node misses several elections, and the leader dies as it returns: no answered write is lost',
  overSeeds(10, async (sim) => {
    let nodes = await sim.cluster(5)
    const isolated = nodes[sim.seed % 5]
    nodes = without(nodes, isolated)
    sim.partition([isolated], nodes)
    const written = {}
    for (let round = 0; round < 3; round++) {
      const leader = await untilLed(sim, nodes)
      await put(leader, `k${round}`, 'v')
      written[`k${round}`] = 'v'
      nodes = [...without(nodes, leader), await sim.restart(leader)]
    }
    const leader = await untilLed(sim, nodes)
    sim.heal()
    await sim.advance(sim.random() * 1000)
    sim.crash(leader)
    await untilLed(sim, [isolated, ...without(nodes, leader)], 5000)
    assert.equal(await contents(isolated, 'k'), written)
  }),
)

test(
  'a follower and a former leader with uncommitted entries catch up after the log was compacted',
  overSeeds(2, async (sim) => {
    const { nodes, leader, followers } = await led(sim, 5)
    const [away, ...rest] = followers
    const { revision } = await put(leader, 'k/before', 'v')
    const seen = []
    storeOf(leader).watch('k/', revision, {
      changed: () => seen.push('changed'),
      lost: () => seen.push('lost'),
    })
    sim.crash(away)
    sim.partition([leader], followers)
    assert.is((await rejection(put(leader, 'k/uncommitted', 'v'))).code, 'unknownOutcome')
    await sim.advance(3000)
    for (let count = 0; count < 10; count++) {
      await put(rest[0], `ballast/${count % 3}`, new Uint8Array(1_000_000).fill(count))
    }
    await put(rest[0], 'k/after', 'v')
    sim.heal()
    const back = await sim.restart(away)
    for (const node of [back, leader]) {
      assert.equal(await contents(node, 'k/'), { 'k/after': 'v', 'k/before': 'v' })
    }
    assert.equal(seen, ['lost'])
    await sim.advance(1000)
    for (const node of nodes) sim.crash(node)
    const [first] = await Promise.all([away, leader, rest[0]].map((node) => sim.restart(node)))
    const ballast = Object.values(await contents(first, 'ballast/'))
    assert.equal(
      ballast.map((value) => value.charCodeAt(999_999)),
      [9, 7, 8],
    )
  }),
)

test(
  'a stall of two seconds, or a cut of under half the lease, of any node costs no name',
  overSeeds(24, async (sim) => {
    const nodes = await sim.cluster(1 + (sim.seed % 3))
    const holders = await Promise.all(nodes.map((node) => hold(node, node.name)))
    for (const node of nodes) {
      await sim.advance(sim.random() * 2000)
      if (sim.seed % 2) sim.pause(node, 2000)
      else sim.partition([node], without(nodes, node))
      await sim.advance(2450)
      sim.heal()
      await sim.advance(6000)
    }
    assert.equal(
      holders.filter(({ ended }) => ended),
      [],
    )
    assert.equal(
      nodes.map(({ name }) => holderOn(nodes[0], name)),
      holders.map(({ pid }) => `${pid}`),
    )
  }),
)

test(
  'the name of a leader that falls silent is free within the lease and a second, and not before it ends',
  overSeeds(10, async (sim) => {
    const { leader, followers } = await led(sim, 3)
    const holder = await hold(leader, 'x')
    await sim.advance(100 + sim.random() * 3000)
    sim.partition([leader], followers)
    await until(sim, () => holderOn(followers[0], 'x') === undefined, { within: 6000 })
    assert.is(holder.ended, 'nameLost')
  }),
)

test(
  'a sole voter that is paused for longer than the lease keeps its names',
  overSeeds(3, async (sim) => {
    const [node] = await sim.cluster(1)
    const holder = await hold(node, 'x')
    sim.pause(node, 60_000)
    await sim.advance(70_000)
    assert.equal([holder.ended, holderOn(node, 'x')], [undefined, `${holder.pid}`])
  }),
)

test(
  'a leader whose disk is full says so and hands over, and catches up once there is room',
  overSeeds(5, async (sim) => {
    const lines = []
    const { nodes, leader, followers } = await led(sim, 3, { logger: recordingLogger(lines) })
    sim.disk(leader, { free: 0 })
    await put(followers[0], 'k/1', 'v')
    await until(sim, () => followers.includes(commonLeader(nodes)), { within: 1000 })
    assert.ok(lines.some(({ level, message }) => level === 'error' && /cannot write/.test(message)))
    sim.kill(followers[0])
    assert.ok(await rejection(put(leader, 'other', 'v')))
    sim.disk(leader, { free: Infinity })
    await put(leader, 'k/2', 'v')
    assert.equal(await contents(await sim.restart(leader), 'k/'), { 'k/1': 'v', 'k/2': 'v' })
  }),
)

test(
  'a node that does not vote keeps its leader and its names when two idle voters reconnect',
  overSeeds(10, async (sim) => {
    const nodes = await sim.cluster(2)
    const client = await sim.startNode({ hidden: true, seeds: [nodes[0].address] })
    const holder = await hold(client, 'x')
    await sim.advance(100)
    sim.reset(...nodes)
    await sim.advance(15_000)
    assert.is(holder.ended, undefined)
    assert.ok(commonLeader([...nodes, client]))
  }),
)

test(
  'a follower whose disk is full does not hoard the log, and catches up by a snapshot',
  overSeeds(1, async (sim) => {
    const { leader, followers } = await led(sim, 3, { logger: false })
    sim.disk(followers[0], { free: 0 })
    for (let count = 0; count < 90; count++) await put(leader, 'large', new Uint8Array(1_000_000))
    sim.disk(followers[0], { free: 10_000_000 })
    sim.kill(followers[1])
    await put(leader, 'k', 'v')
    assert.equal(await contents(await sim.restart(followers[0]), 'k'), { k: 'v' })
  }),
)

test.run()
