import assert from 'node:assert/strict'
import { KvServer, kvClient } from 'rookery/kv'
import { test } from 'uvu'
import { KEYS as KEY_COUNT } from '../../../../dist/apps/kv/storage/range-digest.js'
import {
  all,
  fill,
  forgetKvNodes,
  holdersOf,
  joinKv,
  kvCluster,
  kvStatus,
  range,
  rangeOf,
  replicaOn,
  restartKv,
  untilSettled,
} from '../../../support/apps/kv.js'
import { overSeeds } from '../../../support/embedded-store.js'
import { foldersOf } from '../../../support/internals.js'
import { until, untilEqual } from '../../../support/until.js'

const SOON = { replaceAfter: 3000 }
const KEYS = 200

async function placesOf(kv) {
  const keys = range(KEYS).map((index) => `key${index}`)
  return new Map(
    await Promise.all(keys.map(async (key) => [key, (await kv.replicasOf(key)).sort()])),
  )
}

async function untilInPlace(sim, nodes) {
  await untilSettled(sim, nodes)
  const places = await placesOf(kvClient(nodes[0]))
  await untilEqual(sim, () => holdersOf(nodes), places, { every: 250 })
  return places
}

async function assertAllThere(node, options) {
  const values = (await all(kvClient(node).scan('key', options))).map(([, value]) => value)
  assert.deepEqual(
    values.sort((a, b) => a - b),
    range(KEYS),
  )
}

test(
  'a dead node is replaced, and one that joins takes its share and no more',
  overSeeds(2, async (sim) => {
    const [dead, ...nodes] = await kvCluster(sim, 4, SOON)
    await fill(kvClient(nodes[0]), KEYS)
    sim.crash(dead)
    const before = await untilInPlace(sim, nodes)
    const after = await untilInPlace(sim, [...nodes, await joinKv(sim, 'n5', SOON)])
    const gained = [...after].flatMap(([key, now]) =>
      now.filter((n) => !before.get(key).includes(n)),
    )
    assert.deepEqual([...new Set(gained)], ['n5'])
    assert.ok(Math.abs(gained.length / (3 * KEYS) - 1 / 4) < 0.06, `${gained.length} copies moved`)
    await assertAllThere(nodes[0])
  }),
)

test(
  'no write fails or is lost while nodes join and leave',
  overSeeds(2, async (sim) => {
    const [leaver, ...nodes] = await kvCluster(sim, 3)
    const kv = kvClient(nodes[0])
    let moving = true
    const writers = range(8).map(async (writer) => {
      await kv.insert(`count${writer}`, 0)
      for (let count = 0; moving; count++) await kv.update(`count${writer}`, count, count + 1)
    })
    const moves = async () => {
      nodes.push(await joinKv(sim, 'n4'), await joinKv(sim, 'n5'))
      await untilSettled(sim, [leaver, ...nodes])
      await leaver.decommission()
      moving = false
    }
    await Promise.all([...writers, moves()])
    assert.equal((await all(kv.scan())).length, 8)
  }),
)

test(
  'a copy that is cut half way shows its progress, and resumes though the leader dies',
  overSeeds(2, async (sim) => {
    const nodes = await kvCluster(sim, 3)
    await fill(kvClient(nodes[0]), KEYS)
    sim.network({ delay: [5, 10] })
    const joiner = await joinKv(sim, 'n4')
    const halfWay = async () => (await kvStatus(joiner))?.moves.find(({ keys }) => keys > 20)
    const { to, done, ranges } = await until(sim, halfWay)
    assert.ok(to === 'n4' && done > 0 && done < ranges)
    sim.partition([joiner], nodes)
    const leader = nodes.findIndex((node) => node.status().leader === node.name)
    sim.kill(nodes[leader])
    await sim.advance(8000)
    sim.heal()
    nodes[leader] = await restartKv(sim, nodes[leader])
    await untilInPlace(sim, [...nodes, joiner])
  }),
)

