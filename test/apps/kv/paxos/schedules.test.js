// Orders of events that are too rare for the chaos workload to find.

import assert from 'node:assert/strict'
import { KvServer, kvClient } from 'rookery/kv'
import { test } from 'uvu'
import { READ } from '../../../../dist/apps/kv/paxos/acceptor.js'
import { Epoch } from '../../../../dist/apps/kv/paxos/epoch.js'
import { Proposer } from '../../../../dist/apps/kv/paxos/proposer.js'
import { rangeOf } from '../../../../dist/apps/kv/ring/vnodes.js'
import { listKeys } from '../../../../dist/apps/kv/scan-page.js'
import { makeRecord } from '../../../../dist/apps/kv/storage/record.js'
import { encodeValue } from '../../../../dist/codec/codec.js'
import {
  all,
  fill,
  holdersOf,
  keyWhere,
  kvCluster,
  range,
  replicaOn,
  restartKv,
  untilSettled,
} from '../../../support/apps/kv.js'
import { overSeeds } from '../../../support/embedded-store.js'
import { until } from '../../../support/until.js'

test(
  'a write at ALL right after a third server has started outlasts the first two',
  overSeeds(2, async (sim) => {
    const nodes = await sim.cluster(3)
    for (const node of nodes) {
      await node.start(KvServer)
      await kvClient(node).put(node.name, 1, { level: 'ALL' })
    }
    sim.crash(nodes[0])
    sim.crash(nodes[1])
    const kv = kvClient(nodes[2])
    for (const { name } of nodes) assert.equal(await kv.get(name, { level: 'ONE' }), 1)
  }),
)

test(
  'a client goes on with a cluster that was made anew on empty disks',
  overSeeds(1, async (sim) => {
    const node = await sim.startNode({ dataDir: 'data' })
    await node.start(KvServer)
    const kv = kvClient(await sim.startNode({ hidden: true, seeds: ['n1:7000'] }))
    await kv.insert('key', 1)
    await restartKv(sim, node, { wipe: true })
    await sim.advance(10_000)
    await kv.insert('key', 2)
    assert.equal(await kv.get('key'), 2)
  }),
)

test('a write at ALL is not answered because all replicas have answered a read', () => {
  const answers = []
  const pending = {
    request: request('key', 'put', 'ALL'),
    wrote: true,
    decided: true,
    finish: (answer) => answers.push(answer),
  }
  const round = { reached: true, unanimous: true, votes: [], agreed: [] }
  const steps = []
  const send = (_proposer, step) => steps.push(step) && round
  const epoch = { state: 'active', send, endIfSuperseded() {} }
  const coordinator = {
    epochFor: () => epoch,
    replica: { storage: { state() {} } },
    afterJitter() {},
  }
  const proposer = new Proposer(coordinator, [pending])
  proposer.attempt()
  epoch.state = 'ended'
  proposer.decided(round)
  proposer.closed(round)
  assert.deepEqual([steps, answers], [[READ], []])
})

test(
  'a coordinator whose disk is full stamps each write later than the one before',
  overSeeds(2, async (sim) => {
    const nodes = await sim.cluster(3, { logger: false })
    for (const node of nodes) await node.start(KvServer)
    await untilSettled(sim, nodes)
    const [a, b] = nodes
    const kv = kvClient(a)
    const key = await keyWhere(kv, ([first]) => first === 'n1')
    sim.skew(b, 3_600_000)
    await kvClient(b).put(await keyWhere(kv, ([first]) => first === 'n2'), 0, { level: 'ALL' })
    sim.disk(a, { free: 0 })
    // The prepare shares a commit with this write, so n1 coordinates without a copy of its own.
    replicaOn(a).storage.addHint(0, 'no room', Buffer.alloc(100))
    for (const value of range(4)) {
      const put = { ...request(key, 'put', 'QUORUM'), value: encodeValue(value) }
      assert.equal(
        await new Promise((done) => replicaOn(a).coordinator.submit(put, done)),
        undefined,
      )
    }
    assert.equal(await kvClient(b).get(key), 3)
  }),
)

