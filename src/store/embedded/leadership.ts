// What a leader does for one term beyond replicating: it takes proposals, answers questions, ends
// leases, sends snapshots and looks after the voters.
//
// A deposed leader must not answer. So a question waits for a round that began after it came. Only
// a renewal may go by a recent round instead, for which the next leader allows.

import type { SeedNodes } from '../../cluster/peers.js'
import { type MemberId, votes } from '../../raft/configuration.js'
import { heartbeatFor, RENEWAL_BEATS } from '../../raft/heartbeat.js'
import type { Replication } from '../../raft/replication.js'
import type { Lease, LeaseId } from '../store.js'
import { VoterChanges } from './lifecycle/voter-changes.js'
import type { Ask, MemberMessage } from './messages.js'
import type { Roster } from './peer-table.js'
import type { Replica } from './replica.js'
import { LeaseClock } from './state/lessor.js'
import type { SnapshotWriter } from './wal/snapshot.js'

/** How many pieces of a snapshot may be on their way. */
const PIECES_AHEAD = 3
/** A leader that has not run for this many heartbeats was stalled, and heard no renewals. */
const STALL_BEATS = 2

export interface LeaderSurroundings {
  readonly roster: Roster
  seeds(): Iterable<SeedNodes>
  send(to: MemberId, message: MemberMessage): void
  expiring(lease: LeaseId): void
}

export class Leadership {
  readonly replication: Replication
  readonly voters: VoterChanges
  readonly #replica: Replica
  readonly #surroundings: LeaderSurroundings
  readonly #snapshots = new Map<MemberId, SnapshotWriter>()
  /** `round` is the last one that had begun when the question came. */
  #questions: { from: MemberId; ask: Ask; round: number }[] = []
  /** Present once the term's first entry is applied, and with it all that came before. */
  #leases: LeaseClock | undefined
  #lastRun = 0

  constructor(replica: Replica, replication: Replication, surroundings: LeaderSurroundings) {
    this.#replica = replica
    this.replication = replication
    this.#surroundings = surroundings
    this.voters = new VoterChanges(replica, replication, surroundings.roster, surroundings.seeds)
  }

  get established(): boolean {
    return this.#leases !== undefined
  }

  get deadline(): number {
    const next = this.#leases?.next ?? Number.POSITIVE_INFINITY
    if (next === Number.POSITIVE_INFINITY) return next
    const beat = this.#lastRun + this.replication.heartbeatMs
    return next > this.#lastRun ? Math.min(next, beat) : beat
  }

  ask(from: MemberId, ask: Ask, now: number): void {
    this.#questions.push({ from, ask, round: this.replication.round })
    const renewable = ask.question.about === 'lease' && this.#inTouch(now)
    if (!renewable || !this.#replica.state.leases.has(ask.question.lease)) {
      this.replication.wantRound()
    }
  }

  granted({ id, ms }: Lease, now: number): void {
    this.#leases?.start(id, now + ms)
  }

  sendPiece(to: MemberId): void {
    const snapshot = this.#snapshots.get(to)
    if (snapshot === undefined) return
    const { term } = this.#replica.raft
    const progress = this.replication.followers.get(to)
    const wanted = progress?.mode === 'snapshot' && progress.sent === snapshot.head.index
    if (!wanted || snapshot.done) this.#snapshots.delete(to)
    else this.#surroundings.send(to, { type: 'piece', term, piece: snapshot.nextPiece() })
  }

  disconnect(id: MemberId): void {
    this.#snapshots.delete(id)
    this.#questions = this.#questions.filter(({ from }) => from !== id)
  }

  run(now: number): void {
    const { raft, state, applied } = this.#replica
    const { heartbeatMs } = this.replication
    if (!this.#replica.midEntry)
      for (const id of this.replication.needSnapshot) this.#sendSnapshot(id)
    if (applied.term !== raft.term) return
    if (this.#leases === undefined) this.#leases = new LeaseClock(state, raft.renewalsUntil, now)
    else if (now - this.#lastRun > STALL_BEATS * heartbeatMs) this.#leases.grace(now)
    this.#lastRun = now
    this.replication.setHeartbeat(this.#heartbeatMs(), now)
    this.voters.review(this.#leases, now)
    if (this.#questions.length > 0) this.#answer(this.#leases, now)
    // Out of touch, the leader cannot tell a holder's silence from its own isolation.
    if (now >= this.#leases.next && this.#inTouch(now)) {
      for (const lease of this.#leases.takeExpired(now)) {
        this.#surroundings.expiring(lease)
        raft.propose({ type: 'expire', lease })
      }
    }
    if (!votes(applied.configuration, raft.id) && !votes(raft.log.configuration, raft.id)) {
      this.handOver(now)
    }
  }

  /** The voter that would take over, if any would. */
  successor(): MemberId | undefined {
    const { roster } = this.#surroundings
    return this.replication.successor((id) => roster.find(id)?.card.leaving === null)
  }

  handOver(now: number): void {
    this.#replica.raft.abdicate(this.successor(), now)
  }

  /** The shortest lease in the cluster must outlast an election too, so it sets the interval. */
  #heartbeatMs(): number {
    const { raft, state } = this.#replica
    let interval = raft.beatMs
    for (const { ms } of state.leases.values()) interval = Math.min(interval, heartbeatFor(ms))
    return interval
  }

  #inTouch(now: number): boolean {
    return now - this.replication.confirmed() < RENEWAL_BEATS * this.#replica.raft.beatMs
  }

  #answer(leases: LeaseClock, now: number): void {
    const { raft, state } = this.#replica
    const confirmed = this.replication.confirmed()
    const inTouch = this.#inTouch(now)
    const questions = this.#questions
    this.#questions = []
    for (const waiting of questions) {
      const { from, ask, round } = waiting
      const { question } = ask
      const proven = confirmed > round
      let value: number | undefined
      if (question.about === 'lease') {
        const known = state.leases.has(question.lease)
        if (proven || (inTouch && known)) value = this.#renew(leases, question.lease, now)
      } else if (proven && (question.about === 'index' || this.#isSeated(from))) value = raft.commit
      if (value === undefined) this.#questions.push(waiting)
      else this.#surroundings.send(from, { type: 'answer', id: ask.id, value })
    }
  }

  /** A lease that this leader does not know may be one whose grant it has yet to apply. */
  #renew(leases: LeaseClock, lease: LeaseId, now: number): number | undefined {
    const { raft, applied } = this.#replica
    const ms = leases.renew(lease, now)
    return ms === 0 && applied.index < raft.commit ? undefined : ms
  }

  /** Whether the member has the vote that it is going to have. */
  #isSeated(id: MemberId): boolean {
    return this.voters.settled && !this.voters.behind.has(id)
  }

  #sendSnapshot(to: MemberId): void {
    const snapshot = this.#replica.snapshot()
    const { head } = snapshot
    this.replication.sendingSnapshot(to, head.index)
    this.#snapshots.set(to, snapshot)
    this.#surroundings.send(to, { type: 'snapshot', term: this.#replica.raft.term, head })
    for (let piece = 1; piece < PIECES_AHEAD; piece++) this.sendPiece(to)
  }
}
