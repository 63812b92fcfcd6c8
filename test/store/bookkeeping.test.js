import assert from 'node:assert/strict'
import { test } from 'uvu'
import { bookkeepingKey } from '../../dist/kit/index.js'
import { overSeeds, put, untilLed } from '../support/embedded-store.js'

/** Connects two clusters of one node, each of which has `key` on its disk. */
async function connectWith(sim, key) {
  const start = (name) => sim.startNode({ name, dataDir: '/data', logger: false })
  const nodes = [await start('a'), await start('b')]
  for (const node of nodes) await put(node, key, node.name)
  await nodes[0].connect(nodes[1].address)
  await untilLed(sim, nodes)
}

test(
  'clusters that have only declared bookkeeping merge, with no application loaded',
  overSeeds(1, (sim) => connectWith(sim, `${bookkeepingKey('app/')}key`)),
)

test(
  'a key that is not declared is data, so two clusters that have it refuse each other',
  overSeeds(1, (sim) => assert.rejects(connectWith(sim, 'app/key'), { code: 'refused' })),
)

test('the bookkeeping of format 1 keeps its names', () => {
  const leaders = ['state/"rookery.kv"/', 'state/"rookery/operations"/']
  const keys = ['rebuilds', 'shared/mark/', 'ops/1/live/ranges', 'ops/1/live/full', ...leaders]
  assert.deepEqual(keys.map(bookkeepingKey), keys)
})

test.run()
