import assert from 'node:assert/strict'
import { KvServer, kvClient } from 'rookery/kv'
import { test } from 'uvu'
import {
  all,
  fill,
  holdersOf,
  keyWhere,
  kvCluster,
  range,
  restartKv,
  untilSettled,
} from '../../support/apps/kv.js'
import { overSeeds } from '../../support/embedded-store.js'
import { countMessages } from '../../support/internals.js'
import { until } from '../../support/until.js'

const HOUR = 3_600_000

test(
  'every level works from every node while one link between replicas is cut',
  overSeeds(2, async (sim) => {
    const nodes = await kvCluster(sim, 3)
    const [a, b, c] = nodes
    sim.partition([a, b], [b, c])
    await until(sim, () => a.nodes().length === 1 && c.nodes().length === 1)
    await sim.advance(100)
    for (const node of nodes) {
      await fill(kvClient(node), 20, { level: 'ALL' })
      assert.equal((await all(kvClient(node).scan('', { level: 'ALL' }))).length, 20)
      assert.equal((await holdersOf([node])).size, 20)
    }
  }),
)

test(
  'a coordinator that restarts with its clock an hour back wins with its next write',
  overSeeds(2, async (sim) => {
    const nodes = await kvCluster(sim, 3)
    const key = await keyWhere(kvClient(nodes[0]), ([first]) => first === 'n1')
    for (const level of ['QUORUM', 'ONE']) {
      await kvClient(nodes[0]).put(key, 'before', { level: 'ALL' })
      sim.skew(nodes[0], -HOUR)
      nodes[0] = await restartKv(sim, nodes[0])
      await kvClient(nodes[0]).put(key, level, { level })
      await untilSettled(sim, nodes)
      assert.equal(await kvClient(nodes[1]).get(key, { level: 'ALL' }), level)
    }
  }),
)

test(
  'every answered write outlasts a power cut of all nodes under load',
  overSeeds(4, async (sim) => {
    const nodes = await kvCluster(sim, 3)
    const answered = []
    for (const [index, level] of ['ONE', 'QUORUM', 'ALL', 'QUORUM', 'ONE'].entries()) {
      nodes[index % 3].spawn(async (self) => {
        for (let count = 0; ; count++) {
          await kvClient(self).put(`${index}/${count}`, count, { level })
          answered.push(`${index}/${count}`)
        }
      })
    }
    await sim.advance(200 + sim.random() * 100)
    for (const node of nodes) sim.crash(node)
    const restarted = await Promise.all(nodes.map((node) => restartKv(sim, node)))
    await untilSettled(sim, restarted)
    const found = new Map(await all(kvClient(restarted[0]).scan()))
    assert.ok(answered.length > 20)
    assert.deepEqual(
      answered.filter((key) => !found.has(key)),
      [],
    )
  }),
)

test(
  'a full disk refuses writes, says so, goes on reading, and takes writes once there is room',
  overSeeds(2, async (sim) => {
    const node = await sim.startNode({ dataDir: 'data', logger: false })
    await node.start(KvServer)
    const kv = kvClient(node)
    await kv.put('kept', 1)
    sim.disk(node, { free: 100 })
    for (const level of ['ONE', 'QUORUM', 'ALL']) {
      const put = kv.put('lost', 'x'.repeat(1000), { level })
      await assert.rejects(put, { code: 'refused', message: /disk is full on n1/ })
    }
    assert.deepEqual([await kv.get('kept'), await kv.get('lost')], [1, undefined])
    sim.disk(node, { free: Infinity })
    await kv.put('more', 2)
    const again = kvClient(await restartKv(sim, node))
    assert.deepEqual(await all(again.scan()), [
      ['kept', 1],
      ['more', 2],
    ])
  }),
)

