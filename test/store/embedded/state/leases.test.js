// The store's side of a lease, on the one member 'a'. The test plays the clock and the other nodes.

import { simulate } from 'rookery/testing'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { LEADER_LEASE_HEARTBEATS, MAX_LEADER_LEASE_MS } from '../../../../dist/raft/leader-lease.js'
import { RaftLog } from '../../../../dist/raft/log.js'
import { Msg } from '../../../../dist/raft/messages.js'
import { LocalClient } from '../../../../dist/store/embedded/client/client.js'
import { UnsafeRecovery } from '../../../../dist/store/embedded/lifecycle/unsafe-recovery.js'
import { RaftMember } from '../../../../dist/store/embedded/member.js'
import { initialStatus } from '../../../../dist/store/embedded/member-status.js'
import { PeerTable } from '../../../../dist/store/embedded/peer-table.js'
import {
  encodeCommands,
  GRANT,
  PUT,
  TRANSACT,
} from '../../../../dist/store/embedded/state/commands.js'
import { Lessor } from '../../../../dist/store/embedded/state/lessor.js'
import { StoreState } from '../../../../dist/store/embedded/state/state.js'

const LEASE = 1n
const LEASE_MS = 5000
const STEP_MS = 10
const CLUSTER = { id: 'c', origin: 'c', rebuilds: 0, founded: 1 }

const votersOf = (ids) => [...ids].map((id) => ({ id, name: id, address: id, disk: false }))
const stateWith = (ms) => new StoreState({ revision: 1n, lastLease: LEASE, leases: [[LEASE, ms]] })

function storePeerOf(id, status) {
  return {
    peer: { name: id, address: id, hidden: false },
    status: { ...initialStatus({ member: id, former: [] }, false), cluster: CLUSTER, ...status },
  }
}

class Bench {
  /** What 'a' has sent, and the leases whose end it has announced to its own node. */
  sent = []
  expiring = []
  peerTable = new PeerTable(storePeerOf('a', { standing: 'leaderless' }))
  #queries = 0

  constructor(runtime, { voters = 'abc', met = voters.slice(1), leaseMs = LEASE_MS } = {}) {
    const client = new LocalClient(runtime)
    client.observers.add({ expiring: (lease) => this.expiring.push(lease) })
    this.now = runtime.env.clock.monotonic()
    const contents = {
      cluster: CLUSTER,
      log: new RaftLog({ index: 1, term: 0, configuration: { voters: votersOf(voters) } }),
      state: stateWith(leaseMs),
      hardState: { term: 0, vote: null },
      commit: 1,
    }
    this.member = new RaftMember(contents, {
      runtime,
      client,
      peerTable: this.peerTable,
      peers: { seeds: () => new Map() },
      options: { leaseMs: LEASE_MS },
      post: (_to, message) => this.sent.push(message),
    })
    this.raft = this.member.copy.raft
    for (const id of met) this.meet(id)
  }

  meet(id, status = { standing: 'leaderless' }) {
    const storePeer = storePeerOf(id, status)
    this.peerTable.nodes.set(storePeer.peer, storePeer)
    this.peerTable.members.set(id, storePeer)
    this.peerTable.version++
    this.raft.connect(id, this.now)
    return storePeer
  }

  run() {
    while (this.member.run(this.now));
  }

  receive(message, from = 'b') {
    this.member.receive(from, { term: this.raft.term, ...message }, this.now)
  }

  /** An append of the leader 'b' in term 1. */
  follow(entries = [], beatMs = 500) {
    const position = { previousIndex: 1, previousTerm: 0, commit: 1 }
    this.receive({
      type: 'append',
      term: 1,
      ...position,
      entries,
      round: 1,
      beatMs,

      probe: true,
    })
  }

  /** Makes 'a' the leader by the vote of 'b', which allows for renewals of `renewalsMs` more. */
  elect(renewalsMs = 0) {
    this.receive({ type: Msg.TimeoutNow })
    this.run()
    this.receive({ type: 'vote', trial: false, renewalsMs })
    this.run()
    assert.is(this.raft.leader, 'a')
  }

