// Each test gives a WatchCache, through a scripted store, the order of answers and changes in which one
// safety rule of watch-cache.ts or cas-batcher.ts decides.

import assert from 'node:assert/strict'
import { RookeryError } from 'rookery'
import { test } from 'uvu'
import { WatchCache } from '../../dist/locks/watch-cache.js'
import { limitOn, overSeeds } from '../support/embedded-store.js'
import { lostAnswer, noQuorum } from '../support/held-writes.js'
import { until } from '../support/until.js'

const value = new Uint8Array()
const entry = (modified, key = 'k') => ({ key, value, created: modified, modified })
const put = (modified, key) => ({ type: 'put', entry: entry(modified, key) })
const found = (revision, ...found) => ({ applied: false, revision, found })
/** More changes than a watch cache applies within one tick. */
const many = (revision) => Array.from({ length: 600 }, (_, key) => put(revision, `other ${key}`))

/** The cache starts at revision 5, with the key 'k' as written then. */
const rule = (title, body) =>
  test(
    title,
    overSeeds(1, async (sim) => {
      const node = await sim.startNode({ listen: undefined })
      const requests = []
      const t = { sim, requests, limit: limitOn(node), history: [] }
      let listing = { revision: 5n, entries: [entry(5n)] }
      const store = {
        memoryBytes: () => undefined,
        list: async () => listing,
        transact: (transaction) =>
          new Promise((resolve, reject) => requests.push({ transaction, resolve, reject })),
        watch(_prefix, _from, watcher) {
          t.watcher = watcher
          return () => {}
        },
        observe(observer) {
          t.observer = observer
          return () => {}
        },
      }
      t.nextRequest = () => until(sim, () => requests.shift(), { within: 1000, every: 1 })
      /** The store's next listing. Without one, it answers no listing. */
      t.willList = (next = new Promise(() => {})) => {
        listing = next
      }
      t.replaceStore = (next) => {
        t.willList(next)
        t.observer.replaced()
        return sim.advance(10)
      }
      t.fetch = async (outcome) => {
        const fetched = t.cache.fetch('k', t.limit)
        requests.shift().resolve(outcome)
        await fetched
      }
      t.cache = new WatchCache(node.runtime, store, '', (key, now) => {
        if (key === 'k') t.history.push(now?.modified)
        t.onChange?.(key)
      })
      await t.cache.untilListed(t.limit)
      await body(t)
    }),
  )

rule('an answer that is older than the watch is ignored', async (t) => {
  t.watcher.changed(7n, [put(7n)])
  await t.fetch(found(6n, entry(6n)))
  assert.deepEqual(t.history, [5n, 7n])
})

rule('an answer that is older than another answer is ignored', async (t) => {
  await t.fetch(found(7n, entry(7n)))
  await t.fetch(found(6n, entry(6n)))
  assert.deepEqual(t.history, [5n, 7n])
})

rule('a change that is older than an answer is ignored', async (t) => {
  await t.fetch(found(7n, entry(7n)))
  for (const revision of [6n, 7n, 8n]) t.watcher.changed(revision, [put(revision)])
  assert.deepEqual(t.history, [5n, 7n, 8n])
})

rule('a change that is older than an answer of "absent" is ignored', async (t) => {
  t.watcher.changed(6n, [{ type: 'delete', key: 'k' }])
  await t.fetch(found(8n, undefined))
  t.watcher.changed(7n, [put(7n)])
  t.watcher.changed(8n, [{ type: 'delete', key: 'k' }])
  t.watcher.changed(9n, [put(9n)])
  assert.deepEqual(t.history, [5n, undefined, 9n])
})

rule('after a replacement, an old answer of "absent" hides no entry', async (t) => {
  t.watcher.changed(6n, [{ type: 'delete', key: 'k' }])
  await t.fetch(found(70n, undefined))
  await t.replaceStore({ revision: 3n, entries: [entry(3n)] })
  assert.deepEqual(t.history, [5n, undefined, 3n])
})

rule('a change that waits for its slice overwrites no later change', async (t) => {
  t.watcher.changed(6n, [...many(6n), put(6n)])
  t.watcher.changed(7n, [put(7n)])
  await t.sim.advance(10)
  assert.equal(t.history.at(-1), 7n)
})

rule('a change that waits for its slice overwrites no later answer', async (t) => {
  t.watcher.changed(6n, [...many(6n), put(6n)])
  await t.fetch(found(7n, entry(7n)))
  await t.sim.advance(10)
  assert.equal(t.history.at(-1), 7n)
})

rule('a new listing removes the keys that it lacks', async (t) => {
  t.willList({ revision: 9n, entries: [] })
  t.watcher.lost()
  await t.sim.advance(10)
  assert.deepEqual(t.history, [5n, undefined])
})

