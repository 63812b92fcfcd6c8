import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { atOnce } from '../../../dist/actor/scheduling/slices.js'
import { newest } from '../../../dist/apps/operations/client/listing.js'

test('the newest of many ids are found in steps, in whatever order they come', () => {
  const sorted = Array.from({ length: 10_007 }, (_, index) => `${100_000 + index}`)
  const shuffled = sorted.map((_, index) => sorted[(index * 7919) % sorted.length])
  for (const ids of [sorted, sorted.toReversed(), shuffled]) {
    for (const count of [0, 1, 50, 5000, Number.POSITIVE_INFINITY]) {
      assert.equal(atOnce(newest(ids, count)), sorted.slice(Math.max(0, sorted.length - count)))
    }
    assert.not.ok(newest(ids, 50).next().done)
  }
})

test.run()
