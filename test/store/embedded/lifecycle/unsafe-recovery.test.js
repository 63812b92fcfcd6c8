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
const LEASE_MS = 5000

test(
  'of two diskless nodes one is killed and started again: names can be claimed, and the holders live on',
  overSeeds(20, async (sim) => {
    const nodes = await sim.cluster(2, DISKLESS)
    const [survivor, victim] = sim.seed % 2 ? nodes : nodes.toReversed()
    const { cluster } = survivor.status()
    const holder = await hold(survivor, 'kept')
    await hold(victim, 'freed')
    sim[sim.seed % 4 < 2 ? 'kill' : 'crash'](victim)
    await sim.advance(sim.random() * 4 * LEASE_MS)
    const again = await sim.restart(victim)
    await hold(again, 'new')
    await until(sim, () => !holderOn(survivor, 'freed'), { within: LEASE_MS + 1000 })
    await sim.advance(2 * LEASE_MS)
    assert.equal([holder.ended, holderOn(again, 'kept')], [undefined, `${holder.pid}`])
    assert.equal([again.status().cluster, votersOf(again)], [cluster, ['n1', 'n2']])
  }),
)

test(
  'three diskless nodes are killed and restarted in turn, round after round, and lose nothing',
  overSeeds(5, async (sim) => {
    const nodes = await sim.cluster(3, DISKLESS)
    const { cluster } = nodes[0].status()
    await put(nodes[0], 'k', 'v')
    for (let turn = 0; turn < 15; turn++) {
      nodes[turn % 3] = await sim.restart(nodes[turn % 3])
      await nodes[turn % 3].ready()
      await hold(nodes[turn % 3], turn)
    }
    assert.equal([nodes[0].status().cluster, await contents(nodes[0], 'k')], [cluster, { k: 'v' }])
  }),
)

test(
  'when most diskless voters restart, the survivor waits out a lease and moves past what they committed',
  overSeeds(20, async (sim) => {
    const nodes = await sim.cluster(3, DISKLESS)
    const [survivor] = nodes.splice(sim.seed % 3, 1)
    const client = await sim.startNode({ hidden: true, seeds: [nodes[0].address] })
    await put(survivor, 'k', 'seen')
    sim.skew(survivor, -3_600_000)
    sim.partition([survivor], [...nodes, client])
    await untilLed(sim, [...nodes, client])
    const unseen = await hold(client, 'x')
    const { revision } = await put(nodes[0], 'k', 'unseen')
    for (const node of nodes) sim.kill(node)
    sim.partition([survivor, ...nodes], [client])
    await until(sim, () => survivor.nodes().length === 0)
    const restarted = await Promise.all(nodes.map((node) => sim.restart(node)))
    await untilLed(sim, [survivor, ...restarted], LEASE_MS + 2000)
    assert.is(unseen.ended, 'nameLost')
    assert.ok((await put(survivor, 'later', '')).revision > revision)
    assert.equal(await contents(restarted[0], 'k'), { k: 'seen' })
    assert.equal(await contents(restarted[0], 'rebuilds'), { rebuilds: '1' })
    sim.heal()
    await untilLed(sim, [survivor, ...restarted, client], 3000)
  }),
)

test(
  'a voter that is only unreachable is never rebuilt without',
  overSeeds(3, async (sim) => {
    const [a, b, c] = await sim.cluster(3, DISKLESS)
    sim.partition([a, b], [c])
    const again = await sim.restart(b)
    await sim.advance(3000)
    await throughout(sim, 30_000, () => !commonLeader([a, again]), { every: 100 })
    assert.is(storeOf(a).diagnose().remedy.includes('n3'), true)
    sim.heal()
    await untilLed(sim, [a, again, c], 2000)
    assert.equal(await contents(a, 'rebuilds'), {})
  }),
)

