import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { MemberBench, outcomeOf } from '../../../support/member-bench.js'
import { jointOf, SingleCore, votersOf } from '../../../support/raft-bench.js'
import { traceRaft } from '../../../support/raft-tracer.js'

/** Hands `leader` a read of `from` that no client waits for, and returns the answers so far. */
function ask(bench, leader, from) {
  const core = bench.cores[leader]
  const answers = []
  traceRaft(bench.nodes[leader].member.host, {
    applied() {},
    sent: (_cluster, _from, _to, { type, value }) => type === 'answer' && answers.push(value),
  })
  bench.receive(core, from, { type: 'ask', term: core.term, id: 1, question: { about: 'index' } })
  return answers
}

test('a leader that was deposed unawares answers no read, and the next leader does', async () => {
  const bench = new MemberBench('abc')
  bench.lead('a')
  bench.slowWires = new Set(['b a', 'c a'])
  bench.lead('b')
  bench.write('b', 'k')
  bench.run(10)
  const read = bench.read('a')
  bench.run(10)
  assert.equal([bench.cores.a.leader, await outcomeOf(read)], ['a', 'pending'])
  bench.slowWires.clear()
  bench.run(10)
  assert.equal(await outcomeOf(read), ['k'])
})

test('a new leader answers no read before it has committed an entry of its term', () => {
  const bench = new MemberBench('abc')
  const { a, b } = bench.cores
  bench.lead('a')
  bench.write('a', 'k')
  bench.runUntil(() => bench.applied('a').writes === 1)
  bench.partition('bc')
  bench.campaign('b')
  bench.slowDisks.add('c')
  const answers = ask(bench, 'b', 'c')
  bench.run(10)
  assert.equal([b.commit, answers], [a.commit - 1, []])
  bench.slowDisks.clear()
  bench.run(10)
  assert.equal(answers, [a.commit + 1])
})

test('a follower reads only once it has applied the log up to the read index', async () => {
  const bench = new MemberBench('abc')
  bench.lead('a')
  bench.slowWires.add('a c')
  // Applying each of these values takes a pass of its own.
  for (const key of 'xyz') bench.write('a', key, { value: new Uint8Array(2 ** 19) })
  bench.run(10)
  const read = bench.read('c')
  bench.run(10)
  bench.slowWires.clear()
  bench.run(10)
  assert.equal(await outcomeOf(read), [...'xyz'])
})

test('a read is not answered over a later connection, where its id may mean another read', () => {
  const bench = new MemberBench('abc')
  bench.lead('a')
  const answers = ask(bench, 'a', 'c')
  bench.partition('ab')
  bench.partition('abc')
  bench.run(10)
  assert.equal(answers, [])
})

test('a read index of one cluster is not used in the next', async () => {
  const bench = new MemberBench('abc')
  const { client, copy } = bench.nodes.c
  bench.lead('a')
  const read = bench.read('c')
  bench.runUntil(() => bench.wires.get('a c').some(({ type }) => type === 'answer'))
  while (bench.wires.get('a c').length > 0) bench.deliver('a c')
  client.storeReplaced()
  client.queries.finish(copy)
  assert.is(await outcomeOf(read), 'pending')
})

test('a round that begins at the same clock reading as the last needs its own confirmation', () => {
  const a = new SingleCore()
  a.win()
  const { replication } = a.core
  replication.requestRound()
  a.advance(1)
  a.acknowledge('b', 0, { round: replication.round })
  replication.requestRound()
  a.advance(0)
  assert.ok(replication.confirmed() < replication.round)
})

test('a sole voter needs confirmations as soon as it has appended a second voter', () => {
  const a = new SingleCore({ configuration: { voters: votersOf('a') } })
  a.win()
  assert.is(a.core.replication.confirmed(), Infinity)
  a.core.propose({ type: 'voters', configuration: jointOf('a', 'ab') })
  assert.is(a.core.replication.confirmed(), 0)
})

test.run()
