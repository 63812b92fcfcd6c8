// This node as a member of one cluster. It passes messages to Raft, runs a `Leadership` while Raft
// has it lead, and routes the node's own requests to the leader.

import type { MemberId } from '../../raft/configuration.js'
import { Msg } from '../../raft/messages.js'
import { Raft } from '../../raft/raft.js'
import type { LeaderRoute } from './client/proposals.js'
import type { Driver } from './driver.js'
import { Leadership } from './leadership.js'
import type { MemberRole } from './member-status.js'
import { type MemberMessage, StoreMsg } from './messages.js'
import type { StorePeer } from './peer-table.js'
import { heartbeatFor, MIN_LEASE_MS } from './state/lessor.js'
import { type OnApplied, type StoreContents, StoreCopy } from './store-copy.js'

/** Less than the shortest grace period that a new leader gives, even if clock rates differ. */
const RENEWAL_GRACE_MS = 0.9 * MIN_LEASE_MS

type MemberHost = Pick<Driver, 'runtime' | 'peers' | 'peerTable' | 'client' | 'options' | 'post'>

export class RaftMember {
  readonly copy: StoreCopy
  /** Until this time, no lease can expire unless this node has stored the entry that expires it. */
  indispensableUntil = Number.NEGATIVE_INFINITY
  readonly host: MemberHost
  #leadership: Leadership | undefined
  #route: (LeaderRoute & { readonly leader: StorePeer }) | undefined
  #now: number

  constructor(contents: StoreContents, host: MemberHost) {
    const { runtime, peerTable, client } = host
    this.host = host
    this.#now = runtime.env.clock.monotonic()
    const options = {
      id: peerTable.own.status.member,
      name: peerTable.own.peer.name,
      baseHeartbeatMs: heartbeatFor(host.options.leaseMs),
      random: () => runtime.env.random(),
      send: this.send.bind(this),
    }
    this.copy = new StoreCopy(new Raft(options, contents, this.#now), contents, client)
  }

  get leadership(): Leadership | undefined {
    if (this.#leadership?.replication !== this.copy.raft.replication) this.#leadership = undefined
    return this.#leadership
  }

  get deadline(): number {
    const { deadline } = this.copy.raft
    return Math.min(deadline, this.leadership?.deadline ?? deadline)
  }

  /** The leader, if it has a majority as far as this node knows. */
  leader(): StorePeer | undefined {
    const { leader } = this.copy.raft
    const node = leader === undefined ? undefined : this.host.peerTable.find(leader)
    return node?.status.standing === 'leading' ? node : undefined
  }

  role(): MemberRole {
    const { raft, empty } = this.copy
    if (empty) return 'joining'
    if (raft.leader !== raft.id) return this.leader() === undefined ? 'leaderless' : 'following'
    return this.leadership?.established && raft.reachesMajority() ? 'leading' : 'leaderless'
  }

  disconnect(id: MemberId, now: number): void {
    this.copy.raft.disconnect(id, now)
    this.leadership?.disconnect(id)
  }

  send(to: MemberId, message: MemberMessage): void {
    const { peerTable } = this.host
    const node = peerTable.find(to)
    if (node === peerTable.own) this.receive(to, message, this.#now)
    else if (node !== undefined) this.host.post(node.peer, message)
  }

  receive(from: MemberId, message: MemberMessage, now: number): void {
    const { client } = this.host
    const { raft } = this.copy
    const leadership = 'term' in message && message.term === raft.term ? this.leadership : undefined
    switch (message.type) {
      case StoreMsg.Propose:
        if (leadership !== undefined) raft.propose(message.batch)
        break
      case StoreMsg.Query:
        leadership?.receiveQuery(from, message, now)
        break
      case StoreMsg.QueryResponse:
        client.queries.answered(message)
        break
      case StoreMsg.InstallSnapshot:
      case StoreMsg.Chunk:
        if (!this.copy.receiveSnapshot(message)) break
        this.send(from, { type: StoreMsg.ChunkAck, term: raft.term })
        break
      case StoreMsg.ChunkAck:
        leadership?.sendChunk(from)
        break
      case Msg.AppendEntries:
        // Lock holders must stop before this node acknowledges the expiry of their lease.
        for (const entry of message.term < raft.term ? [] : message.entries) {
          if (entry.type === 'expire') client.expiring(entry.lease)
        }
        raft.step(from, message, now)
        break
      default:
        raft.step(from, message, now)
    }
  }

  /** Does all that is due, and returns whether another pass is needed. */
  run(now: number): boolean {
    const { copy } = this
    const { raft } = copy
    const { client, peerTable } = this.host
    this.#now = now
    this.#updateIndispensable(now)
    this.#sendRequests()
    // Without a disk, everything counts as synced at once.
    if (!peerTable.own.status.disk) {
      raft.log.written = raft.log.lastIndex
      raft.saved(raft.hardState, raft.log.last)
    }
    const { hardState, log } = raft
    const { lastIndex } = log
    const wasCurrent = copy.current
    raft.flush(now)
    this.#startLeadership()
    const applied = copy.apply(this.host.runtime.env.clock, this.#applied)
    this.leadership?.run(now)
    client.queries.finish(copy)
    if (applied) {
      copy.compact()
      this.#updateIndispensable(now)
    }
    return (
      hardState !== raft.hardState ||
      lastIndex !== log.lastIndex ||
      wasCurrent !== copy.current ||
      copy.applied.index < raft.commit ||
      (applied && client.proposals.waiting)
    )
  }

  /**
   * Must run before this node acknowledges an entry: once it has acknowledged a third voter, a
   * lease can expire without it.
   *
   * If the current leader added that voter, it first waited for the holders to renew their leases
   * (see `VoterChanges`). If the entry is of an earlier term, they may not have renewed. But the
   * new leader needs this node's acknowledgement to commit its first entry, and only then starts
   * each lease's grace period. So this node can count on almost a grace period to renew.
   */
  #updateIndispensable(now: number): void {
    const { raft } = this.copy
    if (raft.indispensable()) this.indispensableUntil = Number.POSITIVE_INFINITY
    else if (this.indispensableUntil === Number.POSITIVE_INFINITY) {
      const inherited = (raft.log.termAt(raft.log.configurationIndex) ?? raft.term) < raft.term
      this.indispensableUntil = inherited ? now + RENEWAL_GRACE_MS : Number.NEGATIVE_INFINITY
    }
  }

  #startLeadership(): void {
    const { copy } = this
    const { replication, term } = copy.raft
    if (replication === undefined || this.leadership !== undefined) return
    this.#leadership = new Leadership(this, replication)
    this.host.runtime.log.info({ cluster: copy.cluster.id, term }, 'leads the store')
  }

  #sendRequests(): void {
    const leader = this.leader()
    if (leader === undefined) return
    const { raft, current } = this.copy
    const { term } = raft
    const { proposals, queries } = this.host.client
    if (this.#route?.leader !== leader || this.#route.term !== term) {
      this.#route = { leader, term, send: (message) => this.send(leader.status.member, message) }
    }
    if (current) proposals.send(this.#route)
    queries.send(this.#route, current)
  }

  readonly #applied: OnApplied = (index, entry, results) => {
    this.leadership?.applied(results, this.#now)
    if (entry.type === 'voters' && entry.configuration.outgoing === undefined) {
      const voters = entry.configuration.voters.map(({ name }) => name)
      this.host.runtime.log.info({ index, voters }, 'the voters have changed')
    }
    this.host.client.proposals.applied(entry, results)
  }
}
