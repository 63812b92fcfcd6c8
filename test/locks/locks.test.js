import { defineServer, registry } from 'rookery'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { limitOn, put, storeOf, untilLed, votersOf } from '../support/embedded-store.js'
import { lostAnswer } from '../support/held-writes.js'
import { storeKeysOf } from '../support/internals.js'
import { onCluster, overSeeds } from '../support/on-cluster.js'
import { recordingLogger, rejection } from '../support/on-node.js'
import {
  contender,
  holderOn,
  increment,
  locksSuite,
  startCounting,
} from '../support/suites/locks.js'
import { throughout, until } from '../support/until.js'

locksSuite(test, onCluster)

const SHARED = ['p', 'g', 'shared']

/** The node's next write is lost on its way there or back, while `meanwhile` runs. */
function loseNextWrite(node, applies, meanwhile) {
  const store = storeOf(node)
  store.transact = async (transaction, limit) => {
    delete store.transact
    if (applies) await store.transact(transaction, limit)
    await meanwhile()
    throw lostAnswer()
  }
}

test(
  'a partition of less than half the lease changes nothing, whenever it comes',
  overSeeds(10, async (sim) => {
    const nodes = await sim.cluster(3)
    const holder = contender(nodes[0])
    await holder.acquire()
    await sim.advance(100 + sim.random() * 5000)
    const steady = () => nodes.every((node) => holderOn(node)?.toString() === holder.name)
    sim.partition(...nodes.map((node) => [node]))
    await throughout(sim, 2480, steady)
    sim.heal()
    await throughout(sim, 10_000, steady, { every: 100 })
  }),
)

test(
  'either of two voters keeps its keys through a long split',
  overSeeds(3, async (sim) => {
    const nodes = await sim.cluster(2)
    const holders = nodes.map((node) => contender(node, node.name))
    await Promise.all(holders.map((holder) => holder.acquire()))
    await sim.advance(1000)
    const steady = () => holders.every((holder) => holder.ended() === undefined)
    sim.partition([nodes[0]], [nodes[1]])
    await throughout(sim, 60_000, steady, { every: 1000 })
    sim.heal()
    await throughout(sim, 20_000, steady, { every: 1000 })
  }),
)

test(
  'a holder that was paused past its lease does nothing when it wakes',
  overSeeds(5, async (sim) => {
    const nodes = await sim.cluster(3, { logger: false })
    const [holder, standby] = [contender(nodes[0]), contender(nodes[1])]
    const heard = []
    const receiver = nodes[0].spawn(async (self) => heard.push(await self.receive()))
    const self = holder.pid.actor
    await holder.acquire()
    const woken = nodes[0].sleep(1).then(() => self.send(receiver, 'still here'))
    sim.pause(nodes[0], 10_000)
    await standby.standby()
    await woken
    await sim.advance(100)
    assert.equal([heard, holder.ended()], [[], 'nameLost'])
  }),
)

test(
  "a holder's signal is aborted as soon as it is read after a pause past the lease",
  overSeeds(1, async (sim) => {
    const [node] = await sim.cluster(3, { logger: false })
    const holder = contender(node)
    const self = holder.pid.actor
    await holder.acquire()
    assert.not(self.signal.aborted)
    sim.pause(node, 10_000)
    await sim.advance(9000)
    assert.ok(self.signal.aborted)
  }),
)

test(
  'after a merge, holders acquire their keys again, and of two with one key one ends',
  overSeeds(5, async (sim) => {
    const nodes = [await sim.startNode({ logger: false }), await sim.startNode({ logger: false })]
    const rivals = nodes.map((node) => contender(node))
    const others = nodes.map((node) => contender(node, node.name))
    await Promise.all([...rivals, ...others].map((one) => one.acquire()))
    const connected = nodes[0].connect(nodes[1].address)
    await throughout(sim, 8000, () => nodes.every((node) => holderOn(node, node.name)))
    await connected
    assert.equal(rivals.map((one) => one.ended()).sort(), ['nameConflict', undefined])
    for (const node of nodes) assert.ok(nodes.every(({ name }) => holderOn(node, name)))
  }),
)