test(
  'a write that lands on two old replicas after the newcomer has copied the key is not lost',
  overSeeds(2, async (sim) => {
    const nodes = await kvCluster(sim, 3)
    const kv = kvClient(nodes[0])
    await fill(kv, KEYS)
    const joiner = await joinKv(sim, 'n4')
    sim.disk(joiner, { delay: [20, 20] })
    const { storage } = replicaOn(joiner)
    const isCopied = (key) =>
      storage.record(rangeOf(key), key) && storage.heldPlacement(rangeOf(key)).move?.joint === false
    const copied = await until(
      sim,
      () =>
        range(KEYS)
          .map((n) => `key${n}`)
          .find(isCopied),
      { every: 2 },
    )
    sim.partition([nodes[0], nodes[1]], [nodes[2], joiner])
    await until(sim, () => nodes[0].nodes().length === 1)
    await kv.put(copied, 'late')
    sim.heal()
    await untilSettled(sim, [...nodes, joiner])
    const doomed = (await kv.replicasOf(copied)).find((name) => name === 'n1' || name === 'n2')
    sim.kill(doomed)
    assert.equal(await kvClient(joiner).get(copied), 'late')
  }),
)

test(
  'a range that lost two replicas serves ONE, and QUORUM again once they are forgotten',
  overSeeds(2, async (sim) => {
    const [a, b, ...nodes] = await kvCluster(sim, 5, SOON)
    const kv = kvClient(nodes[0])
    await fill(kv, KEYS, { level: 'ALL' })
    const [key] = [...(await placesOf(kv))].find(([, names]) => names.join().startsWith('n1,n2'))
    sim.crash(a)
    sim.crash(b)
    assert.equal(await kv.get(key, { level: 'ONE' }), Number(key.slice(3)))
    await sim.advance(15_000)
    await assertAllThere(nodes[0], { level: 'ONE' })
    await assert.rejects(kv.get(key), { code: 'noQuorum', message: /1 of 3/ })
    assert.deepEqual((await kvStatus(nodes[0])).stranded.missing, ['n1', 'n2'])
    assert.deepEqual(await forgetKvNodes(nodes[0], ['n1', 'n2', 'n3']), ['n1', 'n2'])
    await untilInPlace(sim, nodes)
    await assertAllThere(nodes[0])
  }),
)

test(
  'a write that only a newcomer has left outlasts a forced forget',
  overSeeds(2, async (sim) => {
    const nodes = await sim.cluster(5, { logger: false })
    const [a, b, c, newcomer] = nodes
    for (const node of [a, b, c]) await node.start(KvServer, SOON)
    await untilSettled(sim, [a, b, c])
    sim.disk(c, { free: 0 })
    await fill(kvClient(a), KEYS)
    await newcomer.start(KvServer, SOON)
    const { storage } = replicaOn(newcomer)
    await until(sim, () => storage.digests.total(KEY_COUNT) > 20, { every: 1 })
    await storage.flushed()
    sim.crash(a)
    sim.crash(b)
    sim.disk(c, { free: Infinity })
    await sim.advance(20_000)
    const copied = [...(await holdersOf([c])).keys()]
    const keys = range(KEYS).map((index) => `key${index}`)
    const onlyThere = keys.filter(
      (key) => storage.record(rangeOf(key), key) && !copied.includes(key),
    )
    assert.ok(onlyThere.length > 10)
    await forgetKvNodes(c, ['n1', 'n2'])
    await untilSettled(sim, [c, newcomer])
    const holders = await holdersOf([c, newcomer])
    for (const key of onlyThere) assert.deepEqual(holders.get(key), ['n3', 'n4'])
  }),
)

