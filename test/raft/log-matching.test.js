import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { append, jointOf, SingleCore, votersOf } from '../support/raft-bench.js'

const lastSynced = (a) => a.sent('accepted').at(-1).synced

test('an append is rejected unless the log has its previous entry, in the same term', () => {
  for (const previousIndex of [2, 3]) {
    const a = new SingleCore({ terms: [1, 1] })
    a.receive('b', append({ term: 3, previousIndex, previousTerm: 2, terms: [3], commit: 3 }))
    assert.equal([a.terms, a.core.commit, a.sent('rejected').length], [[1, 1], 0, 1])
  }
})

test('an append of entries that the log has keeps the entries after them', () => {
  const a = new SingleCore({ terms: [1, 1, 1] })
  a.receive('b', append({ term: 1, terms: [1, 1] }))
  assert.equal(a.terms, [1, 1, 1])
})

test('an entry that conflicts is dropped with all that follow it', () => {
  const a = new SingleCore({ terms: [1, 1, 1] })
  a.receive('b', append({ term: 2, terms: [1, 2] }))
  assert.equal(a.terms, [1, 2])
})

test('an append that starts in the compacted part of the log adds only what is new', () => {
  const a = new SingleCore({ terms: [1, 2, 2], commit: 3 })
  a.core.log.compact(3)
  assert.equal(a.core.log.last, { index: 3, term: 2 })
  a.receive('b', append({ term: 3, previousIndex: 1, previousTerm: 1, terms: [2, 2, 3] }))
  assert.equal([a.terms, a.core.log.lastIndex], [[3], 4])
})

test('a follower commits and acknowledges only the entries that it knows to match the leader', () => {
  const a = new SingleCore({ terms: [1, 1, 1] })
  a.receive('b', append({ term: 2, previousIndex: 1, previousTerm: 1, commit: 3 }))
  assert.equal([a.core.commit, lastSynced(a)], [1, 1])
})

test('what matched one leader does not count as matching the next', () => {
  const a = new SingleCore()
  a.receive('b', append({ term: 1, terms: [1, 1, 1] }))
  a.sync()
  a.receive('c', append({ term: 2, previousIndex: 1, previousTerm: 1, commit: 3 }))
  assert.equal([a.core.commit, lastSynced(a)], [1, 1])
})

test('a follower keeps its commit index when a new leader knows a lower one', () => {
  const a = new SingleCore({ terms: [1, 1], commit: 2 })
  a.receive('b', append({ term: 2, previousIndex: 2, previousTerm: 1, commit: 1 }))
  assert.is(a.core.commit, 2)
})

test('entries that replace synced ones are written, and acknowledged only after their own sync', () => {
  const a = new SingleCore({ terms: [1, 1, 1] })
  a.receive('b', append({ term: 2, terms: [1, 2, 2] }))
  assert.equal([a.core.log.written, lastSynced(a)], [1, 1])
  a.sync()
  assert.is(lastSynced(a), 3)
})

test('a write that completes after its entries were replaced does not count for the new ones', () => {
  const a = new SingleCore()
  a.receive('b', append({ term: 1, terms: [1, 1] }))
  const { hardState, log } = a.core
  const { last } = log
  a.receive('c', append({ term: 2, terms: [2, 2] }))
  log.written = log.lastIndex
  a.core.saved(hardState, last)
  a.advance(1)
  assert.is(lastSynced(a), 0)
})

test('a configuration is in force once it is in the log, and no longer once it is replaced', () => {
  const a = new SingleCore()
  const configuration = jointOf('abc', 'ade')
  a.receive('b', append({ term: 1, entries: [{ type: 'voters', term: 1, configuration }] }))
  assert.equal(a.core.log.configuration, configuration)
  a.receive('c', append({ term: 2, terms: [2] }))
  assert.equal(a.core.log.configuration, { voters: votersOf('abc') })
})

test('compaction keeps the configuration that an uncommitted one may give way to', () => {
  const a = new SingleCore({ terms: [1], commit: 1 })
  a.core.propose({ type: 'voters', configuration: jointOf('abc', 'ade') })
  a.core.log.compact(1)
  a.receive('c', append({ term: 2, previousIndex: 1, previousTerm: 1, terms: [2] }))
  assert.equal(a.core.log.configuration, { voters: votersOf('abc') })
})

test.run()
