import assert from 'node:assert/strict'
import { leaderOf } from 'rookery'
import { kvClient } from 'rookery/kv'
import { test } from 'uvu'
import { TOMBSTONES } from '../../../../dist/apps/kv/storage/range-digest.js'
import { PROMISED } from '../../../../dist/apps/kv/storage/range-metadata.js'
import { makeRecord } from '../../../../dist/apps/kv/storage/record.js'
import { encodeValue } from '../../../../dist/codec/codec.js'
import {
  all,
  fill,
  forgetKvNodes,
  holdersOf,
  keyWhere,
  kvCluster,
  kvStatus,
  range,
  rangeOf,
  replicaOn,
  restartKv,
  untilSettled,
} from '../../../support/apps/kv.js'
import { overSeeds } from '../../../support/embedded-store.js'
import { until, untilEqual } from '../../../support/until.js'

const ONE = { level: 'ONE' }
const MONTH = 30 * 24 * 3_600_000

const tombstonesOn = async (node) => (await kvStatus(node)).members.map((one) => one.tombstones)
const untilCollected = (sim, nodes) =>
  untilEqual(
    sim,
    () => tombstonesOn(nodes[0]),
    nodes.map(() => 0),
    { within: 120_000, every: 5000 },
  )

test(
  'keys that were deleted while a replica was away never return, and their tombstones go',
  overSeeds(1, async (sim) => {
    const nodes = await kvCluster(sim, 3)
    const kv = kvClient(nodes[0])
    await fill(kv, 10_000, { level: 'ALL' })
    sim.kill(nodes[2])
    await until(sim, () => nodes[0].nodes().length === 1)
    await Promise.all(range(10_000).map((index) => kv.delete(`key${index}`)))
    await sim.advance(70_000)
    assert.deepEqual(await tombstonesOn(nodes[0]), [10_000, 10_000, undefined])
    nodes[2] = await restartKv(sim, nodes[2])
    await untilCollected(sim, nodes)
    assert.equal((await holdersOf(nodes)).size, 0)
  }),
)

test(
  'writes at ONE on a node that was cut off and replaced arrive, and deleted keys stay deleted',
  overSeeds(2, async (sim) => {
    const [lonely, ...others] = await kvCluster(sim, 4)
    const [alone, together] = [kvClient(lonely), kvClient(others[0])]
    const own = (stem) => keyWhere(alone, (names) => names.includes('n1'), stem)
    const keys = (await Promise.all(range(10).map((index) => own(`new${index}-`)))).sort()
    const inFlight = await keyWhere(alone, ([first]) => first === 'n1', 'flying')
    await fill(together, 100, { level: 'ALL' })
    // The others get this write, but its node never hears that they did.
    await alone.put(inFlight, 0)
    await alone.put(inFlight, 1, ONE)
    for (const other of others) sim.cut(other, lonely)
    await sim.advance(20)
    sim.partition([lonely], others)
    for (const key of keys) await alone.put(key, key, ONE)
    await untilSettled(sim, others)
    for (const key of keys) assert.equal(await together.get(key), undefined)
    for (const key of [inFlight, ...range(100).map((n) => `key${n}`)]) await together.delete(key)
    await sim.advance(70_000)
    sim.heal()
    await untilSettled(sim, [lonely, ...others])
    await untilCollected(sim, [lonely, ...others])
    assert.deepEqual(
      await all(together.scan()),
      keys.map((key) => [key, key]),
    )
  }),
)

const leadsRing = (node) => leaderOf(node, 'rookery.kv') === node.name

/**
 * n1 takes two writes at ONE and dies with them. One of the keys is then deleted. The leader's clock
 * is off by `skewMs` while it gives n1 up.
 */
async function loseHints(sim, size, skewMs = 0) {
  const [lonely, ...others] = await kvCluster(sim, size, { replaceAfter: 3000 })
  const kv = kvClient(others[0])
  const own = (stem) => keyWhere(kv, ([first]) => first === 'n1', stem)
  const [deleted, kept] = [await own('deleted'), await own('kept')]
  sim.partition([lonely], others)
  for (const key of [deleted, kept]) await kvClient(lonely).put(key, 1, ONE)
  sim.crash(lonely)
  sim.heal()
  await until(sim, () => others.some(leadsRing))
  const leader = others.find(leadsRing)
  sim.skew(leader, skewMs)
  await sim.advance(10_000)
  sim.skew(leader, -skewMs)
  await kv.delete(deleted)
  const comeBack = async () => {
    const back = await restartKv(sim, lonely)
    await untilSettled(sim, [back, ...others])
    return back
  }
  return { others, kv, deleted, kept, comeBack }
}

const untilCount = (sim, node, accepts) =>
  until(sim, () => accepts(replicaOn(node).storage.digests.total(TOMBSTONES)), {
    within: 70_000,
    every: 1000,
  })

function keysOfRange(wanted, count) {
  const keys = []
  for (let index = 0; keys.length < count; index++) {
    if (rangeOf(String(index)) === wanted) keys.push(String(index))
  }
  return keys
}

