// What every Store must do. It runs against real etcd, which defines what is right, and against
// the embedded store.

import * as assert from 'uvu/assert'

const bytes = (text) => new TextEncoder().encode(text)
const text = (entry) => entry && new TextDecoder().decode(entry.value)
const put = (key, value, lease) => ({ type: 'put', key, value: bytes(value), lease })
const get = (key) => ({ type: 'get', key })
const remove = (key) => ({ type: 'delete', key })
const is = (key, revision) => ({ key, revision })
const codeOf = (promise) =>
  promise.then(
    () => 'resolved',
    (error) => error.code,
  )

function tools({ stores: [store, other], limit, sleep, now }) {
  const run = (...apply) => store.transact({ when: [], apply }, limit())
  const read = async (key) =>
    (await other.transact({ when: [], apply: [get(key)] }, limit())).found[0]
  const until = async (condition) => {
    const deadline = now() + 15_000
    while (!(await condition())) {
      assert.ok(now() < deadline, `never happened: ${condition}`)
      await sleep(20)
    }
  }
  const record = (prefix, revision) => {
    const seen = []
    const describe = (change) =>
      change.type === 'put' ? `${change.entry.key}=${text(change.entry)}` : `-${change.key}`
    const end = other.watch(prefix, revision, {
      changed: (at, changes) => seen.push([at, changes.map(describe).sort()]),
      lost: () => seen.push('lost'),
    })
    return { seen, end }
  }
  return { store, other, limit, sleep, now, run, read, until, record }
}

/**
 * `withStores(body)` runs `body({ stores: [a, b], limit(ms?), sleep(ms), now() })` with two clients
 * of a store that has none of the keys used here.
 */
