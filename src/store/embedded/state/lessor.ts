// The lessor, as etcd calls it: when each lease expires, as the leader of one term sees it.
// Renewals are not in the log, so a new leader does not know them. But its voters tell it when the
// last leader lease ended, after which no renewal was given, and it counts every lease from then.

import { MAX_HEARTBEAT_MS } from '../../../raft/leader-lease.js'
import type { LeaseId } from '../../store.js'
import type { StoreState } from './state.js'

/** After an election or a stall, a holder gets this long to reach the leader. */
const GRACE_MS = 2000
/** A shorter lease would not outlast an election. */
export const MIN_LEASE_MS = 500

const HEARTBEATS_PER_LEASE = 10
const MIN_HEARTBEAT_MS = 100

/** The heartbeat interval at which an election is over well before a lease of `leaseMs` is. */
export function heartbeatFor(leaseMs: number): number {
  return Math.min(MAX_HEARTBEAT_MS, Math.max(MIN_HEARTBEAT_MS, leaseMs / HEARTBEATS_PER_LEASE))
}

export class Lessor {
  /** No lease expires before this time. */
  next = Number.POSITIVE_INFINITY
  readonly #state: StoreState
  /** A lease is removed from here when its expiry is proposed. */
  readonly #deadlines = new Map<LeaseId, number>()
  /** The end of the grace period of each lease that got one and has not been renewed since. */
  readonly #graced = new Map<LeaseId, number>()
  /** When a lease was last renewed out of a grace period. */
  #renewedInGraceAt = Number.NEGATIVE_INFINITY

  constructor(state: StoreState, leaderLeaseUntil: number, now: number) {
    this.#state = state
    for (const [id, { ms }] of state.leases) this.start(id, leaderLeaseUntil + ms)
    this.grace(now)
  }

  start(id: LeaseId, deadline: number): void {
    this.#deadlines.set(id, deadline)
    this.next = Math.min(this.next, deadline)
  }

  /** Returns the lease's length, 0 if it has ended, or undefined if its expiry is uncommitted. */
  renew(id: LeaseId, now: number): number | undefined {
    const lease = this.#state.leases.get(id)
    if (lease === undefined) return 0
    const deadline = this.#deadlines.get(id)
    if (deadline === undefined) return undefined
    this.#deadlines.set(id, Math.max(deadline, now + lease.ms))
    if (this.#graced.delete(id)) this.#renewedInGraceAt = now
    return lease.ms
  }

  /** A lease gets one grace period between renewals, so that it expires despite repeated stalls. */
  grace(now: number): void {
    for (const [id, deadline] of this.#deadlines) {
      if (this.#graced.has(id)) continue
      const until = now + Math.min(GRACE_MS, this.#state.leases.get(id)?.ms ?? 0)
      this.#graced.set(id, until)
      this.#deadlines.set(id, Math.max(deadline, until))
    }
  }

  /**
   * Whether some holder may still wait for its first renewal since a grace period began. A response
   * has reached its holder once a round that began after it is confirmed.
   */
  awaitsRenewals(confirmedRound: number, now: number): boolean {
    if (confirmedRound <= this.#renewedInGraceAt) return true
    return [...this.#graced.values()].some((until) => until > now)
  }

  /** The leases that have expired. Each is returned only once. */
  takeExpired(now: number): LeaseId[] {
    const expired: LeaseId[] = []
    this.next = Number.POSITIVE_INFINITY
    for (const [id, deadline] of this.#deadlines) {
      if (deadline > now) {
        this.next = Math.min(this.next, deadline)
        continue
      }
      this.#deadlines.delete(id)
      this.#graced.delete(id)
      if (this.#state.leases.has(id)) expired.push(id)
    }
    return expired
  }
}
