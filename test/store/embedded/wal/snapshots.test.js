import { test } from 'uvu'
import * as assert from 'uvu/assert'
import {
  installSnapshot,
  keysOf,
  putEntry,
  replicaOf,
  snapshotMessages,
} from '../../../support/member-bench.js'
import { jointOf, votersOf } from '../../../support/raft-bench.js'

/** One entry for each letter of `keys`. */
const puts = (term, keys, value) => [...keys].map((key) => putEntry(term, key, value))

function summaryOf({ state, applied, raft: { log, commit } }) {
  return { keys: keysOf(state).join(''), applied: applied.index, commit, last: log.lastIndex }
}

test('a snapshot from before the commit index changes nothing', () => {
  const replica = replicaOf(puts(1, 'xyz'))
  replica.raft.log.compact(3)
  installSnapshot(replica, replicaOf(puts(1, 'x')))
  assert.equal(summaryOf(replica), { keys: 'xyz', applied: 3, commit: 3, last: 3 })
})

test('a snapshot whose last entry is in the log commits it, and keeps the entries after it', () => {
  const replica = replicaOf(puts(1, 'xyz'), 0)
  installSnapshot(replica, replicaOf(puts(1, 'xy')))
  replica.apply({ workTime: () => 0 })
  assert.equal(summaryOf(replica), { keys: 'xy', applied: 2, commit: 2, last: 3 })
})

test('a snapshot whose last entry conflicts with the log replaces the whole log', () => {
  const replica = replicaOf(puts(1, 'xyz'), 0)
  replica.raft.step('b', { type: 'outdated', term: 2 }, 0)
  installSnapshot(replica, replicaOf(puts(2, 'vw')))
  replica.apply({ workTime: () => 0 })
  assert.equal(summaryOf(replica), { keys: 'vw', applied: 2, commit: 2, last: 2 })
})

test('a write of the old log that completes after a snapshot does not count for the snapshot', () => {
  const replica = replicaOf(puts(1, 'xy'), 0)
  const { raft } = replica
  const { last } = raft.log
  raft.step('b', { type: 'outdated', term: 2 }, 0)
  installSnapshot(replica, replicaOf(puts(2, 'vw')))
  raft.saved(raft.ballot, last)
  assert.is(raft.log.synced, 0)
})

test('a snapshot from the leader of an earlier term is ignored', () => {
  const replica = replicaOf(puts(2, 'x'), 0)
  for (const message of snapshotMessages(replicaOf(puts(1, 'vw')), 1)) {
    replica.receiveSnapshot(message)
  }
  assert.equal(summaryOf(replica), { keys: '', applied: 0, commit: 0, last: 1 })
})

test('a snapshot that breaks off is not installed, nor mixed with the next', () => {
  const replica = replicaOf(puts(1, 'x'))
  const large = replicaOf(puts(1, 'xyz', new Uint8Array(2 ** 18)))
  for (const message of snapshotMessages(large, 1).slice(0, -1)) replica.receiveSnapshot(message)
  assert.equal(summaryOf(replica), { keys: 'x', applied: 1, commit: 1, last: 1 })
  installSnapshot(replica, replicaOf(puts(1, 'xyzw')))
  assert.equal(summaryOf(replica), { keys: 'xyzw', applied: 4, commit: 4, last: 4 })
})

test('a snapshot has the configuration at its index, not a later one in the log', () => {
  const change = { type: 'voters', term: 1, configuration: jointOf('abc', 'ab') }
  const { head } = replicaOf([...puts(1, 'x'), change], 1).snapshot()
  assert.equal([head.index, head.configuration], [1, { voters: votersOf('abc') }])
})

test('compaction drops no entry that is not applied yet', () => {
  const replica = replicaOf(Array(20).fill(putEntry(1, 'x', new Uint8Array(2 ** 20))), 1)
  const { log } = replica.raft
  log.written = log.lastIndex
  replica.compact()
  assert.ok(log.base.index <= 1)
})

test.run()