test(
  'a standby has the key within 250 ms of a stop, and a lease and a second of a crash',
  overSeeds(10, async (sim) => {
    const nodes = await sim.cluster(4)
    const [first, second, third] = nodes.map((node) => contender(node))
    await first.acquire()
    for (const [standby, end, within] of [
      [second, () => nodes[0].stop(), 250],
      [third, () => sim.crash(nodes[1]), 6000],
    ]) {
      standby.standby().catch(() => {})
      await sim.advance(60_000 + sim.random() * 1000)
      if (standby === third) await sim.restart(nodes[0]).then((node) => node.ready())
      const ended = end()
      await until(sim, () => holderOn(standby.node) === standby.pid, { within })
      await ended
    }
  }),
)

test(
  "shared updates each count once through the death of the store's leader",
  overSeeds(10, async (sim) => {
    const nodes = await sim.cluster(3)
    const leader = nodes.find((node) => node.name === node.status().leader)
    await startCounting(leader)
    const results = [await increment(leader)]
    const loop = async (node) => {
      for (let count = 0; count < 20; count++) results.push(await increment(node))
    }
    const loops = nodes.filter((node) => node !== leader).map(loop)
    await sim.advance(sim.random() * 200)
    sim.crash(leader)
    await Promise.all(loops)
    assert.equal([new Set(results).size, Math.max(...results)], [41, 41])
  }),
)

test(
  'shared updates that never left their node say so',
  overSeeds(3, async (sim) => {
    const nodes = await sim.cluster(3)
    await startCounting(nodes[0])
    sim.partition([nodes[0]], nodes.slice(1))
    await sim.advance(6000)
    const late = (ms) => sim.advance(ms).then(() => increment(nodes[0]).catch(({ code }) => code))
    assert.equal(await Promise.all([0, 30, 1000].map(late)), Array(3).fill('noQuorum'))
    sim.heal()
    assert.is(await increment(nodes[0]), 1)
  }),
)

test(
  'a shared update whose time runs out between its answer and its result is not called refused',
  overSeeds(1, async (sim) => {
    const [node] = await sim.cluster(1)
    await startCounting(node)
    const { timers } = node.runtime
    const store = storeOf(node)
    for (let hops = 0; hops < 20; hops++) {
      const handlers = []
      timers.at = (deadline, handler, ...rest) => {
        handlers.push(handler)
        return Object.getPrototypeOf(timers).at.call(timers, deadline, handler, ...rest)
      }
      store.transact = async (transaction, limit) => {
        delete store.transact
        const outcome = await store.transact(transaction, limit)
        let moment = Promise.resolve()
        for (let left = hops; left > 0; left--) moment = moment.then()
        moment.then(() => handlers.map((handler) => handler.fire()))
        return outcome
      }
      const update = increment(node)
      delete timers.at
      assert.is(await update, hops + 1)
    }
  }),
)

test(
  'a shared create whose answer is lost is found, and never made again after a delete',
  overSeeds(2, async (sim) => {
    const [node, other] = await sim.cluster(2)
    loseNextWrite(node, true, () => {})
    await registry.regShared(node, SHARED, 1)
    await registry.unregShared(node, SHARED)

    loseNextWrite(node, true, () => registry.unregShared(other, SHARED))
    assert.is((await rejection(registry.regShared(node, SHARED, 2))).code, 'unknownOutcome')
    assert.is((await rejection(registry.unregShared(other, SHARED))).code, 'notFound')
  }),
)

test(
  "a shared delete that is lost does not take another node's for its own",
  overSeeds(2, async (sim) => {
    const [node, other] = await sim.cluster(2)
    await registry.regShared(node, SHARED, 1)
    loseNextWrite(node, false, () => registry.unregShared(other, SHARED))
    assert.is((await rejection(registry.unregShared(node, SHARED))).code, 'unknownOutcome')
  }),
)