test(
  'a node that returns after a month hands off its hints, and undoes no delete',
  overSeeds(1, async (sim) => {
    const { others, kv, kept, comeBack } = await loseHints(sim, 4)
    for (const node of others) sim.skew(node, MONTH)
    await restartKv(sim, others.pop()).then((node) => others.push(node))
    await sim.advance(70_000)
    await comeBack()
    assert.deepEqual(await all(kv.scan()), [[kept, 1]])
  }),
)

test(
  'a node that returns after it was forgotten undoes no delete',
  overSeeds(2, async (sim) => {
    const { others, kv, deleted, comeBack } = await loseHints(sim, 3)
    await forgetKvNodes(others[0], ['n1'])
    for (const node of others) await untilCount(sim, node, (count) => count === 0)
    const back = await comeBack()
    assert.equal(await kv.get(deleted), undefined)
    assert.equal(await kvClient(back).get(deleted, ONE), undefined)
  }),
)

test(
  'tombstones do not pile up for a node that stays away, and it undoes no delete',
  overSeeds(1, async (sim) => {
    const { others, kv, deleted, kept, comeBack } = await loseHints(sim, 3)
    await Promise.all(keysOfRange(rangeOf(deleted), 4100).map((key) => kv.delete(key)))
    await sim.advance(35_000)
    await untilCount(sim, others[0], (count) => count === 4101)
    for (const node of others) sim.skew(node, MONTH)
    for (const node of others) await untilCount(sim, node, (count) => count === 0)
    assert.deepEqual(await all(kvClient(await comeBack()).scan()), [[kept, 1]])
  }),
)

test(
  'reads of absent keys leave nothing behind while a replica is down, and stay true',
  overSeeds(1, async (sim) => {
    const [a, b, c] = await kvCluster(sim, 3)
    const kv = kvClient(a)
    const key = await keyWhere(kv, ([first]) => first === 'n3')
    const keyRange = rangeOf(key)
    await kv.get(key)
    // A write that reached no other disk.
    const { storage } = replicaOn(c)
    storage.merge(
      keyRange,
      key,
      makeRecord(storage.metadata(keyRange, PROMISED), storage.nextTime(), encodeValue(1)),
    )
    sim.partition([a, b], [c])
    await storage.flushed()
    sim.kill(c)
    sim.heal()
    await until(sim, () => a.nodes().length === 1)
    await sim.advance(100)
    for (const absent of [key, ...keysOfRange(keyRange, 50)])
      assert.equal(await kv.get(absent), undefined)
    for (const node of [a, b]) await untilCount(sim, node, (count) => count === 0)
    const back = await restartKv(sim, c)
    await untilEqual(sim, () => holdersOf([a, b, back]), new Map())
    assert.equal(await kvClient(back).get(key), undefined)
  }),
)

test(
  'a replica that refuses one epoch of a round loses its tombstones all the same',
  overSeeds(1, async (sim) => {
    const nodes = await kvCluster(sim, 3)
    const kv = kvClient(nodes[0])
    const keys = [
      await keyWhere(kv, ([first]) => first === 'n1'),
      await keyWhere(kv, ([first]) => first === 'n1', 'other'),
    ]
    for (const key of keys) await kv.delete(key, { level: 'ALL' })
    replicaOn(nodes[1]).storage.raise(rangeOf(keys[0]), PROMISED, 100)
    await untilCollected(sim, nodes)
  }),
)

test(
  'one clock that is a month ahead does not give up on the hints of a node that just left',
  overSeeds(1, async (sim) => {
    const { others, kv, kept, comeBack } = await loseHints(sim, 3)
    const crowd = keysOfRange(rangeOf(kept), 4100)
    await Promise.all(crowd.map((key) => kv.delete(key)))
    const coordinator = (await kv.replicasOf(kept)).find((name) => name !== 'n1')
    sim.skew(
      others.find(({ name }) => name === coordinator),
      MONTH,
    )
    await sim.advance(35_000)
    assert.equal(await kvClient(await comeBack()).get(kept), 1)
  }),
)

test(
  'a leader whose clock was a month behind when a node left does not give up on its hints',
  overSeeds(1, async (sim) => {
    const { kv, kept, comeBack } = await loseHints(sim, 3, -MONTH)
    await Promise.all(keysOfRange(rangeOf(kept), 4100).map((key) => kv.delete(key)))
    await sim.advance(35_000)
    assert.equal(await kvClient(await comeBack()).get(kept), 1)
  }),
)

test(
  'tombstones go while a key of their range is written at ONE without a pause',
  overSeeds(1, async (sim) => {
    const nodes = await kvCluster(sim, 3)
    const kv = kvClient(nodes[0])
    const hot = await keyWhere(kv, ([first]) => first === 'n1')
    for (const key of keysOfRange(rangeOf(hot), 5)) await kv.delete(key)
    await sim.advance(25_000)
    let count = 0
    let writing = true
    const writers = range(2).map(async () => {
      while (writing) await kv.put(hot, ++count, ONE)
    })
    await sim.advance(6000)
    const left = await tombstonesOn(nodes[0])
    writing = false
    await Promise.all(writers)
    assert.deepEqual(left, [0, 0, 0])
    await untilSettled(sim, nodes)
    assert.equal(await kv.get(hot), count)
  }),
)

test.run()
