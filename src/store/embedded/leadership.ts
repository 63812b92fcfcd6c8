// What the store's leader does in one term besides replicating: it answers queries, expires leases,
// sends snapshots and changes the voters.
//
// A deposed leader must not answer. So a query waits until a heartbeat round that began after it
// arrived is confirmed (ReadIndex). Only the renewal of a known lease may rely on the leader lease
// instead, because the next leader counts every lease from the end of that leader lease.

import { type MemberId, votes } from '../../raft/configuration.js'
import { LEADER_LEASE_HEARTBEATS } from '../../raft/leader-lease.js'
import type { RaftReplication } from '../../raft/replication.js'
import type { LeaseId } from '../store.js'
import { VoterChanges } from './lifecycle/voter-changes.js'
import type { RaftMember } from './member.js'
import { type QueryRequest, StoreMsg } from './messages.js'
import type { StorePayload } from './state/commands.js'
import { heartbeatFor, Lessor } from './state/lessor.js'
import type { CommandResult } from './state/state.js'
import type { StoreCopy } from './store-copy.js'
import type { SnapshotWriter } from './wal/snapshot.js'

const CHUNKS_IN_FLIGHT = 3
/** A leader that has not run for this many heartbeats was stalled, and heard no renewals. */
const STALL_HEARTBEATS = 2

export class Leadership {
  readonly replication: RaftReplication<StorePayload>
  readonly voters: VoterChanges
  readonly #copy: StoreCopy
  readonly #member: RaftMember
  readonly #snapshots = new Map<MemberId, SnapshotWriter>()
  /** `round` is the heartbeat round that was the latest when the query arrived. */
  #queries: { from: MemberId; request: QueryRequest; round: number }[] = []
  /** Present once the term's first entry is applied, and with it every lease of earlier terms. */
  #lessor: Lessor | undefined
  #lastRun = 0

  constructor(member: RaftMember, replication: RaftReplication<StorePayload>) {
    this.#member = member
    this.#copy = member.copy
    this.replication = replication
    this.voters = new VoterChanges(member, replication)
  }

  get established(): boolean {
    return this.#lessor !== undefined
  }

  get deadline(): number {
    const next = this.#lessor?.next ?? Number.POSITIVE_INFINITY
    if (next === Number.POSITIVE_INFINITY) return next
    const heartbeat = this.#lastRun + this.replication.heartbeatMs
    return next > this.#lastRun ? Math.min(next, heartbeat) : heartbeat
  }

  receiveQuery(from: MemberId, request: QueryRequest, now: number): void {
    this.#queries.push({ from, request, round: this.replication.round })
    const { question: query } = request
    const renewable = query.about === 'lease' && this.#copy.state.leases.has(query.lease)
    if (!renewable || !this.#hasLeaderLease(now)) this.replication.requestRound()
  }

  /** Starts the time of each lease that an entry has granted. */
  applied(results: readonly CommandResult[], now: number): void {
    for (const result of results) {
      const isLease = typeof result === 'object' && 'ms' in result
      if (isLease) this.#lessor?.start(result.id, now + result.ms)
    }
  }

  sendChunk(to: MemberId): void {
    const snapshot = this.#snapshots.get(to)
    if (snapshot === undefined) return
    const { term } = this.#copy.raft
    const progress = this.replication.followers.get(to)
    const wanted = progress?.mode === 'snapshot' && progress.sent === snapshot.head.index
    if (!wanted || snapshot.done) this.#snapshots.delete(to)
    else this.#member.send(to, { type: StoreMsg.Chunk, term, piece: snapshot.nextChunk() })
  }

  disconnect(id: MemberId): void {
    this.#snapshots.delete(id)
    this.#queries = this.#queries.filter(({ from }) => from !== id)
  }

  run(now: number): void {
    const { raft, state, applied } = this.#copy
    const { heartbeatMs } = this.replication
    if (!this.#copy.midEntry) for (const id of this.replication.needSnapshot) this.#sendSnapshot(id)
    if (applied.term !== raft.term) return
    if (this.#lessor === undefined) this.#lessor = new Lessor(state, raft.leaderLeaseUntil, now)
    else if (now - this.#lastRun > STALL_HEARTBEATS * heartbeatMs) this.#lessor.grace(now)
    this.#lastRun = now
    this.replication.setHeartbeat(this.#heartbeatMs(), now)
    this.voters.review(this.#lessor, now)
    if (this.#queries.length > 0) this.#answerQueries(this.#lessor, now)
    // Without its leader lease, the leader cannot tell a holder's silence from its own isolation.
    if (now >= this.#lessor.next && this.#hasLeaderLease(now)) {
      for (const lease of this.#lessor.takeExpired(now)) {
        this.#member.host.client.expiring(lease)
        raft.propose({ type: 'expire', lease })
      }
    }
    if (!votes(applied.configuration, raft.id) && !votes(raft.log.configuration, raft.id)) {
      this.handOver(now)
    }
  }

  /** The voter to which leadership would be transferred, if there is one. */
  successor(): MemberId | undefined {
    const { peerTable } = this.#member.host
    return this.replication.successor((id) => peerTable.find(id)?.status.leaving === null)
  }

  handOver(now: number): void {
    this.#copy.raft.transferLeadership(this.successor(), now)
  }

  /** The shortest lease sets the interval, since every lease must outlast an election. */
  #heartbeatMs(): number {
    const { raft, state } = this.#copy
    let interval = raft.baseHeartbeatMs
    for (const { ms } of state.leases.values()) interval = Math.min(interval, heartbeatFor(ms))
    return interval
  }

  #hasLeaderLease(now: number): boolean {
    const leaseMs = LEADER_LEASE_HEARTBEATS * this.#copy.raft.baseHeartbeatMs
    return now - this.replication.confirmed() < leaseMs
  }

  #answerQueries(lessor: Lessor, now: number): void {
    const { raft, state } = this.#copy
    const confirmed = this.replication.confirmed()
    const hasLeaderLease = this.#hasLeaderLease(now)
    const queries = this.#queries
    this.#queries = []
    for (const waiting of queries) {
      const { from, request, round } = waiting
      const { question: query } = request
      const proven = confirmed > round
      let value: number | undefined
      if (query.about === 'lease') {
        const known = state.leases.has(query.lease)
        if (proven || (hasLeaderLease && known)) value = this.#renew(lessor, query.lease, now)
      } else if (proven && (query.about === 'index' || this.#hasFinalRole(from)))
        value = raft.commit
      if (value === undefined) this.#queries.push(waiting)
      else this.#member.send(from, { type: StoreMsg.QueryResponse, id: request.id, value })
    }
  }

  /** An unknown lease has ended only if no committed entry, such as its grant, is unapplied. */
  #renew(lessor: Lessor, lease: LeaseId, now: number): number | undefined {
    const { raft, applied } = this.#copy
    const ms = lessor.renew(lease, now)
    return ms === 0 && applied.index < raft.commit ? undefined : ms
  }

  /** Whether no change of voters is due, and `id` is no learner that may yet be promoted. */
  #hasFinalRole(id: MemberId): boolean {
    return this.voters.settled && !this.voters.behind.has(id)
  }

  #sendSnapshot(to: MemberId): void {
    const snapshot = this.#copy.snapshot()
    const { head } = snapshot
    this.replication.sendingSnapshot(to, head.index)
    this.#snapshots.set(to, snapshot)
    this.#member.send(to, { type: StoreMsg.InstallSnapshot, term: this.#copy.raft.term, head })
    for (let chunk = 1; chunk < CHUNKS_IN_FLIGHT; chunk++) this.sendChunk(to)
  }
}
