import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { Bench, jointOf, note, SingleCore, votersOf } from '../support/raft-bench.js'

// The schedule of Figure 8 in the Raft paper.
test('an entry of an earlier term does not commit by count, since it can still be replaced', () => {
  const bench = new Bench('abcde')
  const { a, b, c, e } = bench.cores
  bench.lead('a')
  bench.partition('ab', 'cde')
  // The entry fills an append, so it travels without the entry that follows it.
  const entry = { type: 'batch', from: 'a', sequence: 1, commands: new Uint8Array(2 ** 20) }
  a.propose(entry)
  const index = a.log.lastIndex
  bench.run(5)
  bench.campaign('e')
  bench.partition('abc')
  bench.runUntil(() => a.term === e.term)
  bench.campaign('a')
  bench.runUntil(() => c.log.lastIndex === index)
  bench.slowWires.add('a c')
  bench.run(5)
  assert.equal(
    [b, c].map(({ id }) => a.replication.followers.get(id).synced),
    [index + 1, index],
  )
  assert.is(a.commit, index - 1)

  bench.partition('cde')
  bench.runUntil(() => e.term === a.term)
  bench.lead('e')
  assert.equal([c.log.at(index).leader, c.commit > index], ['e', true])
})

test('a new leader commits what earlier terms left, without waiting for a proposal', () => {
  const a = new SingleCore({ terms: [1, 1] })
  a.win()
  a.sync()
  a.acknowledge('b', 3)
  assert.is(a.core.commit, 3)
})

test('a leader counts itself only for what it has synced', () => {
  const a = new SingleCore()
  a.win()
  a.acknowledge('b', 1)
  assert.is(a.core.commit, 0)
  a.sync()
  assert.is(a.core.commit, 1)
})

test('a member that connects counts for no entry and no round until it answers', () => {
  const a = new SingleCore()
  a.win()
  a.sync()
  a.core.disconnect('b', a.now)
  a.core.connect('b', a.now)
  a.advance(1)
  assert.equal([a.core.commit, a.core.replication.confirmed()], [0, 0])
})

test('the commit index stays when the follower that made the majority is lost', () => {
  const a = new SingleCore()
  a.win()
  for (const text of 'xy') a.core.propose(note(text))
  a.sync()
  a.acknowledge('c', 1)
  a.acknowledge('b', 2)
  a.core.disconnect('b', a.now)
  a.advance(1)
  assert.is(a.core.commit, 2)
})

test("an acknowledgement beyond the end of the leader's log is ignored", () => {
  const a = new SingleCore()
  a.win()
  a.sync()
  a.acknowledge('b', 2)
  assert.is(a.core.commit, 0)
})

test('learners commit nothing and confirm no round', () => {
  const a = new SingleCore()
  a.win()
  a.sync()
  a.acknowledge('de', 1, { round: a.core.replication.round })
  assert.equal([a.core.commit, a.core.replication.confirmed()], [0, 0])
})

test('a commit in a joint configuration needs a majority of the old voters and of the new', () => {
  for (const [voters, commit] of Object.entries({ bc: 0, de: 0, bd: 2 })) {
    const a = new SingleCore()
    a.win()
    a.core.propose({ type: 'voters', configuration: jointOf('abc', 'ade') })
    a.sync()
    a.acknowledge(voters, 2)
    assert.is(a.core.commit, commit)
  }
})

test('a leader that the configuration leaves out does not count itself', () => {
  const a = new SingleCore({ configuration: jointOf('abc', 'bc') })
  a.win()
  a.sync()
  assert.equal(a.core.log.configuration, { voters: votersOf('bc') })
  a.acknowledge('b', 2)
  assert.is(a.core.commit, 0)
  a.acknowledge('c', 2)
  assert.is(a.core.commit, 2)
})

test.run()
