import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { listWatch } from '../../dist/locks/list-watch.js'
import { WatchCache } from '../../dist/locks/watch-cache.js'
import { limitOn, overSeeds, put, storeOf } from '../support/embedded-store.js'
import { recordingLogger } from '../support/on-node.js'
import { untilEqual } from '../support/until.js'

const KEYS = Array.from({ length: 3000 }, (_, index) => `k/${index}`)

test(
  'a large listing and a large revision are applied over many ticks, and an answer goes ahead of them',
  overSeeds(1, async (sim) => {
    const node = await sim.startNode({ listen: undefined })
    const store = storeOf(node)
    const { id: lease } = await store.grant(60_000, limitOn(node))
    await Promise.all(KEYS.map((key) => put(node, key, 'v', { lease })))
    const ticks = []
    let tick
    const cache = new WatchCache(node.runtime, store, 'k/', () => {
      if (tick === undefined) {
        tick = ticks.push(0) - 1
        queueMicrotask(() => {
          tick = undefined
        })
      }
      ticks[tick]++
    })
    const held = () => KEYS.filter((key) => cache.get(key)).length
    await cache.untilListed(limitOn(node))
    assert.is(held(), KEYS.length)

    await store.revoke(lease, limitOn(node))
    await cache.fetch(KEYS.at(-1), limitOn(node))
    assert.ok(held() > 0 && cache.get(KEYS.at(-1)) === undefined)
    await put(node, KEYS.at(-2), 'again')
    await untilEqual(sim, held, 1)
    assert.ok(Math.max(...ticks) <= 1000)
  }),
)

test(
  'no answer and no listing takes a key back in its history while a listing is applied',
  overSeeds(1, async (sim) => {
    const node = await sim.startNode({ listen: undefined })
    const entryOf = (key, modified) => ({ key, value: Buffer.of(), created: 1n, modified })
    const [first, last] = [KEYS[0], KEYS.at(-1)]
    const answers = {
      [first]: { revision: 4n, found: [entryOf(first, 4n)] },
      [last]: { revision: 6n, found: [undefined] },
    }
    const store = {
      list: async () => ({ revision: 5n, entries: KEYS.map((key) => entryOf(key, 5n)) }),
      transact: async ({ apply: [{ key }] }) => answers[key],
      watch: () => () => {},
      observe: () => () => {},
      memoryBytes() {},
    }
    const cache = new WatchCache(node.runtime, store, 'k/', (key) => {
      if (key === KEYS[1]) for (const asked of [first, last]) cache.fetch(asked, limitOn(node))
    })
    await cache.untilListed(limitOn(node))
    assert.equal([cache.get(first).modified, cache.get(last)], [5n, undefined])
  }),
)

test(
  'a watcher that throws is logged, and gets a new listing',
  overSeeds(1, async (sim) => {
    const lines = []
    const node = await sim.startNode({ listen: undefined, logger: recordingLogger(lines) })
    const listings = []
    const fail = () => assert.unreachable('a broken invariant')
    listWatch(node.runtime, storeOf(node), 'k', {
      listed({ entries }) {
        if (listings.push(entries.length) === 1) fail()
      },
      changed: fail,
      reset() {},
    })
    await untilEqual(sim, () => listings, [0, 0])
    await put(node, 'k', 'v')
    await untilEqual(sim, () => listings, [0, 0, 1])
    assert.is(lines.filter(({ level }) => level === 'error').length, 2)
  }),
)

test.run()
