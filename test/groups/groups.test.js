import assert from 'node:assert/strict'
import { groups } from 'rookery'
import { test } from 'uvu'
import { agents } from '../support/agents.js'
import { flush, idle, onNode } from '../support/on-node.js'

const { join, leave, members, pick } = groups

function pool(self, size) {
  const pids = Array.from({ length: size }, () => self.spawn(idle))
  for (const pid of pids) join(self, 'pool', pid)
  return pids
}

test(
  'N joins need N leaves, and a group without members does not exist',
  onNode(async (self) => {
    join(self, ['room', 1])
    join(self, ['room', 1])
    assert.deepEqual(members(self, ['room', 1]), [self.pid, self.pid])
    assert.deepEqual(groups.localMembers(self, ['room', 1]), [self.pid, self.pid])
    groups.publish(self, ['room', 1], 'hello')
    assert.deepEqual(await flush(self), ['hello'])
    assert.equal(leave(self, ['room', 1]), true)
    assert.deepEqual(groups.which(self), [['room', 1]])
    assert.deepEqual([leave(self, ['room', 1]), leave(self, ['room', 1])], [true, false])
    assert.deepEqual([groups.which(self), members(self, ['room', 1])], [[], []])
    for (const by of ['random', 'roundRobin', { hash: 1 }]) {
      assert.equal(pick(self, ['room', 1], by), undefined)
    }
  }),
)

test(
  'a watcher gets the members now, then each join and leave, until it demonitors',
  onNode(async (self, { node }) => {
    const [one, other] = await agents(node, node)
    join(one, 'room')
    const ref = groups.watch(self, 'room')
    join(other, 'room')
    join(other, 'room')
    leave(one, 'room')
    other.stop()
    const event = (type, ...pids) => ({ type, ref, group: 'room', pids })
    assert.deepEqual(await flush(self), [
      event('JOINED', one.pid),
      event('JOINED', other.pid),
      event('JOINED', other.pid),
      event('LEFT', one.pid),
      event('LEFT', other.pid, other.pid),
    ])
    assert.deepEqual(groups.which(self), [])
    join(one, 'room')
    self.demonitor(ref)
    assert.deepEqual(await flush(self), [])
  }),
)

test(
  'round robin gives each member its turn while others leave',
  onNode((self) => {
    const pids = pool(self, 10)
    const next = (count) => Array.from({ length: count }, () => pick(self, 'pool', 'roundRobin'))
    assert.deepEqual(next(7), pids.slice(0, 7))
    for (const index of [0, 1, 2, 3, 5, 7]) leave(self, 'pool', pids[index])
    assert.deepEqual(next(5), [pids[8], pids[9], pids[4], pids[6], pids[8]])
    const drawn = new Set(Array.from({ length: 100 }, () => pick(self, 'pool', 'random')))
    assert.deepEqual(drawn, new Set(members(self, 'pool')))
  }),
)

// A pool of 520 that loses 20 members passes the size at which the search changes direction.
for (const size of [4, 520]) {
  test(
    `a hash spreads terms over ${size} members, and moves only those of members that leave`,
    onNode((self) => {
      const pids = pool(self, size)
      const place = () =>
        Array.from({ length: 5000 }, (_, id) => pick(self, 'pool', { hash: [id] }))
      const before = place()
      const mean = before.length / size
      for (const pid of pids) {
        const share = before.filter((member) => member === pid).length
        assert.ok(Math.abs(share - mean) < 5 * Math.sqrt(mean), `${share} is far from ${mean}`)
      }
      const leavers = pids.slice(0, Math.ceil(size / 26))
      for (const pid of leavers) leave(self, 'pool', pid)
      for (const [id, member] of place().entries()) {
        assert.equal(member === before[id], !leavers.includes(before[id]))
      }
    }),
  )
}

test(
  'wrong arguments are refused',
  onNode((self, { node }) => {
    const wrong = [
      () => join(node, 'room'),
      () => join(self, 'room', 'me'),
      () => pick(self, 'room', 'first'),
      () => pick(self, 'room', { hash: () => {} }),
      () => groups.publish(self, 'room', undefined),
    ]
    for (const action of wrong) assert.throws(action, { code: 'badArgument' })
  }),
)

test.run()
