import assert from 'node:assert/strict'
import { test } from 'uvu'
import { PROMISED } from '../../../../dist/apps/kv/storage/range-metadata.js'
import { Storage } from '../../../../dist/apps/kv/storage/storage.js'
import { runSeed } from '../../../chaos/run-seed.js'
import { range } from '../../../support/apps/kv.js'
import { isLinearizable } from '../../../support/apps/linearizability.js'

const put = (value, began, ended) => ({ kind: 'put', value, began, ended })
const get = (result, began, ended) => ({ kind: 'get', result, began, ended })

test('the checker accepts overlapping and unanswered writes in any order that fits', () => {
  assert.ok(isLinearizable([put(1, 1, 4), put(2, 2, 3), get(1, 5, 6)]))
  assert.ok(isLinearizable([put(1, 1), get(undefined, 2, 3), get(1, 4, 5)]))
})

test('the checker rejects a stale read, a value that comes back and two winners of one update', () => {
  const update = (value, began) => ({ kind: 'update', expected: 1, value, began, ended: began + 2 })
  assert.ok(!isLinearizable([put(1, 1, 2), put(2, 3, 4), get(1, 5, 6)]))
  assert.ok(!isLinearizable([put(1, 1), get(1, 2, 3), put(2, 4, 5), get(1, 6, 7)]))
  assert.ok(!isLinearizable([put(1, 1, 2), update(2, 3), update(3, 4)]))
})

test('histories under crashes, cuts, pauses, joins and wrong clocks are linearizable', async () => {
  for (const seed of [1, 2, 3]) {
    const { counts } = await runSeed(seed, ['kv'])
    assert.ok(counts['kv: answered'] > 0)
  }
})

test('the checker rejects a history of replicas that keep no promise', async () => {
  const { metadata } = Storage.prototype
  Storage.prototype.metadata = function (range, which) {
    return which === PROMISED ? 0 : metadata.call(this, range, which)
  }
  try {
    const sweep = async () => {
      for (const seed of range(30)) await runSeed(seed + 1, ['kv'])
    }
    await assert.rejects(sweep, /not linearizable/)
  } finally {
    Storage.prototype.metadata = metadata
  }
})

test.run()
