import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { Msg } from '../../../../dist/raft/messages.js'
import {
  applyCommitted,
  copyOf,
  installSnapshot,
  keysOf,
  putEntry,
  snapshotMessages,
} from '../../../support/member-bench.js'
import { jointOf, votersOf } from '../../../support/raft-bench.js'

/** One entry for each letter of `keys`. */
const puts = (term, keys, value) => [...keys].map((key) => putEntry(term, key, value))

function summaryOf({ state, applied, raft: { log, commit } }) {
  return { keys: keysOf(state).join(''), applied: applied.index, commit, last: log.lastIndex }
}

test('a snapshot from before the commit index changes nothing', () => {
  const copy = copyOf(puts(1, 'xyz'))
  copy.raft.log.compact(3)
  installSnapshot(copy, copyOf(puts(1, 'x')))
  assert.equal(summaryOf(copy), { keys: 'xyz', applied: 3, commit: 3, last: 3 })
})

test('a snapshot whose last entry is in the log commits it, and keeps the entries after it', () => {
  const copy = copyOf(puts(1, 'xyz'), 0)
  installSnapshot(copy, copyOf(puts(1, 'xy')))
  applyCommitted(copy)
  assert.equal(summaryOf(copy), { keys: 'xy', applied: 2, commit: 2, last: 3 })
})

test('a snapshot whose last entry conflicts with the log replaces the whole log', () => {
  const copy = copyOf(puts(1, 'xyz'), 0)
  copy.raft.step('b', { type: Msg.StaleTerm, term: 2 }, 0)
  installSnapshot(copy, copyOf(puts(2, 'vw')))
  applyCommitted(copy)
  assert.equal(summaryOf(copy), { keys: 'vw', applied: 2, commit: 2, last: 2 })
})

test('a write of the old log that completes after a snapshot does not count for the snapshot', () => {
  const copy = copyOf(puts(1, 'xy'), 0)
  const { raft } = copy
  const { last } = raft.log
  raft.step('b', { type: Msg.StaleTerm, term: 2 }, 0)
  installSnapshot(copy, copyOf(puts(2, 'vw')))
  raft.saved(raft.hardState, last)
  assert.is(raft.log.synced, 0)
})

test('a snapshot from the leader of an earlier term is ignored', () => {
  const copy = copyOf(puts(2, 'x'), 0)
  for (const message of snapshotMessages(copyOf(puts(1, 'vw')), 1)) {
    copy.receiveSnapshot(message)
  }
  assert.equal(summaryOf(copy), { keys: '', applied: 0, commit: 0, last: 1 })
})

test('a snapshot that breaks off is not installed, nor mixed with the next', () => {
  const copy = copyOf(puts(1, 'x'))
  const large = copyOf(puts(1, 'xyz', new Uint8Array(2 ** 18)))
  for (const message of snapshotMessages(large, 1).slice(0, -1)) copy.receiveSnapshot(message)
  assert.equal(summaryOf(copy), { keys: 'x', applied: 1, commit: 1, last: 1 })
  installSnapshot(copy, copyOf(puts(1, 'xyzw')))
  assert.equal(summaryOf(copy), { keys: 'xyzw', applied: 4, commit: 4, last: 4 })
})

test('a snapshot has the configuration at its index, not a later one in the log', () => {
  const change = { type: 'voters', term: 1, configuration: jointOf('abc', 'ab') }
  const { head } = copyOf([...puts(1, 'x'), change], 1).snapshot()
  assert.equal([head.index, head.configuration], [1, { voters: votersOf('abc') }])
})

test('compaction drops no entry that is not applied yet', () => {
  const copy = copyOf(Array(20).fill(putEntry(1, 'x', new Uint8Array(2 ** 20))), 1)
  const { log } = copy.raft
  log.written = log.lastIndex
  copy.compact()
  assert.ok(log.base.index <= 1)
})

test.run()
