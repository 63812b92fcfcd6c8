// When each lease ends, as the leader of one term sees it. Renewals are not in the log, so a new
// leader does not know them. It does know, from its voters, the last moment at which an earlier
// leader can have given one, and counts every lease from then.

import type { LeaseId } from '../../store.js'
import type { StoreState } from './state.js'

/** After an election or a stall, a holder gets this long to reach the leader. */
const GRACE_MS = 2000
/** A shorter lease would not outlast an election. */
export const MIN_LEASE_MS = 500

export class LeaseClock {
  /** No lease ends before this. */
  next = Number.POSITIVE_INFINITY
  readonly #state: StoreState
  /** A lease whose end has been proposed is no longer here. */
  readonly #deadlines = new Map<LeaseId, number>()
  /** Those that were given grace, until when, and have not been renewed since. */
  readonly #graced = new Map<LeaseId, number>()
  /** When the last of those was renewed. */
  #rescuedAt = Number.NEGATIVE_INFINITY

  constructor(state: StoreState, renewalsUntil: number, now: number) {
    this.#state = state
    for (const [id, { ms }] of state.leases) this.start(id, renewalsUntil + ms)
    this.grace(now)
  }

  start(id: LeaseId, deadline: number): void {
    this.#deadlines.set(id, deadline)
    this.next = Math.min(this.next, deadline)
  }

  /** Returns the lease's length, 0 if it is gone, and nothing while its end is being decided. */
  renew(id: LeaseId, now: number): number | undefined {
    const lease = this.#state.leases.get(id)
    if (lease === undefined) return 0
    const deadline = this.#deadlines.get(id)
    if (deadline === undefined) return undefined
    this.#deadlines.set(id, Math.max(deadline, now + lease.ms))
    if (this.#graced.delete(id)) this.#rescuedAt = now
    return lease.ms
  }

  /** Once for each renewal, so that a leader which keeps stalling still ends a dead node's lease. */
  grace(now: number): void {
    for (const [id, deadline] of this.#deadlines) {
      if (this.#graced.has(id)) continue
      const until = now + Math.min(GRACE_MS, this.#state.leases.get(id)?.ms ?? 0)
      this.#graced.set(id, until)
      this.#deadlines.set(id, Math.max(deadline, until))
    }
  }

  /**
   * Whether some holder may still be waiting for its first renewal. One that has echoed a later
   * round has had its answer.
   */
  awaitsRenewals(confirmedRound: number, now: number): boolean {
    return (
      confirmedRound <= this.#rescuedAt || [...this.#graced.values()].some((until) => until > now)
    )
  }

  /** Each lease is returned once. */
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
