import assert from 'node:assert/strict'
import { KvServer, kvClient } from 'rookery/kv'
import { test } from 'uvu'
import {
  all,
  fill,
  keyWhere,
  kvCluster,
  kvHistory,
  kvStatus,
  range,
  untilSettled,
} from '../../../support/apps/kv.js'
import { overSeeds } from '../../../support/embedded-store.js'
import { until } from '../../../support/until.js'

const LEVELS = ['ONE', 'QUORUM', 'ALL']

test(
  'a key is inserted, read, updated and deleted at mixed levels, and the history says so',
  overSeeds(3, async (sim) => {
    const nodes = await sim.cluster(3)
    for (const node of nodes) await node.start(KvServer)
    const kv = kvClient(await sim.startNode({ hidden: true, seeds: ['n1:7000'] }))
    await kv.insert('5', 'USA', { level: 'ONE' })
    assert.equal(await kv.get('5', { level: 'QUORUM' }), 'USA')
    await kv.update('5', 'USA', 'United States', { level: 'ALL' })
    assert.equal(await kv.delete('5', { level: 'ALL' }), true)
    const history = await kvHistory(nodes[0])
    assert.deepEqual(
      history.map(
        ({ operation, key, level, outcome }) => `${operation} ${key} ${level} ${outcome}`,
      ),
      ['insert 5 ONE ok', 'get 5 QUORUM ok', 'update 5 ALL ok', 'delete 5 ALL ok'],
    )
  }),
)

test(
  'insert, update and delete compare at every level',
  overSeeds(2, async (sim) => {
    const kv = kvClient((await kvCluster(sim, 4))[3])
    for (const level of LEVELS) {
      const at = { level }
      assert.equal(await kv.get(level, at), undefined)
      assert.equal(await kv.delete(level, at), false)
      await assert.rejects(kv.update(level, 1, 2, at), { code: 'notFound' })
      await kv.insert(level, { a: 1, b: [2n] }, at)
      await assert.rejects(kv.insert(level, 0, at), { code: 'taken' })
      await assert.rejects(kv.update(level, { a: 1, b: [2] }, 0, at), { code: 'mismatch' })
      await kv.update(level, { b: [2n], a: 1 }, null, at)
      assert.equal(await kv.get(level, at), null)
      assert.equal(await kv.delete(level, at), true)
      assert.equal(await kv.get(level, at), undefined)
    }
  }),
)

test(
  'of many racing inserts one wins, and racing increments are all counted',
  overSeeds(2, async (sim) => {
    const clients = (await kvCluster(sim, 3)).map((node) => kvClient(node))
    const inserts = await Promise.allSettled(range(30).map((n) => clients[n % 3].insert('n', 0)))
    assert.equal(inserts.filter(({ status }) => status === 'fulfilled').length, 1)
    const increment = async (kv) => {
      const seen = await kv.get('n')
      await kv.update('n', seen, seen + 1).catch((error) => {
        assert.equal(error.code, 'mismatch')
        return increment(kv)
      })
    }
    await Promise.all(range(12).map((n) => increment(clients[n % 3])))
    assert.equal(await clients[0].get('n'), 12)
  }),
)

test(
  'bad input names the limit or the choices, and what is just within the limits is kept',
  overSeeds(1, async (sim) => {
    const kv = kvClient((await kvCluster(sim, 1))[0])
    await assert.rejects(kv.put('é'.repeat(513), 1), { code: 'tooLarge', message: /1 KiB/ })
    await assert.rejects(kv.put('a', Buffer.alloc(17 * 2 ** 20)), { message: /16 MiB/ })
    await assert.rejects(kv.get('a', { level: 'TWO' }), { message: /'ONE', 'QUORUM', 'ALL'/ })
    await assert.rejects(kv.get(5), { code: 'badArgument', message: /key must be a string/ })
    await assert.rejects(kv.put('a', undefined), { code: 'badArgument' })
    await assert.rejects(kv.put('a', { run() {} }), { message: /value\.run/ })
    await assert.rejects(all(kv.scan(5)), { code: 'badArgument', message: /prefix/ })
    await kv.put('é'.repeat(512), Buffer.alloc(16 * 2 ** 20, 7))
    assert.equal((await kv.get('é'.repeat(512))).length, 16 * 2 ** 20)
  }),
)

test(
  'a node without a dataDir is refused by that name, and so is a wrong option',
  overSeeds(1, async (sim) => {
    const node = await sim.startNode()
    await assert.rejects(node.start(KvServer), { code: 'refused', message: /dataDir/ })
    await assert.rejects(kvClient(node).put('a', 1), { code: 'noQuorum', message: /dataDir/ })
    await assert.rejects(node.start(KvServer, { replicas: 0 }), { message: /replicas must be/ })
  }),
)

test(
  'a write that cannot reach its level says how many replicas answered, and never happens',
  overSeeds(2, async (sim) => {
    const nodes = await kvCluster(sim, 3)
    const kv = kvClient(nodes[0])
    sim.kill(nodes[2])
    await until(sim, () => nodes[0].nodes().length === 1)
    await assert.rejects(kv.put('a', 1, { level: 'ALL' }), { code: 'noQuorum', message: /2 of 3/ })
    assert.equal(await kv.get('a'), undefined)
    sim.kill(nodes[1])
    await until(sim, () => nodes[0].nodes().length === 0)
    await assert.rejects(kv.put('a', 1), { code: 'noQuorum', message: /1 of 3/ })
    const signal = AbortSignal.abort(new Error('enough'))
    await assert.rejects(kv.put('a', 1, { signal }), { message: 'enough' })
  }),
)

test(
  'a scan gives each key once and in order, also with a node down and keys of any characters',
  overSeeds(1, async (sim) => {
    const nodes = await kvCluster(sim, 4)
    const kv = kvClient(nodes[0])
    const odd = ['', '\0', 'key', 'key\uffff', 'key😀', 'key\ud800', '\ufeffkey']
    await fill(kv, 9000)
    for (const key of odd) await kv.put(key, key, { level: 'ONE' })
    await kv.delete('key10')
    await untilSettled(sim, nodes)
    sim.kill(nodes[3])
    const keys = [...range(9000).map((n) => `key${n}`), ...odd].filter((key) => key !== 'key10')
    const scanned = await all(kv.scan())
    assert.deepEqual(
      scanned.map(([key]) => key),
      keys.sort(),
    )
    assert.deepEqual(
      await all(kv.scan('key899', { level: 'ONE' })),
      [899, ...range(10).map((n) => 8990 + n)].map((n) => [`key${n}`, n]),
    )
    await assert.rejects(all(kv.scan('', { level: 'ALL' })), {
      code: 'noQuorum',
      message: /2 of 3/,
    })
  }),
)

test(
  'a client that is cut off from the coordinator alone goes through another replica',
  overSeeds(3, async (sim) => {
    const [a, b, c] = await kvCluster(sim, 3)
    const kv = kvClient(b)
    const key = await keyWhere(kv, ([first, second]) => first === 'n1' && second === 'n2')
    sim.partition([a, c], [b, c])
    await until(sim, () => b.nodes().length === 1 && a.nodes().length === 1)
    await kv.put(key, 1)
    assert.equal((await kvHistory(a, 'n1')).at(-1).key, key)
  }),
)

test(
  'on five nodes none has more than 1.25 times its share',
  overSeeds(1, async (sim) => {
    const { members } = await kvStatus((await kvCluster(sim, 5))[0])
    for (const { share } of members) assert.ok(share <= (1.25 * 3) / 5, `${share}`)
  }),
)

test.run()
