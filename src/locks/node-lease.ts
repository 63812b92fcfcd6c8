// The node's one lease, under which all its names are held. It is taken when it is first needed.
//
// The node counts the lease from when a renewal was sent, and the store from when it arrived, so
// the node's count ends first. At that moment every holder is ended. A holder that was paused
// past it is ended by its guard, before it can act. Of a great many holders most are ended in
// slices, and until then their guard refuses them too, also once the node has a new lease.

import type { Actor } from '../actor/actor.js'
import type { Guard } from '../actor/ports.js'
import type { Runtime } from '../actor/runtime.js'
import type { Deadline } from '../actor/scheduling/deadline.js'
import { deadlineIn, pause, within } from '../actor/scheduling/deadline.js'
import { forEach, inSlices } from '../actor/scheduling/slices.js'
import type { Timer, TimerHandler } from '../actor/scheduling/timers.js'
import { ignore, stopped } from '../actor/scheduling/wait.js'
import { isTransient, noQuorum } from '../store/errors.js'
import { RETRY_MS, recover } from '../store/retry.js'
import type { Lease, LeaseId, Store } from '../store/store.js'

const HOLDERS_LOGGED = 20
const ENDED_AT_ONCE = 1000

/** So many that a cut of half the lease, and an election after it, leave time for one more. */
const RENEWALS_PER_LEASE = 8
/** The rest is for a timer that is late, and for clocks that run at different rates. */
const TRUSTED_SHARE = 0.98
const SHORTEST_GRANT_LIMIT_MS = 500
/** A node that stops without a majority leaves its lease to expire. */
const FAREWELL_MS = 500

export interface LeaseObserver {
  /** The lease is gone, and its holders can act no more. */
  lost(): void
  /** The lease is void in the node's new cluster. Holders may act until `limit`. */
  voided(limit: Deadline): void
}

export class NodeLease implements TimerHandler {
  /** The `lease` option. */
  readonly ms: number
  /** Called with each new lease. */
  granted: (lease: LeaseId) => void = ignore
  readonly #runtime: Runtime
  readonly #store: Store
  /** With how many claims each has. */
  #holders = new Map<Actor, number>()
  /** The guard of `#holders`. Both are replaced when a lease is lost. */
  #guard = this.#newGuard()
  readonly #observers: LeaseObserver[] = []
  #lease: Lease | undefined = undefined
  #validUntil = Number.NEGATIVE_INFINITY
  #timer: Timer | undefined = undefined
  #granting: Promise<void> | undefined = undefined
  #moves = 0
  #closed = false

