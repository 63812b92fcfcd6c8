import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { MemberBench } from '../support/member-bench.js'
import { jointOf, SingleCore, votersOf } from '../support/raft-bench.js'

const idsOf = (voters) => voters.map(({ id }) => id).join('')

/** The configurations that a core has appended. 'abc>abcd' is a joint one. */
const changesOf = ({ log }) =>
  log
    .configurationsFrom(1)
    .slice(1)
    .map(({ voters, outgoing }) => (outgoing ? `${idsOf(outgoing)}>` : '') + idsOf(voters))

/** 'a' leads the voters 'abc'. The learners 'd' and 'e' are not connected yet. */
function withLearners() {
  const bench = new MemberBench('abcde', 'abc')
  bench.partition('abc')
  bench.lead('a')
  return bench
}

function giveUpVote(bench, id) {
  const { peerTable } = bench.nodes[id]
  peerTable.own.status.leaving = 'vote'
  peerTable.version++
}

test('each configuration is appended only once the one before it has committed', () => {
  const bench = withLearners()
  const { a } = bench.cores
  const changes = ['abc>abcd', 'abcd', 'abcd>abcde', 'abcde']
  bench.partition('abcd')
  for (let count = 1; count <= changes.length; count++) {
    bench.slowDisks.clear()
    bench.runUntil(() => changesOf(a).length >= count)
    bench.slowDisks = new Set('bcd')
    bench.partition('abcde')
    bench.run(10)
    assert.equal(changesOf(a), changes.slice(0, count))
  }
})

test('a new leader changes no voters before it has committed an entry of its term', () => {
  const bench = withLearners()
  bench.campaign('b')
  bench.slowDisks = new Set('ac')
  bench.partition('abcd')
  bench.run(20)
  assert.equal(changesOf(bench.cores.b), [])
  bench.slowDisks.clear()
  bench.run(20)
  assert.equal(changesOf(bench.cores.b), ['abc>abcd', 'abcd'])
})

test('a learner gets no vote before it has synced the log', () => {
  const bench = withLearners()
  bench.slowDisks.add('d')
  bench.partition('abcde')
  bench.run(20)
  assert.equal(changesOf(bench.cores.a), ['abc>abce', 'abce'])
})

test('a leader that reaches no majority of the old voters begins no change', () => {
  const bench = withLearners()
  bench.partition('ade')
  for (const id of 'bc') bench.nodes.a.member.leadership.voters.forget(id)
  bench.run(20)
  assert.equal(changesOf(bench.cores.a), [])
})

test('a founder that too few seeds have joined neither opens the cluster nor takes writes', () => {
  const bench = new MemberBench('a')
  const { a } = bench.cores
  a.log.configuration.founders = 2
  bench.lead('a')
  bench.write('a', 'k')
  bench.run(20)
  assert.equal([changesOf(a), bench.applied('a').keys], [[], []])
})

test('the last voter keeps its vote', () => {
  const bench = new MemberBench('a')
  bench.lead('a')
  giveUpVote(bench, 'a')
  bench.run(20)
  assert.equal(changesOf(bench.cores.a), [])
})

test('a leader that removes itself leads until that has committed, and then hands over', () => {
  const bench = withLearners()
  const { a } = bench.cores
  giveUpVote(bench, 'a')
  bench.runUntil(() => changesOf(a).includes('bc'))
  bench.slowDisks.add('c')
  bench.run(20)
  assert.is(a.leader, 'a')
  bench.slowDisks.clear()
  bench.run(20)
  assert.match(a.leader, /^[bc]$/)
})

test('a member is indispensable only as one of two voters in every configuration that may hold', () => {
  const learner = new SingleCore({ configuration: { voters: votersOf('bc') } })
  assert.not.ok(learner.core.indispensable())
  const { core } = new SingleCore()
  core.propose({ type: 'voters', configuration: jointOf('abc', 'ab') })
  assert.not.ok(core.indispensable())
  core.commit = core.log.lastIndex
  assert.ok(core.indispensable())
})

test.run()
