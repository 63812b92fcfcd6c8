import assert from 'node:assert/strict'
import { KvServer, kvClient } from 'rookery/kv'
import { test } from 'uvu'
import { all, kvCluster, restartKv, untilSettled } from '../../../support/apps/kv.js'
import { overSeeds } from '../../../support/embedded-store.js'
import { until } from '../../../support/until.js'

/** Two clusters of two nodes, each with a ring of its own. */
async function twoClusters(sim) {
  const clusters = []
  for (const founder of ['a1', 'b1']) {
    const nodes = []
    for (const name of [founder, founder.replace('1', '2')]) {
      const seeds = [`${founder}:7000`]
      nodes.push(await sim.startNode({ name, seeds, dataDir: name, logger: false }))
      await nodes.at(-1).start(KvServer)
    }
    await untilSettled(sim, nodes)
    assert.equal(await kvClient(nodes[0]).get('absent'), undefined)
    clusters.push(nodes)
  }
  return clusters
}

test(
  'two clusters whose KV has had no write merge, and keep what is written at once',
  overSeeds(4, async (sim) => {
    const [a, b] = await twoClusters(sim)
    const client = await sim.startNode({ hidden: true, seeds: ['b1:7000'] })
    await kvClient(client).get('absent')
    await b[0].connect(a[0].address)
    await kvClient(b[0]).put('key', 1, { timeout: 20_000 })
    await untilSettled(sim, [...a, ...b])
    for (const node of [...a, ...b, client]) assert.equal(await kvClient(node).get('key'), 1)
  }),
)

test(
  'the cluster with KV data stays, and the servers of the other join its ring',
  overSeeds(2, async (sim) => {
    const [a, b] = await twoClusters(sim)
    await kvClient(b[1]).put('key', 1, { level: 'ONE' })
    await a[0].connect(b[0].address)
    await untilSettled(sim, [...a, ...b])
    assert.deepEqual(await all(kvClient(a[1]).scan()), [['key', 1]])
  }),
)

test(
  'two clusters that both have KV data refuse each other, and each keeps its own',
  overSeeds(1, async (sim) => {
    const clusters = await twoClusters(sim)
    for (const [node] of clusters) await kvClient(node).put('key', node.name)
    const [[a], [b]] = clusters
    await assert.rejects(a.connect(b.address), { code: 'refused' })
    await sim.advance(10_000)
    assert.notEqual(a.status().cluster, b.status().cluster)
    for (const node of [a, b]) assert.equal(await kvClient(node).get('key'), node.name)
  }),
)

test(
  'a node that crashes right after its first write still has data before its server starts',
  overSeeds(6, async (sim) => {
    const [[a1, a2], [b]] = await twoClusters(sim)
    await kvClient(b).put('key', 'b')
    sim.crash(a2)
    await kvClient(a1).put('key', 'a', { level: 'ONE' })
    const back = await sim.restart(a1)
    await assert.rejects(back.connect(b.address), { code: 'refused' })
    await back.start(KvServer)
    await restartKv(sim, a2)
    assert.equal(await kvClient(back).get('key', { level: 'ONE' }), 'a')
  }),
)

test(
  'a node that has handed its data over may join another cluster that has some',
  overSeeds(1, async (sim) => {
    const [[a1, a2], [b]] = await twoClusters(sim)
    for (const node of [a1, b]) await kvClient(node).put('key', node.name, { level: 'ALL' })
    await a1.decommission()
    await a2.stop()
    const reused = await sim.restart(a1)
    await reused.ready()
    await reused.connect(b.address)
    assert.equal(await kvClient(reused).get('key'), 'b1')
  }),
)

test(
  'a server that brings the data of another cluster stays out of the KV, and keeps that data to itself',
  overSeeds(2, async (sim) => {
    const [[a1, a2], b] = await twoClusters(sim)
    await kvClient(b[0]).put('key', 'b')
    await kvClient(a1).put('key', 'a')
    sim.crash(a2)
    await kvClient(a1).put('unshared', 'a', { level: 'ONE' })
    const [idle, other] = [await sim.restart(a1), await sim.restart(a2)]
    await idle.ready()
    await idle.decommission()
    await other.stop()
    const stranger = await sim.restart(idle)
    await stranger.connect(b[0].address)
    await stranger.start(KvServer)
    await sim.advance(5000)
    await kvClient(stranger).put('new', 1)
    for (const node of [stranger, ...b]) {
      assert.equal(await kvClient(node).get('key', { level: 'ONE' }), 'b')
      assert.deepEqual(await all(kvClient(node).scan()), [
        ['key', 'b'],
        ['new', 1],
      ])
    }
    await sim.advance(120_000)
    for (const node of b) await node.stop()
    const alone = kvClient(await restartKv(sim, stranger))
    for (const key of ['key', 'unshared']) assert.equal(await alone.get(key, { level: 'ONE' }), 'a')
  }),
)

test(
  'a hidden node does not make a cluster count as having the data of its dataDir',
  overSeeds(1, async (sim) => {
    const [a, [b]] = await twoClusters(sim)
    for (const node of [a[0], b]) await kvClient(node).put('key', 1, { level: 'ALL' })
    for (const node of a) await node.stop()
    const empty = await sim.startNode({ name: 'empty', dataDir: 'empty' })
    const options = { name: 'a1', dataDir: 'a1', hidden: true, seeds: [empty.address] }
    const hidden = await sim.startNode(options)
    await until(sim, () => hidden.status().cluster === empty.status().cluster)
    await sim.advance(5000)
    await hidden.stop()
    await empty.connect(b.address)
    assert.equal(await kvClient(empty).get('key'), 1)
  }),
)

test(
  'a first write that meets a full disk is refused, and one succeeds once there is room',
  overSeeds(1, async (sim) => {
    const node = await sim.startNode({ dataDir: 'data', logger: false })
    await node.start(KvServer)
    const kv = kvClient(node)
    await kv.get('absent')
    sim.disk(node, { free: 0 })
    await assert.rejects(kv.put('key', 1, { level: 'ONE' }), { code: 'refused' })
    sim.disk(node, { free: Infinity })
    await sim.advance(10_000)
    await kv.put('key', 2)
    assert.equal(await kv.get('key'), 2)
  }),
)

test(
  'a server that starts after its node has changed clusters takes no write under its old ring',
  overSeeds(2, async (sim) => {
    const [used, idle] = [
      await sim.startNode({ name: 'used', dataDir: 'used' }),
      await sim.startNode({ name: 'idle', dataDir: 'idle' }),
    ]
    await used.start(KvServer)
    await kvClient(used).put('old', 1)
    await idle.start(KvServer)
    await kvClient(idle).get('absent')
    const moved = await sim.restart(idle)
    await moved.connect(used.address)
    await moved.start(KvServer)
    await kvClient(moved).put('new', 2)
    assert.equal(await kvClient(used).get('new'), 2)
    assert.equal(await kvClient(moved).get('old'), 1)
  }),
)

test(
  'a server that has had no write serves ONE after a restart without a majority',
  overSeeds(1, async (sim) => {
    const nodes = await kvCluster(sim, 3)
    await sim.advance(1000)
    for (const node of nodes) sim.crash(node)
    const kv = kvClient(await restartKv(sim, nodes[0]))
    await kv.put('key', 1, { level: 'ONE' })
    assert.equal(await kv.get('key', { level: 'ONE' }), 1)
  }),
)

test.run()