export function storeContract(test, withStores) {
  const promise = (title, body) => test(title, () => withStores((given) => body(tools(given))))

  promise('a write is read by another client, with its revisions', async ({ run, read }) => {
    const first = await run(put('c/a', 'one'))
    const second = await run(put('c/a', 'two'))
    assert.ok(first.applied && second.revision > first.revision)
    const entry = await read('c/a')
    assert.equal(
      [entry.key, text(entry), entry.created, entry.modified, entry.lease],
      ['c/a', 'two', first.revision, second.revision, undefined],
    )
    assert.is(await read('c/none'), undefined)
  })

  promise('a key that was deleted is created anew', async ({ run, read }) => {
    await run(put('c/a', 'one'))
    await run(remove('c/a'))
    assert.is(await read('c/a'), undefined)
    const { revision } = await run(put('c/a', ''))
    assert.equal([(await read('c/a')).created, text(await read('c/a'))], [revision, ''])
  })

  promise('only a transaction that changes something makes a revision', async (t) => {
    const { revision } = await t.run(put('c/a', 'one'), put('c/b', 'two'))
    assert.is((await t.read('c/b')).modified, revision)
    assert.is((await t.run(get('c/a'), remove('c/none'))).revision, revision)
    assert.is((await t.run(put('c/a', 'one'))).revision, revision + 1n)
  })

  promise('comparisons choose the branch, and an absent key compares as 0', async (t) => {
    const attempt = (...when) =>
      t.store.transact(
        { when, apply: [put('c/a', 'new')], otherwise: [get('c/none'), get('c/a')] },
        t.limit(),
      )
    const first = await attempt(is('c/a', 0n))
    assert.equal([first.applied, first.found], [true, []])
    const refused = await attempt(is('c/none', 0n), is('c/a', 0n))
    assert.equal([refused.applied, refused.found.map(text)], [false, [undefined, 'new']])
    assert.ok((await attempt(is('c/a', first.revision))).applied)
    assert.not.ok((await attempt(is('c/a', first.revision))).applied)
  })

  promise('the other branch may write, and a get sees the writes before it', async (t) => {
    const otherwise = [get('c/a'), put('c/a', 'one'), get('c/a')]
    const when = [is('c/a', 1n)]
    const { applied, found } = await t.store.transact({ when, apply: [], otherwise }, t.limit())
    assert.equal([applied, found.map(text)], [false, [undefined, 'one']])
  })

  promise('of many that race for a key, one wins', async ({ store, other, limit, read }) => {
    const outcomes = await Promise.all(
      Array.from({ length: 20 }, (_, index) =>
        (index % 2 ? store : other).transact(
          { when: [is('c/a', 0n)], apply: [put('c/a', `${index}`)] },
          limit(),
        ),
      ),
    )
    const winners = outcomes.flatMap(({ applied }, index) => (applied ? [`${index}`] : []))
    assert.equal(winners, [text(await read('c/a'))])
  })

  promise('a transaction beyond the limits is refused whole', async ({ run, read }) => {
    const puts = (count) => Array.from({ length: count }, (_, index) => put(`c/${index}`, 'x'))
    assert.is(await codeOf(run(...puts(129))), 'tooLarge')
    assert.is(await codeOf(run(put('c/0', 'x'.repeat(1.25 * 2 ** 20)))), 'tooLarge')
    assert.is(await codeOf(run(put('c/0', 'x'), put('c/0', 'y'))), 'badArgument')
    assert.is(await codeOf(run(put('c/0', 'x'), remove('c/0'))), 'badArgument')
    assert.is(await read('c/0'), undefined)
    await run(...puts(128))
    await run(put('c/large', 'x'.repeat(1.24 * 2 ** 20)))
    assert.is((await read('c/large')).value.length, Math.floor(1.24 * 2 ** 20))
  })

  promise('a listing has exactly the keys of its prefix', async (t) => {
    const keys = ['c/p/', 'c/p/\0', 'c/p/B', 'c/p/a', 'c/p/é', 'c/p/\uffff', 'c/p/😀']
    const { revision } = await t.run(...['c/p', 'c/p0', ...keys].map((key) => put(key, key)))
    const listing = await t.other.list('c/p/', t.limit())
    const listed = listing.entries.map((entry) => [entry.key, text(entry)]).sort()
    assert.equal([listing.revision, listed], [revision, keys.map((key) => [key, key]).sort()])
    assert.equal((await t.other.list('c/q/', t.limit())).entries, [])
  })

  promise('a listing of many keys is whole', async ({ run, other, limit }) => {
    const batch = (start) => Array.from({ length: 125 }, (_, at) => put(`c/${start + at}`, 'x'))
    await Promise.all(Array.from({ length: 100 }, (_, index) => run(...batch(index * 125))))
    const { entries } = await other.list('c/', limit())
    assert.equal([entries.length, new Set(entries.map(({ key }) => key)).size], [12_500, 12_500])
  })

  promise('a watch gets each later revision of its prefix, whole and in order', async (t) => {
    const start = await t.run(put('c/w/old', 'x'))
    const first = await t.run(put('c/w/a', '1'), put('c/other', '1'), put('c/w/b', '2'))
    const { seen, end } = t.record('c/w/', start.revision)
    await t.run(put('c/other', '2'))
    const second = await t.run(remove('c/w/a'), remove('c/w/none'))
    await t.until(() => seen.length === 2)
    assert.equal(seen, [
      [first.revision, ['c/w/a=1', 'c/w/b=2']],
      [second.revision, ['-c/w/a']],
    ])
    end()
    const later = t.record('c/w/', second.revision)
    await t.run(put('c/w/c', '3'))
    await t.until(() => later.seen.length === 1)
    assert.is(seen.length, 2)
    later.end()
  })

  promise('revoking a lease deletes the keys that it still has, in one revision', async (t) => {
    const { id, ms } = await t.store.grant(5000, t.limit())
    assert.ok(ms >= 5000)
    await t.run(put('c/a', '1', id), put('c/b', '2', id), put('c/kept', '3', id))
    assert.is((await t.read('c/a')).lease, id)
    const { revision } = await t.run(put('c/kept', '4'))
    const { seen, end } = t.record('c/', revision)
    await t.other.revoke(id, t.limit())
    await t.until(() => seen.length > 0)
    assert.equal(seen, [[revision + 1n, ['-c/a', '-c/b']]])
    assert.is(text(await t.read('c/kept')), '4')
    end()
  })

  promise('a lease that is gone takes no keys and no renewal', async (t) => {
    const { id } = await t.store.grant(5000, t.limit())
    await t.store.revoke(id, t.limit())
    await t.store.revoke(id, t.limit())
    assert.is(await t.store.renew(id, t.limit()), undefined)
    assert.is(await codeOf(t.run(put('c/a', '1'), put('c/b', '2', id))), 'notFound')
    assert.is(await t.read('c/a'), undefined)
    const unchosen = { when: [is('c/a', 1n)], apply: [put('c/a', '1', id)] }
    assert.is((await t.store.transact(unchosen, t.limit())).applied, false)
  })

  promise('a lease lasts while it is renewed, and its full time after that', async (t) => {
    let lease = await t.store.grant(2000, t.limit())
    await t.run(put('c/a', '1', lease.id))
    let sentAt
    for (let round = 0; round < 5; round++) {
      await t.sleep(lease.ms / 4)
      sentAt = t.now()
      lease = await t.store.renew(lease.id, t.limit())
    }
    await t.until(async () => (await t.read('c/a')) === undefined)
    const lasted = t.now() - sentAt
    assert.ok(lasted >= lease.ms && lasted < lease.ms + 1500, `it lasted ${lasted} ms`)
  })

  promise('a request whose deadline has passed does not happen', async ({ store, limit, read }) => {
    const transaction = { when: [], apply: [put('c/a', '1')] }
    const aborted = { ...limit(), signal: AbortSignal.abort() }
    assert.is(await codeOf(store.transact(transaction, aborted)), 'noQuorum')
    assert.is(await read('c/a'), undefined)
  })

  promise('a store that is ready knows its cluster', async ({ store, other, limit }) => {
    await Promise.all([store.ready(limit()), other.ready(limit())])
    assert.type(store.status().cluster, 'string')
    assert.is(store.status().cluster, other.status().cluster)
  })
}
