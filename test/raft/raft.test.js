import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { Msg } from '../../dist/raft/messages.js'
import { Bench, HEARTBEAT_MS, note, notesOf, sync, votersOf } from '../support/raft-bench.js'

test('an entry commits once a majority has synced it, and not when it has only got it', () => {
  const bench = new Bench('abc')
  const leader = bench.elect()
  bench.slowDisks = new Set(bench.others(leader))
  leader.propose(note('x'))
  bench.run(1000)
  assert.equal([notesOf(leader), bench.leaders()], [[], [leader]])
  bench.slowDisks = new Set([leader.id])
  bench.run(5)
  assert.equal(Object.values(bench.cores).map(notesOf), [['x'], ['x'], ['x']])
})

test('nobody leads on votes that are not on disk', () => {
  const bench = new Bench('abc')
  bench.slowDisks = new Set('bc')
  bench.run(3000)
  assert.equal(bench.leaders(), [])
  bench.slowDisks.clear()
  bench.run(3000)
  assert.is(bench.leaders().length, 1)
})

test('a member votes once in a term', () => {
  const bench = new Bench('abc')
  const { c } = bench.cores
  for (const candidate of 'ab') {
    c.step(candidate, { type: Msg.RequestVote, term: 1, trial: false, last: c.log.last }, bench.now)
    sync(c)
    c.flush(bench.now)
  }
  assert.equal(
    [bench.wires.get('c a').map(({ type }) => type), bench.wires.get('c b')],
    [['vote'], []],
  )
})

test('entries are sent without waiting for the answers to earlier ones', () => {
  const bench = new Bench('ab')
  const leader = bench.elect()
  for (const lease of 'xyz') {
    leader.propose(note(lease))
    leader.flush(bench.now)
  }
  const sent = bench.wires.get(`${leader.id} ${bench.others(leader)}`)
  assert.equal(
    sent.flatMap(({ entries }) => entries.map(({ lease }) => lease)),
    [...'xyz'],
  )
})

test('a follower that has lost only the leader raises no term, and disturbs nobody', () => {
  const bench = new Bench('abc')
  const leader = bench.elect()
  const { term } = leader
  const [bridge, cutOff] = bench.others(leader)
  bench.partition([leader.id, bridge], [bridge, cutOff])
  bench.run(5000)
  bench.partition('abc')
  assert.equal([bench.elect().id, bench.cores[cutOff].term], [leader.id, term])
})

test('a leader without a majority steps down, and what it alone has is replaced', () => {
  const bench = new Bench('abc')
  const first = bench.elect()
  bench.partition([first.id], bench.others(first))
  first.propose(note('lost'))
  const second = bench.elect()
  assert.is.not(second, first)
  second.propose(note('kept'))
  bench.partition('abc')
  bench.run(100)
  assert.equal(notesOf(first), ['kept'])
})

test('a member that lacks a committed entry is not elected', () => {
  const bench = new Bench('abc')
  const leader = bench.elect()
  const [behind, ahead] = bench.others(leader)
  bench.partition([leader.id, ahead])
  leader.propose(note('x'))
  bench.run(10)
  bench.partition([behind, ahead])
  assert.is(bench.elect().id, ahead)
})

test('a learner gets the log, but counts for no majority and never campaigns', () => {
  const bench = new Bench('abcd', 'ab')
  const leader = bench.elect()
  leader.propose(note('x'))
  bench.run(10)
  bench.partition([leader.id, 'c', 'd'])
  leader.propose(note('y'))
  bench.run(3000)
  assert.equal([notesOf(bench.cores.c), bench.leaders()], [['x'], []])
})

test('a change of voters needs a majority of the old voters too', () => {
  const bench = new Bench('abc', 'ab')
  const leader = bench.elect()
  const other = bench.cores[leader.id === 'a' ? 'b' : 'a']
  bench.partition([leader.id, 'c'])
  const configuration = { voters: votersOf('abc'), outgoing: votersOf('ab') }
  leader.propose({ type: 'voters', configuration })
  leader.propose(note('x'))
  bench.run(3000)
  assert.equal([notesOf(leader), leader.indispensable(), other.indispensable()], [[], false, true])
  bench.partition('abc')
  assert.equal(bench.elect().log.configuration, { voters: votersOf('abc') })
  assert.equal([notesOf(other), other.indispensable()], [['x'], false])
})

test('a leadership transfer takes a few messages, and the successor has the whole log', () => {
  const bench = new Bench('abc')
  const leader = bench.elect()
  leader.propose(note('x'))
  const [, successor] = bench.others(leader)
  leader.transferLeadership(successor, bench.now)
  bench.run(10)
  assert.equal([bench.leaders(), notesOf(leader)], [[bench.cores[successor]], ['x']])
})

test('in any order of messages, syncs, cuts and changes of voters, committed entries agree', () => {
  const ids = 'abcde'
  const id = fc.constantFrom(...ids)
  const some = fc.subarray([...ids], { minLength: 1 })
  const action = fc.oneof(
    { weight: 12, arbitrary: fc.tuple(fc.constant('deliver'), id, id) },
    { weight: 6, arbitrary: fc.tuple(fc.constantFrom('sync', 'propose'), id) },
    { weight: 4, arbitrary: fc.tuple(fc.constant('run'), fc.constantFrom(1, 1, 2, 3, 150)) },
    { weight: 1, arbitrary: fc.tuple(fc.constant('wait'), fc.nat(500)) },
    { weight: 2, arbitrary: fc.tuple(fc.constantFrom('partition', 'change'), some, some) },
  )
  let longest = 0
  const property = fc.property(fc.array(action, { minLength: 150, maxLength: 200 }), (actions) => {
    const bench = new Bench(ids, 'abc')
    const committed = []
    const leaders = []
    for (const [step, [type, one, other]] of actions.entries()) {
      if (type === 'deliver') bench.deliver(`${one} ${other}`)
      if (type === 'sync') sync(bench.cores[one])
      if (type === 'run') bench.run(one)
      if (type === 'wait') bench.now += one
      if (type === 'partition') bench.partition(one, other)
      for (const leader of bench.leaders()) {
        const { configuration, configurationIndex } = leader.log
        const calm = leader.commit >= Math.max(configurationIndex, leader.replication.firstIndex)
        if (type === 'propose') leader.propose(note(step))
        if (type !== 'change' || configuration.outgoing || !calm) continue
        const joint = { voters: votersOf(one), outgoing: configuration.voters }
        leader.propose({ type: 'voters', configuration: joint })
      }
      for (const core of Object.values(bench.cores)) {
        core.flush(bench.now)
        if (core.replication) leaders[core.term] ??= core.id
        if (core.replication) assert.is(core.id, leaders[core.term])
        for (let index = 2; index <= core.commit; index++) {
          committed[index] ??= core.log.at(index)
          assert.is(core.log.at(index), committed[index])
        }
      }
    }
    longest = Math.max(longest, committed.length)
  })
  fc.assert(property, { seed: 1, numRuns: 200 })
  assert.ok(longest > 20)
})

test('a member that has not heard of its promotion votes, though it had a leader', () => {
  const bench = new Bench('ab', 'a')
  const { a } = bench.cores
  bench.elect()
  bench.partition('a', 'b')
  a.propose({ type: 'voters', configuration: { voters: votersOf('ab'), outgoing: votersOf('a') } })
  bench.partition('ab')
  a.flush(bench.now)
  bench.deliver('a b')
  // The leader is paused after its probe, and steps down when it wakes.
  bench.now += 10 * HEARTBEAT_MS
  bench.run(2000)
  assert.is(bench.leaders().length, 1)
})

test.run()
