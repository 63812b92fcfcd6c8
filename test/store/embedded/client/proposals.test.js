import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { MemberBench, outcomeOf } from '../../../support/member-bench.js'

/** 'a' leads, and the write of 'k' by 'c' is held up on its way there. */
function withWriteInFlight(options) {
  const bench = new MemberBench('abc')
  bench.lead('a')
  bench.slowWires.add('c a')
  const write = bench.write('c', 'k', options)
  bench.run(1)
  return { bench, write }
}

/** Keeps 'c' away while the leader commits a write and compacts its log. */
function compactWithoutC(bench) {
  bench.partition('ab')
  bench.write('a', 'other')
  bench.run(10)
  bench.cores.a.log.compact(bench.cores.a.commit)
}

test('a write that reaches its leader a term late is applied once', async () => {
  const { bench, write } = withWriteInFlight()
  bench.lead('a')
  bench.slowWires.clear()
  bench.run(10)
  assert.equal(bench.applied('a'), { keys: ['k'], writes: 1 })
  assert.ok((await outcomeOf(write)).applied)
})

test('a leader that has stepped down appends no write of its term', () => {
  const { bench } = withWriteInFlight()
  const { a } = bench.cores
  const { lastIndex } = a.log
  a.transferLeadership(undefined, bench.now)
  bench.slowWires.clear()
  bench.run(1)
  assert.is(a.log.lastIndex, lastIndex)
})

test("another node's batch neither answers a write nor has it sent again", async () => {
  const { bench, write } = withWriteInFlight()
  bench.write('b', 'other')
  bench.run(10)
  assert.is(await outcomeOf(write), 'pending')
  bench.slowWires.clear()
  bench.run(10)
  assert.equal(bench.applied('a'), { keys: ['other', 'k'], writes: 2 })
})

test('a write that was lost with its connection is applied before later ones', () => {
  const { bench } = withWriteInFlight()
  bench.partition('ab')
  bench.partition('abc')
  bench.slowWires.clear()
  bench.write('c', 'later')
  bench.run(20)
  assert.equal(bench.applied('a'), { keys: ['k', 'later'], writes: 2 })
})

test('a lost write whose caller has given up is not sent again', async () => {
  const caller = new AbortController()
  const { bench, write } = withWriteInFlight({ signal: caller.signal })
  caller.abort()
  bench.lead('b')
  bench.run(10)
  assert.equal([await outcomeOf(write), bench.applied('b').keys], ['unknownOutcome', []])
})

test("a write that a snapshot may contain gives 'unknownOutcome', and is not sent again", async () => {
  const { bench, write } = withWriteInFlight()
  bench.slowWires = new Set(['a c'])
  bench.run(10)
  compactWithoutC(bench)
  bench.slowWires.clear()
  bench.partition('abc')
  bench.run(20)
  assert.equal(bench.applied('c'), { keys: ['k', 'other'], writes: 2 })
  assert.is(await outcomeOf(write), 'unknownOutcome')
})

test('a node that is a term behind catches up before it sends a write, and so learns the outcome', async () => {
  const bench = new MemberBench('abc')
  bench.partition('ab')
  bench.lead('a')
  compactWithoutC(bench)
  const write = bench.write('c', 'k')
  bench.partition('abc')
  bench.run(20)
  assert.ok((await outcomeOf(write)).applied)
})

test.run()