  constructor(runtime: Runtime, store: Store, ms: number) {
    this.#runtime = runtime
    this.#store = store
    this.ms = ms
    store.observe({ replaced: () => this.#move(), expiring: (id) => this.expired(id) })
  }

  /** The lease, perhaps one that has just run out. */
  get id(): LeaseId | undefined {
    return this.#lease?.id
  }

  /** The lease, if the node has one that has not run out. */
  get current(): LeaseId | undefined {
    return this.#lease !== undefined && this.permits() ? this.#lease.id : undefined
  }

  async acquire(limit: Deadline): Promise<LeaseId> {
    for (;;) {
      const { current } = this
      if (current !== undefined) return current
      if (this.#closed) throw stopped('shutdown')
      this.#granting ??= this.#grant().finally(() => {
        this.#granting = undefined
      })
      await within(this.#runtime, limit, this.#granting, noQuorum)
    }
  }

  permits(): boolean {
    if (this.#runtime.env.clock.monotonic() < this.#validUntil || this.#indispensable()) return true
    this.#lose()
    return false
  }

  /** Makes `actor` end with the lease, until `unguard` has been called as often. */
  guard(actor: Actor): void {
    this.#holders.set(actor, (this.#holders.get(actor) ?? 0) + 1)
    actor.guard ??= this.#guard
  }

  unguard(actor: Actor): void {
    const count = this.#holders.get(actor) ?? 0
    if (count > 1) this.#holders.set(actor, count - 1)
    else {
      this.#holders.delete(actor)
      if (actor.guard === this.#guard) actor.guard = undefined
    }
  }

  observe(observer: LeaseObserver): void {
    this.#observers.push(observer)
  }

  /** The store has said that this lease is over. */
  expired(id: LeaseId): void {
    if (id === this.#lease?.id) this.#lose()
  }

  /** Frees every name of the node at once. */
  async close(): Promise<void> {
    this.#closed = true
    const lease = this.#drop()
    if (lease === undefined) return
    await this.#store.revoke(lease.id, deadlineIn(this.#runtime, FAREWELL_MS)).catch(ignore)
  }

  fire(): void {
    const lease = this.#lease
    if (!this.permits() || lease === undefined) return
    void this.#renew(lease)
    this.#schedule(lease)
  }

  #newGuard(): Guard {
    const guard = {
      permits: (actor: Actor): boolean => {
        if (guard === this.#guard && this.permits()) return true
        endHolder(actor)
        return false
      },
    }
    return guard
  }

  #indispensable(): boolean {
    if (this.#lease === undefined) return false
    return this.#runtime.env.clock.monotonic() < this.#store.indispensableUntil()
  }

  async #grant(): Promise<void> {
    const runtime = this.#runtime
    const moves = this.#moves
    const sentAt = runtime.env.clock.monotonic()
    try {
      const limit = deadlineIn(runtime, Math.max(this.ms / 2, SHORTEST_GRANT_LIMIT_MS))
      const lease = await this.#store.grant(this.ms, limit)
      // Holders that were carried over from another cluster must not outlast their time.
      this.permits()
      if (moves !== this.#moves || this.#closed) return
      this.#lease = lease
      this.#validUntil = sentAt + lease.ms * TRUSTED_SHARE
      this.#schedule(lease)
      this.granted(lease.id)
      const late = runtime.env.clock.monotonic() - sentAt > lease.ms / RENEWALS_PER_LEASE
      if (late) void this.#renew(lease)
    } catch (error) {
      if (!isTransient(error)) throw error
      await pause(runtime, RETRY_MS)
    }
  }

  /** Renewals overlap, so that one which hangs holds up no other. */
  async #renew({ id, ms }: Lease): Promise<void> {
    const sentAt = this.#runtime.env.clock.monotonic()
    try {
      const renewed = await this.#store.renew(id, { at: sentAt + ms / 2 })
      if (renewed === undefined) this.expired(id)
      else if (id === this.#lease?.id) {
        this.#validUntil = Math.max(this.#validUntil, sentAt + renewed.ms * TRUSTED_SHARE)
      }
    } catch (error) {
      if (isTransient(error) || this.#closed) return
      this.#runtime.log.error({ err: error }, "the node's lease could not be renewed")
    }
  }

  #schedule({ ms }: Lease): void {
    const now = this.#runtime.env.clock.monotonic()
    const end = Math.max(this.#validUntil, this.#store.indispensableUntil())
    this.#ringAt(Math.min(now + ms / RENEWALS_PER_LEASE, end))
  }

  #ringAt(deadline: number | undefined): void {
    const { timers } = this.#runtime
    if (this.#timer !== undefined) timers.cancel(this.#timer)
    this.#timer = deadline === undefined ? undefined : timers.at(deadline, this, false)
  }

  #move(): void {
    // Before the count: a lease that ends here is not to be revoked in the new cluster, where its
    // number may be that of another node's.
    const valid = this.permits()
    this.#moves++
    if (!valid) return
    // The cluster that it left cannot free the names sooner; without this node's vote, not at all.
    const limit = this.#indispensable()
      ? deadlineIn(this.#runtime, this.ms)
      : { at: this.#validUntil }
    this.#lease = undefined
    this.#validUntil = limit.at
    this.#ringAt(limit.at)
    for (const observer of this.#observers) observer.voided(limit)
  }

  #drop(): Lease | undefined {
    const lease = this.#lease
    this.#lease = undefined
    this.#validUntil = Number.NEGATIVE_INFINITY
    this.#ringAt(undefined)
    const holders = this.#holders
    this.#holders = new Map()
    this.#guard = this.#newGuard()
    // No guard stops the work that was given a holder's signal, so that holder cannot wait.
    let seen = 0
    for (const actor of holders.keys()) {
      if (++seen <= ENDED_AT_ONCE || actor.hasSignal) endHolder(actor)
    }
    if (seen > ENDED_AT_ONCE) void inSlices(this.#runtime, forEach(holders.keys(), endHolder))
    return lease
  }

  #lose(): void {
    if (this.#validUntil === Number.NEGATIVE_INFINITY) return
    const holders = this.#holders.size
    const first: Actor[] = []
    for (const actor of this.#holders.keys()) if (first.push(actor) === HOLDERS_LOGGED) break
    const names = first.flatMap((actor) => this.#runtime.names.globalNamesOf(actor))
    const lease = this.#drop()
    if (holders > 0) {
      const message = 'the lease ran out without a majority; holders of global names were ended'
      this.#runtime.log.warn({ holders, names }, message)
    }
    if (lease !== undefined) void this.#revoke(lease.id)
    for (const observer of this.#observers) observer.lost()
  }

  /** The store may still have the lease, and would keep its names from others for a while. */
  async #revoke(id: LeaseId): Promise<void> {
    const runtime = this.#runtime
    const moves = this.#moves
    // Not from within the store's own call of `expiring`.
    await undefined
    while (moves === this.#moves && !this.#closed) {
      try {
        return await this.#store.revoke(id, deadlineIn(runtime))
      } catch (error) {
        await recover(runtime, error)
      }
    }
  }
}

function endHolder(actor: Actor): void {
  actor.end('nameLost')
}
