import { test } from 'uvu'
import * as assert from 'uvu/assert'
import {
  contents,
  hold,
  holderOn,
  overSeeds,
  put,
  storeOf,
  untilLed,
  votersOf,
} from '../../../support/embedded-store.js'
import { recordingLogger } from '../../../support/on-node.js'
import { until, untilEqual } from '../../../support/until.js'

const ON_DISK = { dataDir: '/data', logger: false }
const clusterOf = (node) => node.status().cluster

async function found(sim, names, options) {
  const seeds = names.map((name) => `${name}:7000`)
  const nodes = await Promise.all(names.map((name) => sim.startNode({ name, seeds, ...options })))
  await Promise.all(nodes.map((node) => node.ready()))
  return nodes
}

/** Resolves with the cluster that all end up in. */
async function meet(sim, one, other, within = 2000) {
  await one[0].connect(other[0].address)
  return clusterOf(await untilLed(sim, [...one, ...other], within))
}

test(
  'two nodes that started apart name one leader, in the older cluster',
  overSeeds(20, async (sim) => {
    const [older, younger] = [await found(sim, ['b']), await found(sim, ['a'])]
    const cluster = clusterOf(older[0])
    assert.is(await meet(sim, younger, older), cluster)
    await untilEqual(sim, () => votersOf(older[0]), ['a', 'b'], { within: 500 })
  }),
)

test(
  'many nodes that each founded a cluster and meet at once end up in one',
  overSeeds(12, async (sim) => {
    sim.network({ delay: [0, 40] })
    const founded = await Promise.all([...'abcdef'].map((name) => found(sim, [name])))
    const nodes = founded.flat()
    await Promise.all(nodes.slice(1).map((node, index) => node.connect(nodes[index].address)))
    await put(await untilLed(sim, nodes, 5000), 'k', 'v')
  }),
)

test(
  'the larger cluster stays',
  overSeeds(10, async (sim) => {
    const [small, large] = [await found(sim, ['a', 'b']), await found(sim, ['c', 'd', 'e'])]
    const cluster = clusterOf(large[0])
    assert.is(await meet(sim, small, large), cluster)
  }),
)

test(
  'a cluster that can commit stays before a larger one that cannot',
  overSeeds(10, async (sim) => {
    const [a, b, ...rest] = await found(sim, [...'abcde'])
    for (const node of rest) sim.kill(node)
    const small = await found(sim, ['f'])
    const cluster = clusterOf(small[0])
    assert.is(await meet(sim, [a, b], small), cluster)
  }),
)

test(
  'the cluster with data on disk stays, however small and young',
  overSeeds(10, async (sim) => {
    const large = await found(sim, ['a', 'b', 'c'], { dataDir: '/data' })
    const small = await found(sim, ['d'], { dataDir: '/data' })
    await put(small[0], 'k', 'kept')
    const cluster = clusterOf(small[0])
    assert.is(await meet(sim, large, small), cluster)
    const again = await sim.restart('a')
    assert.equal(await contents(again, 'k'), { k: 'kept' })
  }),
)

test(
  'bookkeeping is no data, so clusters that have nothing else merge',
  overSeeds(3, async (sim) => {
    const sides = [await found(sim, ['a'], ON_DISK), await found(sim, ['b'], ON_DISK)]
    for (const [node] of sides) await put(node, 'ops/1/live/ranges', node.name)
    await meet(sim, ...sides)
  }),
)

test(
  'data that a node keeps outside the store keeps its cluster, also while that node is down',
  overSeeds(6, async (sim) => {
    const large = await found(sim, ['a', 'b', 'c', 'd'], ON_DISK)
    const [keeper, ...rest] = await found(sim, ['e', 'f', 'g'], ON_DISK)
    const cluster = clusterOf(keeper)
    storeOf(keeper).markHasData()
    await sim.advance(200)
    sim.kill(keeper)
    assert.is(await meet(sim, large, rest, 5000), cluster)
  }),
)

test(
  'a node that marks that it has data without a majority refuses a cluster that has data too',
  overSeeds(3, async (sim) => {
    const [other] = await found(sim, ['a'], ON_DISK)
    await put(other, 'k', 'v')
    const [keeper, ...rest] = await found(sim, ['e', 'f', 'g'], ON_DISK)
    const cluster = clusterOf(keeper)
    for (const node of rest) sim.kill(node)
    storeOf(keeper).markHasData()
    await keeper.connect(other.address).catch((error) => assert.is(error.code, 'refused'))
    await sim.advance(5000)
    assert.equal([clusterOf(keeper), keeper.nodes()], [cluster, []])
  }),
)

test(
  'a write to disk that races with a merge is never answered and then lost',
  overSeeds(24, async (sim) => {
    const large = await found(sim, ['a', 'b', 'c', 'd'], ON_DISK)
    const small = await found(sim, ['e', 'f', 'g'], ON_DISK)
    sim.network({ delay: [0, 20] })
    await small[0].connect(large[0].address)
    await sim.advance(sim.random() * 200)
    const outcome = await put(small[sim.seed % 3], 'k', 'v').catch((error) => error)
    const leader = await untilLed(sim, [...large, ...small], 10_000)
    if (outcome.applied) assert.equal(await contents(leader, 'k'), { k: 'v' })
    else assert.match(outcome.code, /unknownOutcome|noQuorum/)
  }),
)

test(
  'a leader whose first write to disk has yet to commit stays in its cluster',
  overSeeds(1, async (sim) => {
    const large = await found(sim, ['a', 'b', 'c', 'd'], ON_DISK)
    const small = await found(sim, ['e', 'f', 'g'], ON_DISK)
    const leader = await untilLed(sim, small)
    const cluster = clusterOf(leader)
    for (const node of small) sim.disk(node, { delay: [500, 500] })
    const write = put(leader, 'k', 'v').catch((error) => error)
    assert.is(await meet(sim, small, large, 10_000), cluster)
    assert.ok((await write).applied)
  }),
)

test(
  'two clusters with data on disk refuse each other, say why, and keep their data',
  overSeeds(3, async (sim) => {
    const lines = []
    const options = { dataDir: '/data', logger: recordingLogger(lines) }
    const sides = [await found(sim, ['a', 'b'], options), await found(sim, ['c'], options)]
    for (const [node] of sides) await put(node, 'k', node.name)
    await sides[1][0].connect('a:7000').catch((error) => assert.is(error.code, 'refused'))
    await sim.advance(10_000)
    assert.ok(
      lines.some(({ level, message }) => level === 'error' && /both have data/.test(message)),
    )
    assert.equal(
      sides.flat().map((node) => node.nodes()),
      [['b'], ['a'], []],
    )
    for (const [node] of sides) assert.equal(await contents(node, 'k'), { k: node.name })
  }),
)

test(
  "the holders of the cluster that moves claim again, and one whose name is taken ends with 'nameConflict'",
  overSeeds(10, async (sim) => {
    const [[a], [b]] = [await found(sim, ['a']), await found(sim, ['b'])]
    const [winner, loser, mover] = [await hold(a, 'x'), await hold(b, 'x'), await hold(b, 'y')]
    await meet(sim, [a], [b])
    await until(sim, () => holderOn(a, 'y') === `${mover.pid}` && loser.ended, { within: 2000 })
    assert.equal([winner.ended, loser.ended, mover.ended], [undefined, 'nameConflict', undefined])
    assert.is(holderOn(b, 'x'), `${winner.pid}`)
  }),
)

test.run()