test(
  'a forced forget rebuilds from the most advanced survivor, and the forgotten can come back',
  overSeeds(10, async (sim) => {
    const nodes = await sim.cluster(5)
    const [behind, ahead] = nodes.splice(sim.seed % 4, 2)
    sim.partition([behind], [ahead, ...nodes])
    await untilLed(sim, [ahead, ...nodes])
    await put(ahead, 'k', 'kept')
    await sim.advance(100)
    sim.partition([behind, ahead], nodes)
    await untilLed(sim, nodes)
    const { revision } = await put(nodes[0], 'k', 'lost')
    for (const node of nodes) sim.kill(node)
    await sim.advance(10_000)

    const tool = await sim.startNode({ hidden: true, listen: undefined, seeds: [behind.address] })
    const store = storeOf(tool)
    const names = nodes.map(({ name }) => name)
    await sim.advance(1000)
    const { majority, remedy } = store.diagnose()
    assert.not.ok(majority)
    assert.equal(remedy.split(' ').slice(3, -1).sort(), names)
    for (const attempt of [
      [names, false],
      [names.slice(1), true],
    ]) {
      assert.match((await rejection(store.forget(...attempt, limitOn(tool)))).message, remedy)
    }
    const start = sim.elapsed()
    await store.forget(names, true, limitOn(tool, 20_000))
    assert.ok(sim.elapsed() - start >= LEASE_MS)
    assert.equal(await contents(behind, 'k'), { k: 'kept' })
    assert.ok((await put(behind, 'later', '')).revision > revision)

    sim.heal()
    const back = await sim.restart(nodes[0])
    await untilLed(sim, [behind, ahead, back], 3000)
    assert.equal(await contents(back, 'k'), { k: 'kept' })
    await untilEqual(sim, () => votersOf(back).length, 3, { within: 3000 })
  }),
)

test(
  'with disks, a wiped voter of two takes a forced forget, which the holders of the other survive',
  overSeeds(4, async (sim) => {
    const nodes = await sim.cluster(2)
    const [survivor, victim] = sim.seed % 2 ? nodes : nodes.toReversed()
    const holder = await hold(survivor, 'x')
    const wiped = await sim.restart(victim, { wipe: true })
    assert.is((await rejection(wiped.ready({ timeout: 20_000 }))).code, 'noQuorum')
    await storeOf(wiped).forget([victim.name], true, limitOn(wiped, 20_000))
    await wiped.ready()
    await sim.advance(2 * LEASE_MS)
    assert.equal([holder.ended, holderOn(wiped, 'x')], [undefined, `${holder.pid}`])
  }),
)

test(
  'a rebuild by a node that missed the coming of disks never displaces what is on them',
  overSeeds(5, async (sim) => {
    const founder = await sim.startNode({ name: 'founder' })
    const seeds = [founder.address]
    const stale = await sim.startNode({ name: 'stale', listen: undefined, seeds })
    await stale.ready()
    sim.partition([stale], [founder])
    const keepers = await sim.cluster(2, { seeds })
    sim.partition([stale], [founder, ...keepers])
    await untilEqual(sim, () => votersOf(keepers[0]), ['n1', 'n2'])
    await put(keepers[0], 'k', 'on disk')
    for (const node of [founder, ...keepers]) sim.crash(node)
    sim.heal()
    const others = [stale, await sim.restart(founder)]
    await untilLed(sim, others)
    const first = await sim.restart(keepers[0])
    await sim.advance(5000)
    const second = await sim.restart(keepers[1])
    await untilLed(sim, [first, second, ...others])
    assert.equal(await contents(first, 'k'), { k: 'on disk' })
  }),
)

test(
  'a write that waits while its cluster is rebuilt does not go to the new one',
  overSeeds(3, async (sim) => {
    const [survivor, ...lost] = await sim.cluster(3, DISKLESS)
    for (const node of lost) sim.kill(node)
    await until(sim, () => survivor.status().leader === undefined)
    const refusal = rejection(put(survivor, 'k', 'v', { timeout: 60_000 }))
    await Promise.all(lost.map((node) => sim.restart(node)))
    assert.is((await refusal).code, 'noQuorum')
    assert.equal(await contents(survivor, 'k'), {})
  }),
)

test(
  'one of two voters gives up its names when it meets a survivor that is rebuilding',
  overSeeds(2, async (sim) => {
    const [voter, lost] = await sim.cluster(2, { ...DISKLESS, logger: false })
    const survivor = await sim.startNode({ listen: undefined, seeds: [voter.address] })
    await survivor.ready()
    const holder = await hold(voter, 'x')
    sim.kill(lost)
    sim.partition([voter], [survivor])
    await sim.advance(2 * LEASE_MS)
    const names = [voter.name, lost.name]
    const refusal = rejection(storeOf(survivor).forget(names, true, limitOn(survivor, 20_000)))
    await sim.advance(100)
    assert.is(holder.ended, undefined)
    sim.heal()
    await until(sim, () => holder.ended === 'nameLost', { within: LEASE_MS })
    await refusal
  }),
)

test.run()
