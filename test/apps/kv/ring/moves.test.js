// The safety rules of moving a range: its quorums, the ring's stages, and what counts as caught up.

import assert from 'node:assert/strict'
import { test } from 'uvu'
import { pull } from '../../../../dist/apps/kv/repair/range-sync.js'
import { deleteMovedRanges, transferRanges } from '../../../../dist/apps/kv/ring/range-transfer.js'
import { planRing } from '../../../../dist/apps/kv/ring/rebalance-plan.js'
import { isQuorum, stageOf } from '../../../../dist/apps/kv/ring/ring.js'
import { Vnodes } from '../../../../dist/apps/kv/ring/vnodes.js'
import { FLOOR, OBSOLETE, PROMISED } from '../../../../dist/apps/kv/storage/range-metadata.js'
import { HOUR, place, RANGE, record, withMembers } from '../../../support/apps/kv-members.js'
import { throughout, until } from '../../../support/until.js'

/** Members by their first letters. */
const ids = (letters) => [...letters].map((letter) => `${letter}/1`)

function moving(replicas, to, stage) {
  const move = { began: 2, to: ids(to), ...stage }
  return { ranges: [RANGE], replicas: ids(replicas), since: 3, fenced: 1, move }
}

const COPYING = { joint: false }
const JOINT = { joint: true }
const POOLING = { joint: true, pooling: true }

test('a joint quorum is a majority of the old replicas and of the new, and a pooling one is all', () => {
  const quorums = (placement, ...groups) =>
    groups.filter((group) => isQuorum(placement, ids(group)))
  assert.deepEqual(quorums(moving('abc', 'abd', JOINT), 'ab', 'ac', 'ad', 'acd'), ['ab', 'acd'])
  assert.deepEqual(quorums(moving('ab', 'abc', COPYING), 'a', 'ac', 'ab'), ['ab'])
  assert.deepEqual(quorums(moving('a', 'abc', POOLING), 'ab', 'abc'), ['abc'])
})

/** The placements of ring version 9, given who is `up` and who is `done` with `stage`. */
function plan(placements, { up, done = '', stage = stageOf(placements[0]), states = {} }) {
  const statusOn = (member) => {
    const caughtUp = ids(done).includes(member) ? [stage] : []
    return [member, { member, intent: 'staying', copies: 3, caughtUp }]
  }
  const listed = placements.flatMap(({ replicas, move }) => [...replicas, ...(move?.to ?? [])])
  const members = Object.fromEntries(
    listed.map((one) => [one, { state: states[one[0]] ?? 'active' }]),
  )
  const ring = { id: 'ring', version: 8, copies: 3, members, placements }
  const statuses = new Map(ids(up).map(statusOn))
  const input = { statuses, vnodes: new Vnodes(), overdue: [], forgotten: [], now: 0, version: 9 }
  return (planRing(ring, input) ?? ring).placements
}

const switches = (placement, input) => plan([placement], input)[0].move === undefined

test('a range that has been copied becomes joint, which fences out every earlier placement', () => {
  const [next] = plan([moving('abc', 'abd', COPYING)], { up: 'abcd', done: 'abd' })
  assert.deepEqual([next.move?.joint, next.fenced], [true, 9])
})

test('a joint range switches only once its newcomers and a majority have finished that stage', () => {
  const joint = moving('abc', 'abd', JOINT)
  const finishing = ['ab', 'd', 'ad'].filter((done) => switches(joint, { up: 'abcd', done }))
  assert.deepEqual(finishing, ['ad'])
  assert.ok(!switches(joint, { up: 'abcd', done: 'abd', stage: stageOf({ ...joint, since: 2 }) }))
})

test('a range that lost its majority pools under a new fence, until every member has pulled', () => {
  const states = { b: 'gone', c: 'gone' }
  const [pool] = plan([moving('abc', 'ade', COPYING)], { up: 'ade', states })
  assert.deepEqual([pool.move.pooling, pool.fenced], [true, 9])
  assert.deepEqual(
    ['de', 'ade'].filter((done) => switches(pool, { up: 'ade', done })),
    ['ade'],
  )
})

test('a move is not given up while its newcomer may have the last copy of a write', () => {
  const states = { b: 'away', c: 'away' }
  assert.ok(!switches(moving('abc', 'bcd', COPYING), { up: 'ad', states }))
})

test('placements that become one keep the highest of their fences', () => {
  const parts = [2, 7].map((fenced, range) => ({
    ranges: [range],
    replicas: ids('abc'),
    since: 7,
    fenced,
  }))
  assert.deepEqual(
    plan(parts, { up: 'abc' }).map(({ fenced }) => fenced),
    [7],
  )
})

/** Starts one of a member's background loops. It ends with the member's node. */
function start(loop, member) {
  loop(member).catch((error) => assert.equal(error.code, 'stopped'))
}

const staysBehind = (sim, { caughtUp }) => throughout(sim, 1000, () => caughtUp.size === 0)
const catchesUp = (sim, { caughtUp }) => until(sim, () => caughtUp.size === 1)

test(
  'a new replica of a joint range has caught up only when it has met every old majority',
  withMembers(async ({ sim, network, members, a, b, c, d }) => {
    for (const member of [b, c]) await member.plant(record(1, 1, 'answered'))
    await place(members, { replicas: [a, b, c], since: 2, move: { to: [a, b, d], ...JOINT } })
    const cuts = [b, c].map((to) => network.lose({ to }))
    start(transferRanges, d)
    await staysBehind(sim, d)
    cuts[1].end()
    await catchesUp(sim, d)
    assert.equal(d.stored(), 'answered')
  }),
)

