// The safety rules of a coordinator, each under a schedule that goes wrong without it.

import assert from 'node:assert/strict'
import { test } from 'uvu'
import { epochOf } from '../../../../dist/apps/kv/storage/record.js'
import { HOUR, place, RANGE, record, withMembers } from '../../../support/apps/kv-members.js'

const ALL = { level: 'ALL' }
const BRIEFLY = { ms: 500 }
const OTHER_KEY = { key: 'other key', level: 'ALL' }

const epochOn = ({ storage }) => epochOf(storage.record(RANGE, 'key'))
const anHourAhead = ({ node }) => (node.now() + HOUR) * 1000

test(
  'nothing is written under an epoch that no majority has promised',
  withMembers(async ({ network, a, b, c }) => {
    network.lose({ what: 'prepare' })
    assert.equal(await a.put(1, BRIEFLY), 'noQuorum')
    for (const member of [a, b, c]) assert.equal(member.stored(), undefined)
  }),
)

test(
  'a coordinator whose own copy is behind reads the highest record of a majority',
  withMembers(async ({ a, b, c }) => {
    await a.plant(record(1, 20, 'old'))
    for (const member of [b, c]) await member.plant(record(2, 10, 'new'))
    await a.get(OTHER_KEY)
    assert.equal(await a.get(), 'new')
  }),
)

test(
  'a write that only an unheard replica has does not turn up after a read has missed it',
  withMembers(async ({ network, a, b, c }) => {
    for (const member of [a, b]) await member.plant(record(1, 1, 'read'))
    await c.plant(record(1, 2, 'unanswered'))
    const cut = network.lose({ to: c })
    assert.equal(await a.get(), 'read')
    cut.end()
    network.lose({ to: a })
    assert.equal(await c.get(), 'read')
  }),
)

test(
  'a coordinator that was replaced without knowing does not read from its own copy',
  withMembers(async ({ network, a, b }) => {
    await a.put(1, ALL)
    network.lose({ to: a })
    await b.put(2)
    assert.equal(await a.get(), 2)
  }),
)

test(
  'a write that reached only the coordinator is not read until a majority has it',
  withMembers(async ({ network, a, b }) => {
    await a.put(1, ALL)
    const loss = network.lose({ what: 'accept' })
    assert.equal(await a.put(2, BRIEFLY), 'unknownOutcome')
    loss.end()
    const read = await a.get()
    network.lose({ to: a })
    assert.equal(await b.get(), read)
  }),
)

test(
  'a coordinator waits for its own disk, and does not read from it once it has missed a write',
  withMembers(async ({ a, staysPending }) => {
    await a.put(1, ALL)
    a.disk.stall()
    const put = a.put(2)
    await staysPending(put)
    a.disk.failures = 1
    a.disk.resume()
    assert.equal(await put, 'ok')
    assert.equal(await a.get(), 2)
  }),
)

test(
  'a coordinator whose disk missed the prepare keeps its epoch, and never reads from its own copy',
  withMembers(async ({ a }) => {
    a.disk.failures = 1
    await a.put(1)
    a.disk.failures = 1
    await a.put(2)
    assert.deepEqual([a.stored(), await a.get(), a.activity.counters.epochs], [1, 2, 1])
  }),
)

test(
  'of two inserts that wait for one read, only one succeeds',
  withMembers(async ({ network, a, c }) => {
    network.lose({ to: c })
    const answers = await Promise.all([a.request('insert', 1), a.request('insert', 2)])
    assert.deepEqual([answers, await a.get()], [['ok', 'taken'], 1])
  }),
)

test(
  'a write is not answered early because it travels with a confirmation',
  withMembers(async ({ a, b, c, staysPending }) => {
    await a.put(1, OTHER_KEY)
    for (const { disk } of [b, c]) disk.stall()
    a.get(OTHER_KEY)
    await staysPending(a.put(2))
  }),
)

test(
  'an insert whose votes are lost again and again finds its own write, and succeeds',
  withMembers(async ({ network, a }) => {
    const loss = network.loseReply({ what: 'accept' })
    const insert = a.request('insert', 1)
    await loss.hit(6)
    loss.end()
    assert.equal(await insert, 'ok')
  }),
)

test(
  'a write that another coordinator has read and overwritten is not made a second time',
  withMembers(async ({ network, a, b }) => {
    const loss = network.loseReply({ from: a, what: 'accept' })
    const put = a.put(1)
    await loss.hit()
    const delay = network.delay({ from: a })
    network.lose({ to: a })
    assert.equal(await b.request('update', 2, { expected: 1 }), 'ok')
    loss.end()
    delay.end()
    assert.deepEqual([await put, await a.get()], ['unknownOutcome', 2])
  }),
)

for (const [how, outcome] of [
  ['the votes are lost', undefined],
  ['a relay loses the votes', () => undefined],
]) {
  test(
    `a write that the own disk refuses may still have happened if ${how}`,
    withMembers(async ({ network, a, b }) => {
      await a.put(1, ALL)
      a.disk.failures = Number.POSITIVE_INFINITY
      network.loseReply({ what: 'accept' }, outcome)
      assert.deepEqual([await a.put(2), b.stored()], ['unknownOutcome', 2])
    }),
  )
}