  /** How long the vote of 'a' tells a candidate to allow for renewals. */
  vote() {
    this.receive({ type: Msg.RequestVote, term: 9, trial: false, last: { index: 9, term: 8 } }, 'c')
    this.run()
    return this.sent.findLast(({ type }) => type === 'vote').renewalsMs
  }

  /** The follower echoes the latest round. Its disk has the log up to `synced`. */
  confirm(synced = this.raft.log.lastIndex, from = 'b') {
    const { replication, log } = this.raft
    this.receive(
      { type: 'accepted', round: replication.round, matched: log.lastIndex, synced },
      from,
    )
    this.run()
  }

  pass(ms, step = () => this.confirm()) {
    for (const end = this.now + ms; this.now < end; ) {
      this.now += STEP_MS
      step()
    }
  }

  propose(command) {
    const commands = encodeCommands([command])
    this.raft.propose({ type: 'batch', from: 'b', sequence: this.raft.log.lastIndex, commands })
  }

  /** Returns a function that gives the answer, if there is one. */
  renew(lease = LEASE) {
    const id = ++this.#queries
    this.receive({ type: 'ask', id, question: { about: 'lease', lease } })
    this.run()
    return () => this.sent.find((message) => message.type === 'answer' && message.id === id)?.value
  }

  get expiryProposed() {
    return this.raft.log.after(1).some(({ type }) => type === 'expire')
  }

  /** Asserts that the lease lasts `ms` more, and no longer. */
  assertLasts(ms) {
    this.pass(ms - 2 * STEP_MS)
    assert.not.ok(this.expiryProposed, 'the lease has ended early')
    this.pass(4 * STEP_MS)
    assert.ok(this.expiryProposed, 'the lease has not ended')
  }

  /** A survivor's wait, on a node whose own lease is short. */
  rebuilding(declared) {
    const rebuilding = new UnsafeRecovery(this.member.copy, this.peerTable, () => 500)
    rebuilding.declared = [...declared]
    return rebuilding
  }
}

function benchTest(title, options, body) {
  test(title, () =>
    simulate({ seed: 1 }, async (sim) => {
      const { runtime } = await sim.startNode({ listen: undefined, logger: false })
      body(new Bench(runtime, options))
    }),
  )
}

benchTest('a member that has just started allows for a full leader lease', {}, (bench) => {
  assert.is(bench.vote(), MAX_LEADER_LEASE_MS)
})

benchTest(
  'a vote allows for a full leader lease after an append, whatever its heartbeat',
  {},
  (bench) => {
    bench.now += 10_000
    bench.follow([], 100)
    bench.now += 50
    assert.is(bench.vote(), MAX_LEADER_LEASE_MS - 50)
  },
)

benchTest(
  'a new leader counts leases from the last renewal that a voter allows for',
  {},
  (bench) => {
    bench.now += 10_000
    bench.elect(700)
    bench.assertLasts(700 + LEASE_MS)
  },
)

benchTest('a new lease lasts its full length without a renewal', { leaseMs: 60_000 }, (bench) => {
  bench.elect()
  bench.confirm()
  bench.propose([GRANT, LEASE_MS])
  bench.run()
  bench.confirm()
  bench.assertLasts(LEASE_MS)
})

benchTest('a leader that is elected again honours its own last renewal', {}, (bench) => {
  bench.elect()
  bench.pass(3000)
  assert.is(bench.renew()(), LEASE_MS)
  bench.receive({ type: Msg.StaleTerm, term: 2 })
  bench.elect(-10_000)
  bench.assertLasts(LEASE_MS)
})

benchTest('a leader renews nothing once its leader lease has ended', {}, (bench) => {
  bench.elect()
  bench.pass(1000)
  bench.now = bench.raft.replication.confirmed() + MAX_LEADER_LEASE_MS
  const answer = bench.renew()
  assert.is(answer(), undefined)
  bench.confirm()
  assert.is(answer(), LEASE_MS)
})

