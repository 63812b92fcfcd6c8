// The safety rules of one replica: what it promises, keeps and refuses.

import assert from 'node:assert/strict'
import { test } from 'uvu'
import {
  ACCEPT,
  CONFIRM,
  DISK_FULL,
  PREPARE,
  READ,
  voteOnAll,
} from '../../../../dist/apps/kv/paxos/acceptor.js'
import { PROMISED } from '../../../../dist/apps/kv/storage/range-metadata.js'
import { isSameWrite, timeOf } from '../../../../dist/apps/kv/storage/record.js'
import { HOUR, place, RANGE, record, withMembers } from '../../../support/apps/kv-members.js'

/** 'yes', or the number with which the member refuses. */
async function vote({ storage }, step, epoch, since = 1) {
  const question = [step, RANGE, since, epoch, 'key', record(epoch, 1, 'written')]
  const [answer] = await voteOnAll(storage, question)
  return typeof answer === 'number' ? answer : 'yes'
}

test(
  'a replica promises an epoch once, and then refuses every lower one',
  withMembers(async ({ a }) => {
    assert.equal(await vote(a, PREPARE, 5), 'yes')
    assert.equal(await vote(a, PREPARE, 5), 5)
    for (const step of [PREPARE, CONFIRM, READ, ACCEPT]) assert.equal(await vote(a, step, 4), 5)
    assert.equal(a.stored(), undefined)
    for (const step of [CONFIRM, READ, ACCEPT]) assert.equal(await vote(a, step, 5), 'yes')
  }),
)

test(
  'a replica that missed a prepare refuses lower epochs once it has been read, or has copied a record',
  withMembers(async ({ a, b }) => {
    await vote(a, READ, 7)
    await b.plant(record(7, 1, 'copied'), 'other key')
    for (const member of [a, b]) assert.equal(await vote(member, ACCEPT, 6), 7)
  }),
)

test(
  'a replica promises only under its own placement, and votes under none that is later or fenced out',
  withMembers(async ({ a, b, c }) => {
    await place([a], { replicas: [a, b, c], since: 5, fenced: 3 })
    const accepted = async (step) => {
      const versions = []
      for (const since of [2, 3, 4, 5, 6]) {
        if ((await vote(a, step, a.metadata(PROMISED) + 1, since)) === 'yes') versions.push(since)
      }
      return versions
    }
    assert.deepEqual(await accepted(PREPARE), [5])
    for (const step of [CONFIRM, READ, ACCEPT]) assert.deepEqual(await accepted(step), [3, 4, 5])
  }),
)

test(
  'a vote waits for the disk, and one that the disk refuses leaves only the clock changed',
  withMembers(async ({ a, staysPending }) => {
    const ahead = (a.node.now() + HOUR) * 1000
    a.disk.stall()
    const votes = voteOnAll(a.storage, [ACCEPT, RANGE, 1, 3, 'key', record(3, ahead, 'refused')])
    await staysPending(votes)
    a.disk.failures = 1
    a.disk.resume()
    assert.deepEqual(await votes, [DISK_FULL])
    assert.deepEqual(
      [a.stored(), a.metadata(PROMISED), a.storage.digests.digestOf(RANGE)],
      [undefined, 0, 0],
    )
    assert.ok(a.storage.nextTime() > ahead)
  }),
)

test(
  'a replica keeps the record of the highest epoch, and within that of the latest time',
  withMembers(async ({ a }) => {
    const arrivals = [
      record(1, 90, 'first'),
      record(2, 20, 'kept'),
      record(2, 10, 'earlier'),
      record(1, 99, 'lower'),
    ]
    for (const one of arrivals) await a.plant(one)
    assert.equal(a.stored(), 'kept')
  }),
)

test('two coordinators that write at the same time have not made the same write', () => {
  assert.ok(!isSameWrite(record(1, 5, 'value'), record(2, 5, 'value')))
})

test(
  'a floor stands for a tombstone of every key that has no record',
  withMembers(async ({ a }) => {
    const watermark = a.node.now() + HOUR
    a.storage.raiseFloor(RANGE, 5, watermark)
    assert.ok(a.storage.nextTime() > watermark * 1000)
    await a.plant(record(4, 1, 'deleted long ago'))
    const votes = await voteOnAll(a.storage, [READ, RANGE, 1, 6, 'key', undefined])
    assert.deepEqual(votes, [record(5, watermark * 1000)])
  }),
)

test(
  'a tombstone above the floor or after the watermark is not implied by them',
  withMembers(async ({ a: { storage } }) => {
    storage.raiseFloor(RANGE, 5, 10)
    const tombstones = [record(5, 10_000), record(6, 10_000), record(5, 10_001)]
    assert.deepEqual(
      tombstones.map((one) => storage.isImplied(RANGE, one)),
      [true, false, false],
    )
  }),
)

test(
  'a hint stays when an earlier one of its key has been handed off',
  withMembers(async ({ a: { storage } }) => {
    storage.addHint(RANGE, 'key', record(0, 2, 'later'))
    storage.removeHint(RANGE, 'key', 1)
    await storage.flushed()
    assert.equal(timeOf(storage.hint(RANGE, 'key')), 2)
  }),
)

test(
  'a member does not vote with rows from before it lost the range, or from an earlier move',
  withMembers(async ({ a, b, c, d }) => {
    await place([c], { replicas: [a, b, d], since: 2 })
    await place([d], { replicas: [a, b], since: 2, move: { to: [a, b, d], joint: false } })
    await place([c, d], { replicas: [a, b], since: 4, move: { to: [c, d], joint: true } })
    for (const member of [c, d]) assert.equal(await vote(member, PREPARE, 1, 4), 0)
  }),
)

test.run()