test(
  'a write that only the own disk has may still happen, though no other replica was asked',
  withMembers(async ({ a, b, c }) => {
    await a.put(1, ALL)
    for (const { member } of [b, c]) a.view.statuses.delete(member)
    assert.deepEqual([await a.put(2, BRIEFLY), a.stored()], ['unknownOutcome', 2])
  }),
)

test(
  'a write that every disk refuses the second time may have happened the first time',
  withMembers(async ({ sim, network, a, b, c }) => {
    await a.put(1, ALL)
    const loss = network.loseReply({ what: 'accept' })
    const reads = network.delayReply({ what: 'read' })
    const put = a.put(2)
    await reads.hit(2)
    await sim.advance(20)
    for (const { disk } of [a, b, c]) disk.failures = Number.POSITIVE_INFINITY
    loss.end()
    reads.end()
    assert.deepEqual([await put, b.stored()], ['unknownOutcome', 2])
  }),
)

for (const kind of ['put', 'insert']) {
  test(
    `${kind} at ALL is answered only once every replica has it, also across a change of epoch`,
    withMembers(async ({ network, a, b, c, staysPending }) => {
      const loss = network.lose({ to: c, what: 'accept' })
      const write = a.request(kind, 1, ALL)
      await staysPending(write)
      const reads = network.delayReply({ from: a, to: c, what: 'read' })
      await b.get()
      await reads.hit()
      await staysPending(write)
      reads.end()
      await staysPending(write)
      loss.end()
      assert.deepEqual([await write, a.stored(), b.stored(), c.stored()], ['ok', 1, 1, 1])
    }),
  )
}

test(
  'nothing is written under a reserved epoch',
  withMembers(async ({ a }) => {
    const reserved = a.coordinator.reserveEpoch(RANGE)
    await reserved.allReplied
    await a.put(1)
    assert.ok(epochOn(a) > reserved.number)
  }),
)

test(
  'a proposer whose epoch ends during its read writes under a later epoch',
  withMembers(async ({ network, a, b, c }) => {
    network.lose({ to: c })
    const reads = network.delayReply({ what: 'read' })
    const insert = a.request('insert', 1)
    await reads.hit()
    const prepares = network.lose({ what: 'prepare' })
    const reserved = a.coordinator.reserveEpoch(RANGE)
    await reserved.allReplied
    prepares.end()
    const writes = network.delayReply({ what: 'accept' })
    reads.end()
    await writes.hit()
    assert.ok(epochOn(b) > reserved.number)
    writes.end()
    assert.equal(await insert, 'ok')
  }),
)

test(
  'a coordinator takes no epoch twice, even one that no disk has promised',
  withMembers(async ({ network, a }) => {
    network.lose({})
    a.disk.failures = 1
    const first = a.coordinator.reserveEpoch(RANGE)
    await first.allReplied
    assert.ok(a.coordinator.reserveEpoch(RANGE).number > first.number)
  }),
)

test(
  'a write at ALL goes to the replicas of the newest placement',
  withMembers(async ({ members, a, b, c, d }) => {
    await a.put(1, ALL)
    await place(members, { replicas: [a, b, c, d], since: 2 })
    assert.deepEqual([await a.put(2, ALL), d.stored()], ['ok', 2])
  }),
)

test(
  'writes at ONE count in the order of their times, however late or often they are handed off',
  withMembers(async ({ network, a, c }) => {
    network.lose({ to: c })
    // A read of the absent key leaves a tombstone, which must not outrank them.
    await a.get()
    const values = []
    for (const time of [1, 3, 2, 1]) {
      await a.request('share', record(0, time, time))
      values.push(await a.get())
    }
    assert.deepEqual(values, [1, 3, 3, 3])
  }),
)

test(
  'a write at ONE that was deleted stays so under a coordinator that lacks only the floor',
  withMembers(async ({ a, b, c }) => {
    for (const { storage } of [b, c]) storage.raiseFloor(RANGE, 1, 10)
    const { allReplied } = a.coordinator.epochFor(RANGE)
    await allReplied
    await a.request('share', record(0, 5000, 'deleted'))
    assert.equal(await a.get(), undefined)
  }),
)

test(
  'a put outranks an earlier write at ONE of a replica whose clock is ahead',
  withMembers(async ({ sim, network, a, b, c }) => {
    network.lose({ to: c })
    sim.skew(b.node, HOUR)
    const hint = record(0, b.storage.nextTime(), 'earlier')
    await a.put('later')
    await a.request('share', hint)
    assert.equal(await a.get(), 'later')
  }),
)

test(
  'an update outranks the value that it replaces, also one from a clock that is ahead',
  withMembers(async ({ network, a, b, c }) => {
    const time = anHourAhead(c)
    await c.plant(record(1, time, 'earlier'))
    const cut = network.lose({ to: c })
    await a.get({ key: 'other key' })
    await a.coordinator.reserveEpoch(RANGE).allReplied
    await a.coordinator.epochFor(RANGE).allReplied
    cut.end()
    network.lose({ to: b })
    assert.equal(await a.request('update', 'later', { expected: 'earlier' }), 'ok')
    await a.request('share', record(0, time, 'earlier'))
    assert.equal(await a.get(), 'later')
  }),
)

test(
  'a put outranks what its coordinator wrote before, also if that has no copy of its own',
  withMembers(async ({ d }) => {
    await d.request('share', record(0, anHourAhead(d), 'earlier'))
    await d.put('later')
    assert.equal(await d.get(), 'later')
  }),
)

test.run()