benchTest('a lease whose end is in the log is not renewed before that commits', {}, (bench) => {
  bench.elect()
  bench.confirm()
  const { commit } = bench.raft
  bench.pass(2 * LEASE_MS, () => bench.confirm(commit))
  const answer = bench.renew()
  bench.pass(1000, () => bench.confirm(commit))
  assert.equal([bench.expiryProposed, answer()], [true, undefined])
  bench.confirm()
  assert.is(answer(), 0)
})

benchTest("a new leader renews no lease that its predecessor's entries end", {}, (bench) => {
  bench.follow([{ type: 'expire', lease: LEASE, term: 1 }])
  bench.elect()
  const answer = bench.renew()
  bench.pass(100, () => bench.confirm(1))
  bench.confirm()
  assert.is(answer(), 0)
})

benchTest('a lease is called gone only by a leader that is confirmed afterwards', {}, (bench) => {
  bench.elect()
  bench.pass(100)
  const answer = bench.renew(99n)
  assert.is(answer(), undefined)
  bench.confirm()
  assert.is(answer(), 0)
})

benchTest('a lease is not called gone while its grant waits to be applied', {}, (bench) => {
  bench.elect()
  bench.pass(100)
  bench.propose([TRANSACT, [], [[PUT, 'large', new Uint8Array(300_000), null]], []])
  bench.propose([GRANT, LEASE_MS])
  const answer = bench.renew(LEASE + 1n)
  bench.confirm()
  assert.is(answer(), LEASE_MS)
})

benchTest('a leader that no majority answers ends no lease', {}, (bench) => {
  bench.elect()
  bench.confirm()
  bench.renew()
  bench.pass(LEASE_MS - 500)
  bench.pass(1300, () => bench.run())
  assert.equal([bench.raft.leader, bench.expiryProposed], ['a', false])
})

benchTest('a leader tells its own node of an expiry before it can commit', {}, (bench) => {
  bench.elect()
  bench.confirm()
  const { commit } = bench.raft
  bench.pass(2 * LEASE_MS, () => bench.confirm(commit))
  assert.equal(bench.expiring, [LEASE])
})

benchTest('a follower tells its own node of an expiry before it acknowledges it', {}, (bench) => {
  bench.follow([{ type: 'expire', lease: LEASE, term: 1 }])
  assert.equal([bench.expiring, bench.sent], [[LEASE], []])
})

benchTest('a follower tells its own node of a lease that a snapshot lacks', {}, (bench) => {
  bench.follow()
  const { configuration } = bench.raft.log
  const counters = { revision: 9n, lastLease: LEASE, leases: [] }
  bench.receive({
    type: 'snapshot',
    head: { index: 9, term: 1, configuration, ...counters, keys: 0 },
  })
  assert.equal(bench.expiring, [LEASE])
})

benchTest(
  'a holder has time to reach a new leader, however long the election took',
  {},
  (bench) => {
    bench.now += 60_000
    bench.elect(-60_000)
    bench.assertLasts(2000)
  },
)

benchTest('a holder has time to reach a leader that has stalled', { leaseMs: 1000 }, (bench) => {
  bench.elect()
  bench.pass(1000)
  bench.renew()
  bench.pass(800)
  bench.now += 300
  bench.run()
  bench.assertLasts(1000)
})

const TWO = { voters: 'ab' }

benchTest('one of two voters is dispensable before it acknowledges a third', TWO, (bench) => {
  bench.run()
  assert.is(bench.member.indispensableUntil, Infinity)
  const configuration = { voters: votersOf('abc'), outgoing: votersOf('ab') }
  bench.follow([{ type: 'voters', configuration, term: 1 }])
  let whenAcknowledged
  bench.sent.push = () => {
    whenAcknowledged ??= bench.member.indispensableUntil
  }
  bench.run()
  assert.is(whenAcknowledged, -Infinity)
})

benchTest('a third voter waits until the holders of two have had a renewal', TWO, (bench) => {
  const voters = () => bench.raft.log.configuration.voters.length
  const confirmBoth = () => {
    for (const id of 'bc') bench.confirm(undefined, id)
  }
  bench.meet('c')
  bench.elect()
  bench.pass(1000, confirmBoth)
  assert.is(voters(), 2)
  bench.renew()
  // Only the echo of a later round shows that the answer has arrived.
  confirmBoth()
  assert.is(voters(), 2)
  bench.pass(600, confirmBoth)
  assert.is(voters(), 3)
})