test(
  'an entry that is no lock record is logged, and keeps no node from the other names',
  overSeeds(1, async (sim) => {
    const lines = []
    const options = { logger: recordingLogger(lines) }
    const [node] = await sim.cluster(1, options)
    const holder = contender(node)
    await put(node, 'names/held/!', 'a b c d\n')
    await holder.acquire()
    const late = await sim.startNode({ ...options, seeds: [node.address] })
    await late.ready()
    await until(sim, () => holderOn(late), { within: 100 })
    assert.is(lines.filter(({ level }) => level === 'error').length, 2)
  }),
)

test(
  'a node that resumes its dataDir frees the names of its earlier run before it is ready',
  overSeeds(6, async (sim) => {
    const [node, other] = await sim.cluster(2)
    const staying = contender(other, 'stays')
    await Promise.all([contender(node).acquire(), staying.acquire()])
    await sim.advance(100)
    sim.crash(node)
    const again = await sim.restart(node)
    await again.ready()
    assert.ok(await contender(again).acquire())
    assert.is(`${holderOn(again, 'stays')}`, staying.name)
  }),
)

test(
  'a shared update that a rebuild commits counts once',
  overSeeds(4, async (sim) => {
    const names = ['a', 'b', 'c', 'd', 'e']
    const seeds = names.map((name) => `${name}:7000`)
    const start = (name) => sim.startNode({ name, seeds, lease: 1000, logger: false })
    const nodes = await Promise.all(names.map(start))
    await until(sim, () => nodes.every((node) => votersOf(node).length === 5))
    const leader = await untilLed(sim, nodes)
    const [follower, ...others] = nodes.filter((node) => node !== leader)
    await startCounting(follower)
    // So that the follower is without a copy of the store for a while after the rebuild.
    sim.network({ delay: [40, 60] })
    for (const node of others) sim.crash(node)
    // The rebuild takes longer than the timeout of `registry.updateSharedCounter`.
    const update = storeKeysOf(follower).updateSharedCounter(
      ['c', 'g', 'count'],
      1,
      limitOn(follower, 20_000),
    )
    await Promise.all(others.map((node) => sim.restart(node)))
    assert.equal([await update, await increment(leader)], [1, 2])
  }),
)

test(
  'a node that stops frees its keys in a few writes, and early if its stop is slow',
  overSeeds(1, async (sim) => {
    const [node, slow, other] = await sim.cluster(3)
    const revision = async () => (await put(other, 'probe', '')).revision
    const Slow = defineServer({
      init: (ms) => ms,
      handlers: {},
      terminate: (ms, _, self) => self.sleep(ms),
    })
    for (let index = 0; index < 50; index++) await node.start(Slow, 1, { name: ['n', 'g', index] })
    const before = await revision()
    await node.stop()
    await until(sim, () => !holderOn(other, 0) && !holderOn(other, 49), { within: 250 })
    assert.ok((await revision()) - before < 4n)

    await slow.start(Slow, 3000)
    await contender(slow).acquire()
    const stopped = slow.stop()
    const start = sim.elapsed()
    await until(sim, () => contender(other).acquire())
    assert.ok(sim.elapsed() - start < 250)
    await stopped
  }),
)

test(
  'a registration whose answer comes after its lease has run out is not won',
  overSeeds(1, async (sim) => {
    const [node, ...others] = await sim.cluster(3, { lease: 1000, logger: false })
    const store = storeOf(node)
    store.transact = async (transaction, limit) => {
      delete store.transact
      const outcome = await store.transact(transaction, limit)
      sim.partition([node], others)
      await contender(others[0]).standby()
      return outcome
    }
    assert.match((await rejection(contender(node).acquire())).code, /noQuorum|unknownOutcome/)
  }),
)

test(
  'a holder ends when its entry leaves the store, though its lease lives on',
  overSeeds(1, async (sim) => {
    const [node] = await sim.cluster(1)
    const holder = contender(node)
    await holder.acquire()
    const { entries } = await storeOf(node).list('names/held/', limitOn(node))
    const apply = entries.map(({ key }) => ({ type: 'delete', key }))
    await storeOf(node).transact({ when: [], apply }, limitOn(node))
    await until(sim, () => holder.ended() === 'nameLost', { within: 100 })
  }),
)

test.run()