test(
  'a store that has lost the ring takes it from the members',
  overSeeds(1, async (sim) => {
    const nodes = await kvCluster(sim, 3)
    await fill(kvClient(nodes[0]), KEYS)
    const folders = nodes.flatMap(foldersOf)
    for (const node of nodes) sim.crash(node)
    for (const files of folders) {
      for (const name of files.keys()) if (name.startsWith('raft')) files.delete(name)
    }
    const restarted = await Promise.all(nodes.map((node) => restartKv(sim, node)))
    await assertAllThere(restarted[0])
    await untilInPlace(sim, [...restarted, await joinKv(sim, 'n4')])
  }),
)

test(
  'a node that comes back with an empty disk gets its keys again',
  overSeeds(2, async (sim) => {
    const nodes = await kvCluster(sim, 3)
    await fill(kvClient(nodes[0]), KEYS)
    nodes[1] = await restartKv(sim, nodes[1], { wipe: true })
    await assertAllThere(nodes[1])
    await untilInPlace(sim, nodes)
  }),
)

test(
  'an empty disk counts for no quorum',
  overSeeds(1, async (sim) => {
    const [a, b, c] = await kvCluster(sim, 3)
    sim.partition([a, b], [c])
    await until(sim, () => a.nodes().length === 1)
    await kvClient(a).put('key', 'on n1 and n2')
    sim.kill(a)
    sim.kill(b)
    sim.heal()
    await restartKv(sim, b, { wipe: true })
    await assert.rejects(kvClient(c).get('key'), { code: 'noQuorum' })
    await restartKv(sim, a)
    assert.equal(await kvClient(c).get('key', { timeout: 20_000 }), 'on n1 and n2')
  }),
)

test(
  'decommission hands the data over first, down to the last node',
  overSeeds(1, async (sim) => {
    const nodes = await kvCluster(sim, 4)
    await fill(kvClient(nodes[0]), KEYS, { level: 'ONE' })
    while (nodes.length > 1) {
      await nodes.pop().decommission()
      await assertAllThere(nodes[0])
      await untilInPlace(sim, nodes)
    }
  }),
)

test(
  'the number of copies changes once every node has been started with the new one',
  overSeeds(1, async (sim) => {
    const nodes = await kvCluster(sim, 3, { replicas: 1 })
    await fill(kvClient(nodes[0]), KEYS)
    for (const [index, node] of nodes.entries()) nodes[index] = await restartKv(sim, node)
    await until(sim, async () => (await kvStatus(nodes[0]))?.copies === 3, { every: 250 })
    await untilInPlace(sim, nodes)
  }),
)

test(
  'a newcomer that is down during a forced forget undoes no write that was answered since',
  overSeeds(1, async (sim) => {
    const [a, b, c, newcomer] = await sim.cluster(5, { logger: false })
    const servers = new Map()
    const start = async (node) => servers.set(node, await node.start(KvServer))
    const stop = async (node) => {
      node.exit(servers.get(node), 'shutdown')
      await until(sim, () => replicaOn(node) === undefined, { every: 1 })
    }
    for (const node of [a, b, c]) await start(node)
    await untilSettled(sim, [a, b, c])
    // The others go through epochs that its disk never hears of.
    sim.disk(c, { free: 0 })
    for (const node of [a, b, a, b]) {
      await stop(node)
      await start(node)
      await sim.advance(100)
      await fill(kvClient(a), KEYS)
    }
    await start(newcomer)
    const { storage } = replicaOn(newcomer)
    await until(sim, () => storage.digests.total(KEY_COUNT) > 20, { every: 1 })
    await storage.flushed()
    sim.crash(a)
    sim.crash(b)
    await stop(newcomer)
    sim.disk(c, { free: Infinity })
    await sim.advance(15_000)
    await forgetKvNodes(c, ['n1', 'n2'])
    await sim.advance(2000)
    const kv = kvClient(c)
    const keys = range(KEYS).map((index) => `key${index}`)
    const writes = Promise.all(keys.map((key) => kv.put(key, 'new', { timeout: 20_000 })))
    await sim.advance(2000)
    await start(newcomer)
    await writes
    await untilSettled(sim, [c, newcomer])
    for (const key of keys) assert.equal(await kv.get(key), 'new')
  }),
)

test.run()