test('grace never shortens a lease', () => {
  const clock = new Lessor(stateWith(LEASE_MS), 0, 0)
  clock.renew(LEASE, 100)
  clock.grace(200)
  assert.equal([clock.takeExpired(LEASE_MS + 99), clock.takeExpired(LEASE_MS + 100)], [[], [LEASE]])
})

test('a leader that keeps stalling still ends a lease that nobody renews', () => {
  const clock = new Lessor(stateWith(LEASE_MS), 0, 0)
  clock.grace(LEASE_MS)
  assert.equal(clock.takeExpired(LEASE_MS), [LEASE])
})

benchTest(
  'a rebuild waits out the longest lease in the store',
  { met: '', leaseMs: 60_000 },
  (bench) => {
    const rebuilding = bench.rebuilding('bc')
    const steps = [0, 59_999, 60_000].map((now) => rebuilding.review(now))
    assert.equal(steps, [undefined, undefined, 'rebuild'])
  },
)

benchTest(
  "a rebuild's wait begins once no other survivor is indispensable",
  { met: '' },
  (bench) => {
    Object.assign(bench.peerTable.own.status, { indispensable: true, index: 9 })
    const { status } = bench.meet('d', { standing: 'leaderless', indispensable: true })
    const rebuilding = bench.rebuilding('bc')
    assert.equal([rebuilding.review(0), rebuilding.review(60_000)], [undefined, undefined])
    status.indispensable = false
    const steps = [60_000, 59_999 + LEASE_MS, 60_000 + LEASE_MS].map((now) =>
      rebuilding.review(now),
    )
    assert.equal(steps, [undefined, undefined, 'rebuild'])
  },
)

benchTest('a survivor leaves the rebuild to one with more of the log', { met: '' }, (bench) => {
  bench.meet('d', { standing: 'leaderless', index: 9 })
  const rebuilding = bench.rebuilding('bc')
  assert.equal([rebuilding.review(0), rebuilding.review(60_000)], [undefined, undefined])
})

benchTest('nobody rebuilds while another survivor has a leader', { met: '' }, (bench) => {
  bench.meet('d', { standing: 'following' })
  const rebuilding = bench.rebuilding('bc')
  assert.equal([rebuilding.review(0), rebuilding.review(60_000)], [undefined, undefined])
})

benchTest(
  'a voter that has yielded to a rebuild does not carry on alone',
  { ...TWO, met: '' },
  (bench) => {
    bench.meet('d', { standing: 'leaderless', rebuilding: true, former: ['b'], index: 9 })
    const rebuilding = bench.rebuilding('')
    assert.equal([rebuilding.review(0), rebuilding.yielded], [undefined, true])
  },
)

test('a rebuild gives out no lease number that the lost voters may have given out', () => {
  const [survivor, lost] = [stateWith(LEASE_MS), stateWith(LEASE_MS)]
  const unseen = lost.grant(LEASE_MS)
  survivor.rebuild(100_000n)
  assert.ok(survivor.grant(LEASE_MS).id > unseen.id)
})

test('a snapshot keeps the length of each lease, and the numbers that have been used', () => {
  const state = stateWith(LEASE_MS)
  const { id } = state.grant(60_000)
  state.revoke(LEASE)
  const restored = new StoreState(state.metadata())
  assert.is(restored.leases.get(id).ms, 60_000)
  assert.ok(restored.grant(LEASE_MS).id > id)
})

benchTest(
  'a leader with a fast heartbeat renews only within the leader lease that its appends declare',
  { leaseMs: 1000 },
  (bench) => {
    bench.elect()
    bench.pass(300)
    const { beatMs, heartbeatMs } = bench.sent.findLast(({ type }) => type === 'append')
    bench.pass(LEADER_LEASE_HEARTBEATS * beatMs, () => bench.run())
    assert.equal([bench.renew()(), heartbeatMs], [undefined, 100])
  },
)

test.run()