test(
  'a member of a pool pulls from all the others, newcomers too',
  withMembers(async ({ sim, members, a, b }) => {
    await b.plant(record(1, 1, 'the last copy'))
    const move = { to: [a, b], ...POOLING }
    await place(members, { replicas: [a, b], since: 2, move })
    await place(members, { replicas: [a], since: 3, move: { ...move, began: 2 } })
    start(transferRanges, a)
    await catchesUp(sim, a)
    assert.equal(a.stored(), 'the last copy')
  }),
)

test(
  'a replica counts its own copy only once the joint placement is on its disk',
  withMembers(async ({ sim, a, b, d }) => {
    a.disk.stall()
    place([a], { replicas: [a, b], since: 2, move: { to: [a, d], ...JOINT } })
    start(transferRanges, a)
    await staysBehind(sim, a)
    a.disk.resume()
    await catchesUp(sim, a)
  }),
)

test(
  'a replica does not count rows from before it lost the range as its own copy',
  withMembers(async ({ sim, a, b, d }) => {
    await place([a], { replicas: [b], since: 2 })
    await place([a], { replicas: [a, b], since: 3, move: { to: [a, d], ...JOINT } })
    start(transferRanges, a)
    await staysBehind(sim, a)
  }),
)

test(
  'a range that has moved away loses the rows that were still on their way to the disk',
  withMembers(async ({ sim, a, b }) => {
    a.plant(record(1, 1, 'left over'))
    place([a], { replicas: [b], since: 2 })
    start(deleteMovedRanges, a)
    await until(sim, () => a.metadata(OBSOLETE) === 0)
    assert.equal(a.stored(), undefined)
  }),
)

const pullFrom = (source, member) => pull(member, source.member, [[RANGE, 1]])

test(
  "a pull brings the source's promise, floor and clock, and deletes what the source has collected",
  withMembers(async ({ a, b }) => {
    const ahead = (b.node.now() + HOUR) * 1000
    await a.plant(record(1, 1, 'deleted'))
    b.storage.raise(RANGE, PROMISED, 7)
    b.storage.raiseFloor(RANGE, 5, 10)
    b.storage.passTime(ahead)
    assert.equal(await pullFrom(b, a), true)
    assert.deepEqual([a.stored(), a.metadata(PROMISED), a.metadata(FLOOR)], [undefined, 7, 5])
    assert.ok(a.storage.nextTime() > ahead)
  }),
)

const movesOn = (member, { a, b, c }) => place([member], { replicas: [a, b, c], since: 2 })

/** What happens to the source `b` or the puller `a` while a call of the pull is on its way. */
const INTERRUPTIONS = {
  summarize: {
    'the source takes another placement': (all) => movesOn(all.b, all),
    'the puller takes another placement': (all) => movesOn(all.a, all),
    "the source's disk refuses what it has summarized": ({ b }) => {
      b.disk.stall()
      b.disk.failures = 1
      b.storage.raiseFloor(RANGE, 5, 10)
    },
    "the puller's disk refuses the promise": ({ a, b }) => {
      b.storage.raise(RANGE, PROMISED, 7)
      a.disk.failures = 1
    },
  },
  page: {
    'the source takes another placement': (all) => movesOn(all.b, all),
    'the puller takes another placement': (all) => movesOn(all.a, all),
    "the source's floor rises": ({ b }) => b.storage.raiseFloor(RANGE, 5, 10),
    "the source's disk refuses a record of the page": ({ b }) => {
      b.disk.stall()
      b.disk.failures = 1
      b.plant(record(2, 2, 'refused'))
    },
    "the puller's disk refuses the page": ({ a }) => {
      a.disk.failures = 1
    },
  },
}

for (const [what, interruptions] of Object.entries(INTERRUPTIONS)) {
  for (const [interruption, interrupt] of Object.entries(interruptions)) {
    test(
      `a pull fails and takes nothing if, during '${what}', ${interruption}`,
      withMembers(async (all) => {
        const { sim, network, a, b } = all
        if (what === 'page') await b.plant(record(1, 1, 'value'))
        const delay = network.delay({ what })
        const pulled = pullFrom(b, a)
        await delay.hit()
        await interrupt(all)
        delay.end()
        await sim.advance(20)
        b.disk.resume?.()
        assert.deepEqual([await pulled, a.stored(), a.metadata(FLOOR)], [false, undefined, 0])
      }),
    )
  }
}

test(
  'a pull fails if the disk refuses a record that the puller had listed as its own',
  withMembers(async ({ network, a, b }) => {
    await a.plant(record(1, 1, 'old'))
    await b.plant(record(1, 2, 'new'))
    await b.plant(record(1, 3, 'so that the digests differ'), 'other key')
    a.disk.stall()
    const stored = a.plant(record(1, 2, 'new'))
    const delay = network.delayReply({ what: 'page' })
    const pulled = pullFrom(b, a)
    await delay.hit()
    a.disk.failures = 1
    a.disk.resume()
    await stored
    delay.end()
    assert.deepEqual([await pulled, a.stored()], [false, 'old'])
  }),
)

test.run()
