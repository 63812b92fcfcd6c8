import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { Msg } from '../../dist/raft/messages.js'
import {
  append,
  Bench,
  HEARTBEAT_MS,
  jointOf,
  note,
  SingleCore,
  vote,
  votersOf,
} from '../support/raft-bench.js'

const request = (term, fields) => ({
  type: Msg.RequestVote,
  term,
  trial: false,
  last: { index: 0, term: 0 },
  ...fields,
})

test('a vote or a pre-vote goes only to a log with a later last term, or as long in the same', () => {
  const candidates = [
    [{ index: 9, term: 1 }, false],
    [{ index: 2, term: 2 }, false],
    [{ index: 3, term: 2 }, true],
    [{ index: 1, term: 3 }, true],
  ]
  for (const trial of [false, true]) {
    for (const [last, granted] of candidates) {
      const a = new SingleCore({ terms: [1, 2, 2] })
      a.receive('b', request(4, { trial, last }))
      a.sync()
      assert.is(a.sent('vote').length, granted ? 1 : 0, JSON.stringify({ trial, last }))
    }
  }
})

test('a candidate has voted for itself, and votes for no rival in its term', () => {
  const a = new SingleCore()
  a.campaign()
  a.receive('b', request(1))
  a.sync()
  assert.equal([a.core.hardState, a.sent('vote')], [{ term: 1, vote: 'a' }, []])
})

test('a member that knows the leader of a term gives no vote in it', () => {
  const a = new SingleCore()
  a.receive('b', append({ term: 1 }))
  a.receive('c', request(1))
  a.sync()
  assert.equal(a.sent('vote'), [])
})

test('a vote is not sent when a write that began before it completes', () => {
  const a = new SingleCore({ term: 1 })
  const { hardState, log } = a.core
  a.receive('b', request(1))
  a.core.saved(hardState, log.last)
  a.advance(1)
  assert.equal(a.sent('vote'), [])
  a.sync()
  assert.is(a.sent('vote').length, 1)
})

test('a vote that waits for the disk is dropped when its term ends', () => {
  const a = new SingleCore()
  a.receive('b', request(1))
  a.receive('c', append({ term: 2 }))
  a.sync()
  assert.equal(a.sent('vote'), [])
})

test('a candidate leads only once its own term and vote are synced', () => {
  const a = new SingleCore()
  a.campaign()
  for (const id of 'bc') a.receive(id, vote(1))
  assert.is(a.core.leader, undefined)
  a.sync()
  assert.is(a.core.leader, 'a')
})

test('a late pre-vote does not count as a vote', () => {
  const a = new SingleCore()
  a.campaign()
  a.sync()
  a.receive('b', vote(1, true))
  assert.is(a.core.leader, undefined)
})

test('a pre-vote counts only for the term that it was given for', () => {
  const a = new SingleCore({ term: 2 })
  a.advance(1)
  a.receive('b', vote(2, true))
  assert.is(a.core.term, 2)
  a.receive('b', vote(3, true))
  assert.is(a.core.term, 3)
})

test('a candidate that enters a later term drops the votes that it has', () => {
  const a = new SingleCore()
  a.campaign()
  a.receive('b', vote(1))
  a.receive('c', { type: Msg.StaleTerm, term: 2 })
  a.sync()
  assert.is(a.core.leader, undefined)
})

test('a member that hears its leader grants no pre-vote, and one that lost it does', () => {
  const a = new SingleCore()
  a.receive('b', append({ term: 1 }))
  a.receive('c', request(2, { trial: true }))
  assert.equal(a.sent('vote'), [])
  a.advance(4 * HEARTBEAT_MS)
  a.receive('c', request(2, { trial: true }))
  assert.equal([a.sent('vote').length, a.core.term], [1, 1])
})

test('the votes of learners, and repeated votes, make no majority', () => {
  const a = new SingleCore({ configuration: { voters: votersOf('abcd') } })
  a.campaign()
  a.sync()
  for (const id of 'bbe') a.receive(id, vote(1))
  assert.is(a.core.leader, undefined)
  a.receive('c', vote(1))
  assert.is(a.core.leader, 'a')
})

test('an election in a joint configuration needs a majority of the old voters and of the new', () => {
  for (const [voters, leader] of [['bc'], ['de'], ['bd', 'a']]) {
    const a = new SingleCore({ configuration: jointOf('abc', 'ade') })
    a.campaign()
    a.sync()
    for (const id of voters) a.receive(id, vote(1))
    assert.is(a.core.leader, leader)
  }
})

test('a learner does not campaign, even if it reaches every voter', () => {
  const a = new SingleCore({ configuration: { voters: votersOf('bcd') } })
  a.advance(10 * HEARTBEAT_MS)
  a.campaign()
  assert.equal([a.sent(Msg.RequestVote), a.core.term], [[], 0])
})

test('a voter that an uncommitted configuration removes campaigns, since only it may have that entry', () => {
  const bench = new Bench('ab')
  const { a, b } = bench.cores
  bench.lead('a')
  a.propose({ type: 'voters', configuration: jointOf('ab', 'b') })
  bench.runUntil(() => a.log.configuration.outgoing === undefined)
  bench.partition()
  bench.run(10 * HEARTBEAT_MS)
  bench.partition('ab')
  bench.runUntil(() => bench.leaders().length > 0)
  bench.run(10)
  assert.equal(b.log.configuration, { voters: votersOf('b') })
})

test('a leadership transfer goes to the voter that has most of the log, and the leader steps down', () => {
  const a = new SingleCore()
  a.win()
  a.core.propose(note('x'))
  a.acknowledge('b', 1)
  a.acknowledge('cd', 2)
  const successor = a.core.replication.successor(() => true)
  a.core.transferLeadership(successor, a.now)
  assert.equal([a.sent(Msg.TimeoutNow).map(({ to }) => to), a.core.replication], [['c'], undefined])
})

test.run()
