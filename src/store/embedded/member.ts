// This node as a member of one cluster: it passes messages to the Raft core, leads when that is
// elected, and takes the node's own requests to whoever leads.

import type { Runtime } from '../../actor/runtime.js'
import type { Peers } from '../../cluster/peers.js'
import type { MemberId } from '../../raft/configuration.js'
import { heartbeatFor } from '../../raft/heartbeat.js'
import type { LogEntry } from '../../raft/log.js'
import type { Lease } from '../store.js'
import type { Client } from './client/client.js'
import type { Route } from './client/proposals.js'
import { Leadership } from './leadership.js'
import type { Card } from './member-status.js'
import type { MemberMessage } from './messages.js'
import type { Contact, Roster } from './peer-table.js'
import { type Contents, Replica } from './replica.js'
import { MIN_LEASE_MS } from './state/lessor.js'
import type { Result } from './state/state.js'

/** Within the shortest grace, even if clocks run at different rates. */
const REPRIEVE_MS = 0.9 * MIN_LEASE_MS

export interface Surroundings {
  readonly runtime: Runtime
  readonly peers: Peers
  readonly roster: Roster
  readonly client: Client
  readonly leaseMs: number
  post(to: Contact, message: MemberMessage): void
}

export class Member {
  readonly replica: Replica
  /** Until when no lease can end unless this node hears of it first. */
  indispensableUntil = Number.NEGATIVE_INFINITY
  readonly #surroundings: Surroundings
  #leadership: Leadership | undefined
  #route: (Route & { readonly leader: Contact }) | undefined
  #now: number

  constructor(contents: Contents, surroundings: Surroundings) {
    const { runtime, roster, client, leaseMs } = surroundings
    this.#surroundings = surroundings
    this.#now = runtime.env.clock.monotonic()
    const options = {
      id: roster.own.card.member,
      name: roster.own.peer.name,
      beatMs: heartbeatFor(leaseMs),
      random: () => runtime.env.random(),
      send: this.#send,
    }
    const restored = (): void => {
      client.proposals.loseTrack()
      client.watches.restart(this.replica.state.revision)
    }
    this.replica = new Replica(
      contents,
      options,
      {
        changed: (revision, changes) => client.watches.changed(revision, changes),
        applied: (index, entry, results) => this.#applied(index, entry, results),
        expiring: (lease) => client.expiring(lease),
        restored,
      },
      this.#now,
    )
    if (!this.replica.empty) restored()
  }