test(
  'the others go on while one disk is full, and it catches up by itself',
  overSeeds(2, async (sim) => {
    const nodes = await sim.cluster(3, { logger: false })
    for (const node of nodes) await node.start(KvServer)
    await untilSettled(sim, nodes)
    sim.disk(nodes[0], { free: 0 })
    await fill(kvClient(nodes[0]), 100)
    await assert.rejects(
      kvClient(nodes[1]).put('key1', 'x'.repeat(99), { level: 'ALL' }),
      /full on n1/,
    )
    sim.disk(nodes[0], { free: Infinity })
    await until(sim, async () => (await holdersOf([nodes[0]]).catch(() => [])).size === 100, {
      every: 500,
    })
  }),
)

test(
  'each KV process is restarted when it is killed, and nothing is lost',
  overSeeds(2, async (sim) => {
    const nodes = await kvCluster(sim, 3)
    const kv = kvClient(nodes[1])
    const labels = nodes[0]
      .processes()
      .map(({ label }) => label)
      .filter((label) => label !== 'kv')
    const pidOf = (wanted) => nodes[0].processes().find(({ label }) => label === wanted)?.pid
    for (const label of labels) {
      await kv.put(label, 1, { level: 'ALL' })
      const victim = pidOf(label)
      nodes[0].exit(victim, 'kill')
      await until(sim, () => labels.every((one) => ![undefined, victim].includes(pidOf(one))))
      await untilSettled(sim, nodes)
    }
    assert.deepEqual([...(await holdersOf([nodes[0]])).keys()], labels.sort())
  }),
)

test(
  'the keys of a killed coordinator take writes at once, with no majority of the store',
  overSeeds(2, async (sim) => {
    const nodes = await sim.cluster(5)
    for (const node of nodes.slice(0, 3)) await node.start(KvServer)
    await untilSettled(sim, nodes.slice(0, 3))
    const kv = kvClient(nodes[1])
    const key = await keyWhere(kv, ([first]) => first === 'n1')
    await kv.put(key, 1)
    for (const name of ['n1', 'n4', 'n5']) sim.kill(name)
    await sim.advance(10)
    await kv.update(key, 1, 2, { timeout: 200 })
  }),
)

test(
  'an idle KV sends nothing',
  overSeeds(1, async (sim) => {
    const [node] = await kvCluster(sim, 3)
    await fill(kvClient(node), 10)
    await sim.advance(5000)
    const sent = countMessages(node)
    await sim.advance(60_000)
    assert.equal(sent.count, 0)
    await fill(kvClient(node), 10)
    assert.ok(sent.count > 0)
  }),
)

test(
  'writes are kept after a clock has been centuries ahead',
  overSeeds(1, async (sim) => {
    const nodes = await kvCluster(sim, 3)
    const kv = kvClient(nodes[0])
    const key = await keyWhere(kv, ([first]) => first === 'n1')
    const centuries = 300 * 365 * 24 * HOUR
    sim.skew(nodes[0], centuries)
    await kv.put(key, 0)
    sim.skew(nodes[0], -centuries)
    for (const level of ['QUORUM', 'ONE', 'ALL']) {
      await kv.put(key, level, { level })
      assert.equal(await kv.get(key), level)
    }
  }),
)

test(
  'after a clock has been an hour ahead, the later of two writes across a split still wins',
  overSeeds(1, async (sim) => {
    const nodes = await kvCluster(sim, 3)
    const [lonely, ...others] = nodes
    const [alone, together] = [kvClient(lonely), kvClient(others[0])]
    sim.skew(lonely, HOUR)
    await alone.put(await keyWhere(alone, ([first]) => first === 'n1'), 0, { level: 'ALL' })
    sim.skew(lonely, -HOUR)
    sim.partition([lonely], others)
    await sim.advance(10_000)
    for (const count of range(5)) await alone.put('deleted', count, { level: 'ONE' })
    await sim.advance(5000)
    await together.delete('deleted')
    for (const count of range(20)) await together.put('kept', count)
    await sim.advance(5000)
    await alone.put('kept', 'last', { level: 'ONE' })
    sim.heal()
    await untilSettled(sim, nodes)
    assert.deepEqual([await alone.get('deleted'), await alone.get('kept')], [undefined, 'last'])
  }),
)

test.run()
