import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { Msg } from '../../dist/raft/messages.js'
import { append, note, SingleCore } from '../support/raft-bench.js'

const rejected = (term, round) => ({ type: 'rejected', term, round, previousIndex: 1, hint: 0 })

test('a leader steps down when any response has a later term', () => {
  const accepted = { type: 'accepted', term: 5, round: 0, matched: 0, synced: 0 }
  for (const response of [{ type: Msg.StaleTerm, term: 5 }, accepted, rejected(5, 0)]) {
    const a = new SingleCore()
    a.win()
    a.receive('b', response)
    assert.equal([a.core.term, a.core.leader, a.core.replication], [5, undefined, undefined])
  }
})

test('an append of an earlier term changes nothing, and its sender is told the term', () => {
  const a = new SingleCore({ terms: [1, 3] })
  a.receive('b', append({ term: 2, previousIndex: 1, previousTerm: 1, terms: [2], commit: 2 }))
  assert.equal([a.terms, a.core.commit, a.core.leader], [[1, 3], 0, undefined])
  assert.equal(a.sent(Msg.StaleTerm), [{ to: 'b', type: Msg.StaleTerm, term: 3 }])
})

test('a response of an earlier term commits nothing and confirms no round', () => {
  const a = new SingleCore({ terms: [1] })
  a.win()
  a.sync()
  const { round } = a.core.replication
  a.acknowledge('b', 2, { term: 1, round })
  a.receive('c', rejected(1, round))
  assert.equal([a.core.commit, a.core.replication.confirmed()], [0, 0])
  a.acknowledge('b', 2, { round })
  assert.equal([a.core.commit, a.core.replication.confirmed()], [2, round])
})

test('a vote request or a leadership transfer of an earlier term is ignored', () => {
  const a = new SingleCore({ term: 3 })
  a.receive('b', { type: Msg.RequestVote, term: 2, trial: false, last: { index: 9, term: 1 } })
  a.receive('b', { type: Msg.TimeoutNow, term: 2 })
  a.sync()
  assert.equal([a.core.hardState, a.sent('vote')], [{ term: 3, vote: null }, []])
})

test('the entries of a rebuild get a term in which no leader has appended', () => {
  const a = new SingleCore({ terms: [1, 2] })
  a.core.forceNewCluster([note('x')], a.now)
  assert.equal(a.terms, [1, 2, 3])
})

test.run()