  get leadership(): Leadership | undefined {
    if (this.#leadership?.replication !== this.replica.raft.replication)
      this.#leadership = undefined
    return this.#leadership
  }

  get deadline(): number {
    const { deadline } = this.replica.raft
    return Math.min(deadline, this.leadership?.deadline ?? deadline)
  }

  /** The leader, if it has a majority as far as this node knows. */
  leader(): Contact | undefined {
    const { leader } = this.replica.raft
    const contact = leader === undefined ? undefined : this.#surroundings.roster.find(leader)
    return contact?.card.standing === 'leading' ? contact : undefined
  }

  standing(): Card['standing'] {
    const { raft, empty } = this.replica
    if (empty) return 'joining'
    if (raft.leader !== raft.id) return this.leader() === undefined ? 'leaderless' : 'following'
    return this.leadership?.established && raft.reachesMajority() ? 'leading' : 'leaderless'
  }

  disconnect(id: MemberId, now: number): void {
    this.replica.raft.disconnect(id, now)
    this.leadership?.disconnect(id)
  }

  receive(from: MemberId, message: MemberMessage, now: number): void {
    const { client } = this.#surroundings
    const { raft } = this.replica
    const leadership = 'term' in message && message.term === raft.term ? this.leadership : undefined
    switch (message.type) {
      case 'propose':
        if (leadership !== undefined) raft.propose(message.batch)
        break
      case 'ask':
        leadership?.ask(from, message, now)
        break
      case 'answer':
        client.questions.answered(message)
        break
      case 'snapshot':
      case 'piece':
        if (this.replica.receiveSnapshot(message))
          this.#send(from, { type: 'more', term: raft.term })
        break
      case 'more':
        leadership?.sendPiece(from)
        break
      case 'append':
        for (const entry of message.term < raft.term ? [] : message.entries) {
          if (entry.type === 'expire') client.expiring(entry.lease)
        }
        raft.step(from, message, now)
        break
      default:
        raft.step(from, message, now)
        break
    }
  }

  /** Does what is due, and returns whether more is. */
  run(now: number): boolean {
    const { replica } = this
    const { raft } = replica
    const { client, roster } = this.#surroundings
    this.#now = now
    this.#reckonIndispensable(now)
    this.#sendRequests()
    // Without a disk there is nothing to wait for.
    if (!roster.own.card.disk) {
      raft.log.written = raft.log.lastIndex
      raft.saved(raft.ballot, raft.log.last)
    }
    const { ballot, log } = raft
    const { lastIndex } = log
    const wasCurrent = replica.current
    raft.flush(now)
    this.#takeOffice()
    const applied = replica.apply(this.#surroundings.runtime.env.clock)
    this.leadership?.run(now)
    client.questions.finish(replica)
    if (applied) {
      replica.compact()
      this.#reckonIndispensable(now)
    }
    return (
      ballot !== raft.ballot ||
      lastIndex !== log.lastIndex ||
      wasCurrent !== replica.current ||
      replica.applied.index < raft.commit ||
      (applied && client.proposals.waiting)
    )
  }

  /**
   * It must be up to date before this node acknowledges anything. If a third voter comes with an
   * entry of an earlier term, the leader cannot take up its work before that acknowledgement, and
   * then gives every lease grace. That is time enough for a renewal after a long split.
   */
  #reckonIndispensable(now: number): void {
    const { raft } = this.replica
    if (raft.indispensable()) this.indispensableUntil = Number.POSITIVE_INFINITY
    else if (this.indispensableUntil === Number.POSITIVE_INFINITY) {
      const inherited = (raft.log.termAt(raft.log.configurationIndex) ?? raft.term) < raft.term
      this.indispensableUntil = inherited ? now + REPRIEVE_MS : Number.NEGATIVE_INFINITY
    }
  }

  #takeOffice(): void {
    const { replica } = this
    const { replication, term, id } = replica.raft
    if (replication === undefined || this.leadership !== undefined) return
    const { runtime, peers, roster, client } = this.#surroundings
    this.#leadership = new Leadership(replica, replication, {
      roster,
      seeds: () => peers.seeds().values(),
      send: this.#send,
      expiring: (lease) => client.expiring(lease),
    })
    client.witness?.elected(replica.cluster, term, id)
    runtime.log.info({ cluster: replica.cluster.id, term }, 'leads the store')
  }

  #sendRequests(): void {
    const leader = this.leader()
    if (leader === undefined) return
    const { raft, current } = this.replica
    const { term } = raft
    const { proposals, questions } = this.#surroundings.client
    if (this.#route?.leader !== leader || this.#route.term !== term) {
      this.#route = { leader, term, send: (message) => this.#send(leader.card.member, message) }
    }
    if (current) proposals.send(this.#route)
    questions.send(this.#route, current)
  }

  #applied(index: number, entry: LogEntry, results: readonly Result[]): void {
    const { client } = this.#surroundings
    const { leadership } = this
    if (leadership !== undefined) {
      for (const result of results) if (isLease(result)) leadership.granted(result, this.#now)
    }
    if (entry.type === 'voters' && entry.configuration.outgoing === undefined) {
      const voters = entry.configuration.voters.map(({ name }) => name)
      this.#surroundings.runtime.log.info({ index, voters }, 'the voters have changed')
    }
    client.witness?.applied(this.replica.cluster, index, entry)
    client.proposals.applied(entry, results)
  }

  readonly #send = (to: MemberId, message: MemberMessage): void => {
    const { roster, post, client } = this.#surroundings
    client.witness?.sent(this.replica.cluster, this.replica.raft.id, to, message)
    const contact = roster.find(to)
    if (contact === roster.own) this.receive(to, message, this.#now)
    else if (contact !== undefined) post(contact, message)
  }
}

function isLease(result: Result): result is Lease {
  return typeof result === 'object' && 'ms' in result
}
