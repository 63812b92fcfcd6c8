import { test } from 'uvu'
import * as assert from 'uvu/assert'
import {
  commonLeader,
  contents,
  limitOn,
  overSeeds,
  put,
  storeOf,
  untilLed,
  votersOf,
} from '../../../support/embedded-store.js'
import { rejection } from '../../../support/on-node.js'
import { throughout, until } from '../../../support/until.js'

const namesUpTo = (count) => Array.from({ length: count }, (_, index) => `n${index + 1}`)
const seedsOf = (names) => names.map((name) => `${name}:7000`)
const hasNoCluster = (node) => node.status().cluster === undefined
const allReady = (nodes) => Promise.all(nodes.map((node) => node.ready({ timeout: 15_000 })))

test(
  'a node with no port and no seeds is ready at once',
  overSeeds(1, async (sim) => {
    const node = await sim.startNode({ listen: undefined })
    await node.ready()
    assert.ok(sim.elapsed() < 5, `it took ${sim.elapsed()} ms`)
    assert.is(node.status().leader, node.name)
  }),
)

test(
  'nodes that start at the same instant form one cluster, and never show another',
  overSeeds(200, async (sim) => {
    const names = namesUpTo(3 + (sim.seed % 3))
    const dataDir = sim.seed % 2 ? '/data' : undefined
    sim.network({ delay: [0, sim.seed % 5 === 0 ? 150 : 5] })
    const seeds = seedsOf(names)
    const nodes = await Promise.all(names.map((name) => sim.startNode({ name, seeds, dataDir })))
    const seen = new Set([undefined])
    await until(sim, () => {
      for (const node of nodes) seen.add(node.status().cluster)
      return commonLeader(nodes)
    })
    await allReady(nodes)
    assert.is(seen.size, 2)
    assert.equal(votersOf(commonLeader(nodes)), names)
  }),
)

test(
  'two seeds that each see a majority, but not each other, open one cluster',
  overSeeds(20, async (sim) => {
    const names = namesUpTo(5)
    const seeds = seedsOf(names)
    sim.partition(['n1', 'n3', 'n4', 'n5'], ['n2', 'n3', 'n4', 'n5'])
    const nodes = await Promise.all(names.map((name) => sim.startNode({ name, seeds })))
    const seen = new Set([undefined])
    await throughout(sim, 5000, () => {
      for (const node of nodes) seen.add(node.status().cluster)
      return seen.size <= 2
    })
    assert.is(seen.size, 2)
    sim.heal()
    await untilLed(sim, nodes, 3000)
  }),
)

test(
  'seeds found nothing until a majority of their list is up',
  overSeeds(3, async (sim) => {
    const seeds = seedsOf(namesUpTo(5))
    const start = (name) => sim.startNode({ name, seeds })
    const nodes = [await start('n5'), await start('n2')]
    assert.is((await rejection(nodes[0].ready({ timeout: 10_000 }))).code, 'noQuorum')
    assert.ok(nodes.every(hasNoCluster))
    nodes.push(await start('n4'))
    await allReady(nodes)
    nodes.push(await start('n1'))
    await allReady(nodes)
    assert.equal(votersOf(commonLeader(nodes)), ['n1', 'n2', 'n4', 'n5'])
  }),
)

test(
  'nodes whose seeds do not include them never found, and join when a seed has',
  overSeeds(3, async (sim) => {
    const a = await sim.startNode({ name: 'a', seeds: ['first:7000'] })
    const b = await sim.startNode({ name: 'b', seeds: ['first:7000', 'a:7000'] })
    const hidden = await sim.startNode({ hidden: true })
    await throughout(sim, 10_000, () => [a, b, hidden].every(hasNoCluster), { every: 200 })
    const first = await sim.startNode({ name: 'first' })
    await allReady([a, b, first])
    assert.equal(votersOf(commonLeader([a, b, first])), ['a', 'b', 'first'])
  }),
)

test(
  'a node without seeds that restarts on its port rejoins the cluster that remembers it',
  overSeeds(10, async (sim) => {
    const first = await sim.startNode()
    const others = [
      await sim.startNode({ seeds: [first.address] }),
      await sim.startNode({ seeds: [first.address] }),
    ]
    await allReady([first, ...others])
    const { cluster } = first.status()
    sim.kill(first)
    await sim.advance(sim.random() * 120_000)
    const again = await sim.restart(first)
    await throughout(sim, 3000, () => [undefined, cluster].includes(again.status().cluster))
    assert.ok(commonLeader([again, ...others]))
  }),
)

test(
  'nodes with a cluster in their dataDir resume it, and find each other without seeds',
  overSeeds(5, async (sim) => {
    const first = await sim.startNode({ dataDir: '/data' })
    const second = await sim.startNode({ dataDir: '/data' })
    await second.connect(first.address)
    await allReady([first, second])
    await put(second, 'k', 'kept')
    const { cluster } = first.status()
    for (const node of [first, second]) sim.crash(node)
    const nodes = [await sim.restart(second), await sim.restart(first)]
    await allReady(nodes)
    assert.is(commonLeader(nodes).status().cluster, cluster)
    assert.equal(await contents(nodes[0], 'k'), { k: 'kept' })
  }),
)

for (const dataDir of ['/data', undefined]) {
  test(
    `three nodes ${dataDir ? 'with' : 'without'} disks restart quickly, with cuts, into one cluster`,
    overSeeds(20, async (sim) => {
      const before = await sim.cluster(3, { dataDir })
      const { revision } = await put(before[0], 'k', 'v')
      const nodes = await Promise.all(
        before.map(async (node) => {
          await sim.advance(sim.random() * 1500)
          if (sim.random() < 0.3) await node.stop()
          else sim[sim.random() < 0.5 ? 'kill' : 'crash'](node)
          if (sim.random() < 0.5)
            sim.partition(
              [node],
              before.filter((other) => other !== node),
            )
          await sim.advance(sim.random() * 500)
          const again = await sim.restart(node)
          await sim.advance(sim.random() * 1500)
          sim.heal()
          return again
        }),
      )
      await untilLed(sim, nodes, 12_000)
      await allReady(nodes)
      assert.ok((await put(nodes[0], 'later', 'v')).revision > revision)
      if (dataDir) assert.equal(await contents(nodes[1], 'k'), { k: 'v' })
    }),
  )
}

test(
  'if a founder dies for good at any moment, the others open a cluster, or name the remedy that does',
  overSeeds(40, async (sim) => {
    const names = namesUpTo(3)
    const options = { seeds: seedsOf(names), dataDir: '/data' }
    const [founder, ...nodes] = await Promise.all(
      names.map((name) => sim.startNode({ name, ...options })),
    )
    await sim.advance(2 * sim.seed)
    sim.crash(founder)
    await sim.advance(10_000)
    if (!commonLeader(nodes)) {
      const remedies = nodes.map((node) => storeOf(node).diagnose().remedy)
      assert.equal(remedies, Array(2).fill('rookery cluster forget n1 --force'))
      await storeOf(nodes[0]).forget(['n1'], true, limitOn(nodes[0], 20_000))
    }
    await untilLed(sim, nodes, 3000)
    await untilLed(sim, [...nodes, await sim.restart(founder)], 3000)
  }),
)

test.run()