rule(
  "after a replacement, an entry with the old store's revision still counts as a change",
  async (t) => {
    await t.replaceStore({ revision: 5n, entries: [entry(5n)] })
    assert.deepEqual(t.history, [5n, 5n])
  },
)

rule("after a replacement, the old store's answers hide no change of the new one", async (t) => {
  await t.fetch(found(70n, entry(70n)))
  await t.replaceStore({ revision: 3n, entries: [entry(3n)] })
  assert.deepEqual(t.history, [5n, 70n, 3n])
})

rule("after a replacement, the old store's waiting changes are dropped", async (t) => {
  t.watcher.changed(6n, [...many(6n), put(6n)])
  await t.replaceStore()
  assert.deepEqual(t.history, [5n])
})

rule(
  'a replacement in the middle of a large revision hides no answer of the new store',
  async (t) => {
    t.onChange = (key) => key === 'other 0' && t.replaceStore()
    t.watcher.changed(70n, [put(70n), ...many(70n)])
    await t.sim.advance(10)
    await t.fetch(found(3n, entry(3n)))
    assert.deepEqual(t.history, [5n, 70n, 3n])
  },
)

rule("after a replacement, the old store's revision is compared with nothing", async (t) => {
  await t.replaceStore()
  const result = t.cache.compareAndSwap('k', entry(5n), undefined, t.limit)
  const { transaction, resolve } = await t.nextRequest()
  assert.deepEqual(transaction.apply, [{ type: 'get', key: 'k' }])
  resolve(found(5n, entry(5n)))
  assert.equal(await result, 'refused')
})

rule('a fetch that the old store answers after a replacement asks the new one', async (t) => {
  const fetched = t.cache.fetch('k', t.limit)
  await t.replaceStore()
  t.requests.shift().resolve(found(70n, entry(70n)))
  const again = await t.nextRequest()
  again.resolve(found(3n, entry(3n)))
  await fetched
  assert.deepEqual(t.history, [5n, 3n])
})

rule(
  'a swap that the old store answers after a replacement does not count as applied',
  async (t) => {
    const result = t.cache.compareAndSwap('k', entry(5n), { value }, t.limit)
    const { resolve } = await t.nextRequest()
    await t.replaceStore()
    resolve({ applied: true, revision: 6n, found: [] })
    assert.deepEqual([await result, t.history], ['unknown', [5n]])
  },
)

rule('a swap for the old store is not sent to the new one', async (t) => {
  void t.cache.compareAndSwap('k', entry(5n), { value }, t.limit)
  const { reject } = await t.nextRequest()
  await t.replaceStore()
  reject(noQuorum())
  await t.sim.advance(1000)
  assert.deepEqual(t.requests, [])
})

rule('a swap that finds a change after its answer was lost gives an unknown result', async (t) => {
  const result = t.cache.compareAndSwap('k', entry(5n), { value }, t.limit)
  const first = await t.nextRequest()
  first.reject(lostAnswer())
  const second = await t.nextRequest()
  second.resolve(found(6n, entry(6n)))
  assert.equal(await result, 'unknown')
})

rule("a swap whose answer was lost never ends with 'noQuorum'", async (t) => {
  const result = t.cache.compareAndSwap('k', entry(5n), { value }, t.limit)
  const first = await t.nextRequest()
  first.reject(lostAnswer())
  const second = await t.nextRequest()
  await t.sim.advance(5000)
  second.reject(noQuorum())
  await assert.rejects(result, { code: 'unknownOutcome' })
})

rule("a swap is not refused for another's comparison", async (t) => {
  const results = ['k', 'free'].map((key) =>
    t.cache.compareAndSwap(key, undefined, { value }, t.limit),
  )
  const both = await t.nextRequest()
  both.resolve(found(5n, entry(5n), undefined))
  const alone = await t.nextRequest()
  alone.resolve({ applied: true, revision: 6n, found: [] })
  assert.deepEqual(await Promise.all(results), ['refused', 'applied'])
})

rule("a swap does not fail for another's lease", async (t) => {
  const [ended, living] = [1n, 2n].map((lease) =>
    t.cache
      .compareAndSwap(`under ${lease}`, undefined, { value, lease }, t.limit)
      .catch(({ code }) => code),
  )
  await until(t.sim, () => t.requests.length > 0)
  for (const { transaction, resolve, reject } of t.requests) {
    if (transaction.apply.some(({ lease }) => lease === 1n))
      reject(new RookeryError('notFound', ''))
    else resolve({ applied: true, revision: 6n, found: [] })
  }
  assert.deepEqual([await ended, await living], ['notFound', 'applied'])
})

test.run()