test(
  'a write that a full disk refuses is not copied to another replica meanwhile',
  overSeeds(1, async (sim) => {
    const node = await sim.startNode({ dataDir: 'data', logger: false })
    await node.start(KvServer)
    const kv = kvClient(node)
    await kv.put('key', 'kept')
    const { storage, actor } = replicaOn(node)
    const keyRange = rangeOf('key')
    sim.disk(node, { free: 100, delay: [50, 50] })
    const refused = assert.rejects(kv.put('key', 'x'.repeat(1000)), { code: 'refused' })
    await until(sim, () => storage.record(keyRange, 'key').length > 1000, { every: 1 })
    const scope = [keyRange, storage.heldPlacement(keyRange).since]
    const page = await node.call(actor.pid, 'page', {
      scope,
      floor: 0,
      from: '',
      keys: [],
      stamps: [],
    })
    await refused
    assert.ok(!page?.records.some(({ length }) => length > 1000))
  }),
)

test('replicas that agree prove nothing while a newcomer that has taken writes is not asked', async () => {
  const batcher = {
    add(round) {
      queueMicrotask(() => {
        for (const voter of round.voters) round.count(voter, { digest: 1, time: 0 })
      })
    },
  }
  const isClean = async (fenced) => {
    const move = { began: 5, to: ['a', 'b', 'd'], joint: false }
    const placement = { ranges: [0], replicas: ['a', 'b', 'c'], since: 7, fenced, move }
    const replica = { member: 'a', storage: { member: 'a', digests: { observe() {} } } }
    const epoch = new Epoch(0, placement, 1, { replica, batcher })
    await epoch.allReplied
    return epoch.replicasInSync
  }
  assert.deepEqual([await isClean(1), await isClean(6)], [true, false])
})

test(
  'a move to replicas of which too many have died makes way for another',
  overSeeds(1, async (sim) => {
    const options = { replaceAfter: 3000 }
    const [a, b, c, d] = await sim.cluster(5)
    for (const node of [a, b, c]) await node.start(KvServer, options)
    await untilSettled(sim, [a, b, c])
    await kvClient(a).put('key', 1, { level: 'ALL' })
    sim.crash(b)
    await assert.rejects(c.decommission(), { code: 'noQuorum' })
    await d.start(KvServer, options)
    await untilSettled(sim, [a, c, d])
    assert.equal(await kvClient(d).get('key', { level: 'ALL' }), 1)
  }),
)

test(
  'decommission waits for a copy that takes more than a minute',
  overSeeds(1, async (sim) => {
    const nodes = await kvCluster(sim, 4)
    await fill(kvClient(nodes[0]), 600)
    const leaver = nodes.pop()
    for (const { storage } of nodes.map(replicaOn)) {
      const flushed = storage.flushed.bind(storage)
      storage.flushed = () => sim.advance(8000).then(flushed)
    }
    const began = sim.elapsed()
    await leaver.decommission()
    assert.ok(sim.elapsed() - began > 60_000)
    await untilSettled(sim, nodes)
  }),
)

test(
  'a replica catches up on a range of several pages, wherever in it the gaps are',
  overSeeds(1, async (sim) => {
    const [a, b, c] = await kvCluster(sim, 3)
    const keys = range(6000)
      .map(String)
      .filter((key) => rangeOf(key) === 0)
    const write = (some, letter) =>
      Promise.all(some.map((key) => kvClient(a).put(key, letter.repeat(300_000))))
    const [even, odd] = [0, 1].map((rest) => keys.filter((_, index) => index % 2 === rest))
    await write(even, 'e')
    await c.stop()
    await write([...odd, even.at(-1)], 'o')
    const back = await restartKv(sim, c)
    const digestOn = (node) => replicaOn(node).storage.digests.digestOf(0)
    await until(sim, () => digestOn(back) === digestOn(b))
    assert.ok(keys.length > 10)
    assert.equal((await holdersOf([back])).size, keys.length)
  }),
)

test(
  'the others coordinate while a disk hangs',
  overSeeds(1, async (sim) => {
    const [a, b] = await kvCluster(sim, 3)
    const kv = kvClient(b)
    const key = await keyWhere(kv, ([first]) => first === 'n1')
    sim.disk(a, { delay: [600_000, 600_000] })
    const isStored = () =>
      kv.put(key, 1, { timeout: 1000 }).then(
        () => true,
        () => false,
      )
    await until(sim, isStored, { within: 8000 })
    assert.equal(await kv.get(key), 1)
  }),
)

