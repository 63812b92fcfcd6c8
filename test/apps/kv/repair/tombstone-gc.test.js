// The safety rules of dropping tombstones: when a range's floor and watermark may rise.

import assert from 'node:assert/strict'
import { test } from 'uvu'
import { agreeOnWatermarks } from '../../../../dist/apps/kv/repair/gc-watermark.js'
import { collectOnce } from '../../../../dist/apps/kv/repair/tombstone-gc.js'
import { TOMBSTONES } from '../../../../dist/apps/kv/storage/range-digest.js'
import { FLOOR } from '../../../../dist/apps/kv/storage/range-metadata.js'
import { range } from '../../../support/apps/kv.js'
import { HOUR, place, RANGE, record, withMembers } from '../../../support/apps/kv-members.js'

/** Has the coordinator delete a key and collect. Resolves with whether its floor has risen. */
async function collects(coordinator) {
  await coordinator.plant(record(1, 1), 'deleted key')
  await collectOnce(coordinator, new Map())
  return coordinator.metadata(FLOOR) > 0
}

test(
  'tombstone GC keeps a write that its coordinator had missed',
  withMembers(async ({ a, b, c }) => {
    for (const member of [b, c]) await member.plant(record(1, 1, 'answered'))
    assert.equal(await collects(a), true)
    assert.equal(await a.get(), 'answered')
  }),
)

test(
  'nothing is collected while the range moves',
  withMembers(async ({ members, a, b, c, d }) => {
    await place(members, { replicas: [a, b, c], since: 2, move: { to: [a, b, d], joint: false } })
    assert.equal(await collects(a), false)
  }),
)

test(
  'nothing is collected under an epoch that no majority has promised',
  withMembers(async ({ network, a }) => {
    network.lose({ what: 'prepare' })
    assert.equal(await collects(a), false)
  }),
)

test(
  "nothing is collected under an epoch that the coordinator's own disk has not promised",
  withMembers(async ({ network, members, a }) => {
    const delay = network.delayReply({ what: 'horizons' })
    const collected = collects(a)
    await delay.hit(members.length)
    a.disk.failures = 1
    delay.end()
    assert.equal(await collected, false)
  }),
)

test(
  'nothing is collected if the placement changes at the end of the last pull',
  withMembers(async ({ sim, network, a, b, c }) => {
    for (const member of [b, c]) await member.plant(record(1, 1), 'deleted key')
    const delay = network.delayReply({ to: c, what: 'summarize' })
    const collected = collects(a)
    await delay.hit()
    a.disk.stall()
    a.storage.passTime(0)
    delay.end()
    await sim.advance(20)
    place([a], { replicas: [a, b, c], since: 2 })
    a.disk.resume()
    assert.equal(await collected, false)
  }),
)

/** The watermark that the members agree on when the coordinator proposes its present time. */
async function watermarkOf(coordinator) {
  coordinator.storage.nextTime()
  return (await agreeOnWatermarks(coordinator, coordinator.view.ring, [RANGE])).get(RANGE)
}

test(
  "the watermark is behind every member's clock, also one that is wrong",
  withMembers(async ({ sim, a, d }) => {
    sim.skew(d.node, -HOUR)
    const watermark = await watermarkOf(a)
    assert.ok(d.storage.nextTime() > watermark * 1000)
  }),
)

test(
  'the watermark stays before a write at ONE that is still on its way to the disk',
  withMembers(async ({ sim, a, d }) => {
    d.disk.stall()
    d.storage.addHint(RANGE, 'key', record(0, 5000, 'unshared'))
    const watermark = watermarkOf(a)
    await sim.advance(20)
    d.disk.resume()
    assert.equal(await watermark, 4)
  }),
)

test(
  'the watermark does not rise while a member has too many hints to read',
  withMembers(async ({ a, d }) => {
    for (const key of range(1025)) d.storage.addHint(RANGE, `${key}`, record(0, 9000, key))
    d.storage.addHint(RANGE, 'last and oldest', record(0, 5000, 'unshared'))
    assert.equal(await watermarkOf(a), undefined)
  }),
)

test(
  'the watermark does not rise while a member does not answer',
  withMembers(async ({ network, a, d }) => {
    network.lose({ to: d })
    assert.equal(await watermarkOf(a), undefined)
  }),
)

test(
  'the watermark passes an absent member only with many tombstones, after a week by every account',
  withMembers(async ({ members, a, b, d }) => {
    const now = a.node.now()
    const away = (since) => {
      for (const { view } of members) {
        view.statuses.delete(d.member)
        view.ring.state.members[d.member] = { state: 'away', since }
      }
    }
    away(now - 8 * 24 * HOUR)
    assert.equal(await watermarkOf(a), undefined)
    a.storage.digests.add(RANGE, TOMBSTONES, 5000)
    assert.ok((await watermarkOf(a)) >= now)
    b.view.lostAt.set(d.member, now)
    assert.equal(await watermarkOf(a), undefined)
    b.view.lostAt.clear()
    away(now)
    assert.equal(await watermarkOf(a), undefined)
  }),
)

test.run()