test(
  'a scan has every answered write and no deleted key, also if the first replica missed them',
  overSeeds(2, async (sim) => {
    const nodes = await kvCluster(sim, 3)
    const kv = kvClient(nodes[1])
    await fill(kv, 60, { level: 'ALL' })
    sim.partition([nodes[0]], nodes.slice(1))
    await until(sim, () => nodes.slice(1).every((node) => node.nodes().length === 1))
    for (const n of range(90)) await (n < 30 ? kv.delete(`key${n}`) : kv.put(`key${n}`, 'new'))
    // So that it cannot catch up.
    replicaOn(nodes[0]).storage.merge = () => false
    sim.heal()
    await until(sim, () => replicaOn(nodes[1]).view.statuses.size === 3)
    const expected = range(60).map((n) => [`key${n + 30}`, 'new'])
    assert.equal((await holdersOf([nodes[0]])).has('key0'), true)
    assert.deepEqual(await all(kv.scan()), expected)
  }),
)

test(
  'a scan beside writers has every key that was answered before it began',
  overSeeds(2, async (sim) => {
    const nodes = await kvCluster(sim, 4)
    for (const node of nodes) sim.disk(node, { delay: [0, 20] })
    const answered = []
    const writers = range(12).map(async (writer) => {
      for (const count of range(20)) {
        await kvClient(nodes[writer % 4]).put(`${writer}/${count}`, count)
        answered.push(`${writer}/${count}`)
      }
    })
    while (answered.length < 240) {
      const before = [...answered]
      const found = new Map(await all(kvClient(nodes[0]).scan()))
      assert.deepEqual(
        before.filter((key) => !found.has(key)),
        [],
      )
    }
    await Promise.all(writers)
  }),
)

test(
  'a replica gives no digest that counts a key which it could not list yet',
  overSeeds(1, async (sim) => {
    const [node] = await kvCluster(sim, 1)
    const { storage } = replicaOn(node)
    const keyRange = rangeOf('late')
    const request = { prefix: '', from: '', ranges: [keyRange], depth: 8 }
    const listing = listKeys(storage, request)
    storage.merge(keyRange, 'late', makeRecord(1, 1, encodeValue(1)))
    assert.deepEqual([(await listing).keys, (await listing).digests[keyRange]], [[], Number.NaN])
  }),
)

test(
  'requests one at a time wait only for the quickest majority, and the rest get them in batches',
  overSeeds(2, async (sim) => {
    const nodes = await kvCluster(sim, 3)
    const kv = kvClient(nodes[0])
    const key = await keyWhere(kv, ([first]) => first === 'n1')
    sim.network({ delay: [1, 1] })
    for (const slow of [nodes[1], nodes[2]]) {
      for (const node of nodes) sim.disk(node, { delay: node === slow ? [5, 5] : [1, 1] })
      for (const count of range(30)) await kv.put(key, count)
      const { storage } = replicaOn(slow)
      const flushed = storage.flushed.bind(storage)
      let batches = 0
      storage.flushed = () => ++batches && flushed()
      const began = sim.elapsed()
      for (const count of range(100)) await kv.put(key, count)
      assert.ok(sim.elapsed() - began < 400, `${sim.elapsed() - began} ms`)
      assert.ok(batches > 0 && batches < 40, `${batches} batches`)
    }
  }),
)

test(
  'a server that is stopped first answers the requests that it is coordinating',
  overSeeds(2, async (sim) => {
    const node = await sim.startNode({ dataDir: 'data' })
    const server = await node.start(KvServer)
    const kv = kvClient(node)
    await kv.put('key', 1)
    sim.disk(node, { delay: [200, 200] })
    const put = kv.put('key', 2)
    await sim.advance(100)
    node.exit(server, 'shutdown')
    await assert.doesNotReject(put)
    await until(sim, () => !node.isAlive(server), { within: 100, every: 1 })
  }),
)

function request(key, kind, level) {
  return { kind, key, range: rangeOf(key), level, ms: 5000, hops: 0 }
}

test.run()
