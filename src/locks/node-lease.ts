// The node's one lease, under which all its locks are held. It is requested when first needed.
//
// The node counts the lease from when a renewal was sent, and the store from when it arrived, so the
// lease runs out on the node first. The node then ends every lock holder. A holder that was paused
// past that moment is ended by its guard, before it can act. Beyond the first thousand, holders are
// ended in slices; until then their guard refuses them, even if the node has a new lease.

import type { Actor } from '../actor/actor.js'
import type { Guard } from '../actor/ports.js'
import type { Runtime } from '../actor/runtime.js'
import { type Deadline, deadlineIn, pause, within } from '../actor/scheduling/deadline.js'
import { forEach, inSlices } from '../actor/scheduling/slices.js'
import type { Timer, TimerHandler } from '../actor/scheduling/timers.js'
import { ignore, stopped } from '../actor/scheduling/wait.js'
import { isTransient, noQuorum } from '../store/errors.js'
import { RETRY_MS, retry } from '../store/retry.js'
import type { Lease, LeaseId, Store } from '../store/store.js'

const HOLDERS_LOGGED = 20
const ENDED_AT_ONCE = 1000

/** Enough that a partition of half the lease and an election leave time for one more renewal. */
const RENEWALS_PER_LEASE = 8
/** The rest of the lease is a margin for late timers and for clock drift. */
const TRUSTED_FRACTION = 0.98
const MIN_GRANT_TIMEOUT_MS = 500
/** A node that stops without a majority leaves its lease to expire. */
const REVOKE_ON_STOP_MS = 500

export interface LeaseObserver {
  /** The lease is gone, and its holders can act no more. */
  lost(): void
  /** The store was replaced, so the lease is void. Its holders may act until `deadline`. */
  voided(deadline: Deadline): void
}

export class NodeLease implements TimerHandler {
  /** The `lease` option. */
  readonly ms: number
  /** Called with each new lease. */
  onGranted: (lease: LeaseId) => void = ignore
  readonly #runtime: Runtime
  readonly #store: Store
  /** The lock holders, each with the number of its locks. */
  #holders = new Map<Actor, number>()
  /** The guard of `#holders`. Both are replaced when a lease is lost. */
  #guard = this.#newGuard()
  readonly #observers: LeaseObserver[] = []
  #lease: Lease | undefined = undefined
  #validUntil = Number.NEGATIVE_INFINITY
  #timer: Timer | undefined = undefined
  #granting: Promise<void> | undefined = undefined
  #replacements = 0
  #closed = false

  constructor(runtime: Runtime, store: Store, ms: number) {
    this.#runtime = runtime
    this.#store = store
    this.ms = ms
    store.observe({ replaced: () => this.#storeReplaced(), expiring: (id) => this.expired(id) })
  }

  /** The lease, perhaps one that has just run out. */
  get id(): LeaseId | undefined {
    return this.#lease?.id
  }

  /** The lease, if the node has one that has not run out. */
  get current(): LeaseId | undefined {
    return this.#lease !== undefined && this.permits() ? this.#lease.id : undefined
  }

  async acquire(deadline: Deadline): Promise<LeaseId> {
    for (;;) {
      const { current } = this
      if (current !== undefined) return current
      if (this.#closed) throw stopped('shutdown')
      this.#granting ??= this.#grant().finally(() => {
        this.#granting = undefined
      })
      await within(this.#runtime, deadline, this.#granting, noQuorum)
    }
  }

  /** Whether lock holders may act. If the lease has run out, this call ends them. */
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

  /** The store has reported that the lease `id` is gone or about to expire. */
  expired(id: LeaseId): void {
    if (id === this.#lease?.id) this.#lose()
  }

  /** Ends every lock holder, and frees all their locks in one write. */
  async close(): Promise<void> {
    this.#closed = true
    const lease = this.#drop()
    if (lease === undefined) return
    await this.#store.revoke(lease.id, deadlineIn(this.#runtime, REVOKE_ON_STOP_MS)).catch(ignore)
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
    const replacements = this.#replacements
    const sentAt = runtime.env.clock.monotonic()
    try {
      const deadline = deadlineIn(runtime, Math.max(this.ms / 2, MIN_GRANT_TIMEOUT_MS))
      const lease = await this.#store.grant(this.ms, deadline)
      // Ends the holders of a void lease whose time is over, which the new lease would revive.
      this.permits()
      if (replacements !== this.#replacements || this.#closed) return
      this.#lease = lease
      this.#validUntil = sentAt + lease.ms * TRUSTED_FRACTION
      this.#schedule(lease)
      this.onGranted(lease.id)
      const late = runtime.env.clock.monotonic() - sentAt > lease.ms / RENEWALS_PER_LEASE
      if (late) void this.#renew(lease)
    } catch (error) {
      if (!isTransient(error)) throw error
      await pause(runtime, RETRY_MS)
    }
  }

  /** Renewals overlap, so that one which hangs delays no other. */
  async #renew({ id, ms }: Lease): Promise<void> {
    const sentAt = this.#runtime.env.clock.monotonic()
    try {
      const renewed = await this.#store.renew(id, { at: sentAt + ms / 2 })
      if (renewed === undefined) this.expired(id)
      else if (id === this.#lease?.id) {
        this.#validUntil = Math.max(this.#validUntil, sentAt + renewed.ms * TRUSTED_FRACTION)
      }
    } catch (error) {
      if (isTransient(error) || this.#closed) return
      this.#runtime.log.error({ err: error }, "the node's lease could not be renewed")
    }
  }

  #schedule({ ms }: Lease): void {
    const now = this.#runtime.env.clock.monotonic()
    const end = Math.max(this.#validUntil, this.#store.indispensableUntil())
    this.#setTimer(Math.min(now + ms / RENEWALS_PER_LEASE, end))
  }

  #setTimer(deadline: number | undefined): void {
    const { timers } = this.#runtime
    if (this.#timer !== undefined) timers.cancel(this.#timer)
    this.#timer = deadline === undefined ? undefined : timers.at(deadline, this, false)
  }

  #storeReplaced(): void {
    // `permits` comes before the increment, which then cancels any revocation that it starts: in the
    // new store, the same lease id may be another node's.
    const valid = this.permits()
    this.#replacements++
    if (!valid) return
    // The old store cannot free the locks before this deadline, and never if it needs this node.
    const deadline = this.#indispensable()
      ? deadlineIn(this.#runtime, this.ms)
      : { at: this.#validUntil }
    this.#lease = undefined
    this.#validUntil = deadline.at
    this.#setTimer(deadline.at)
    for (const observer of this.#observers) observer.voided(deadline)
  }

  #drop(): Lease | undefined {
    const lease = this.#lease
    this.#lease = undefined
    this.#validUntil = Number.NEGATIVE_INFINITY
    this.#setTimer(undefined)
    const holders = this.#holders
    this.#holders = new Map()
    this.#guard = this.#newGuard()
    // A holder with an AbortSignal ends at once, since no guard stops the work that has the signal.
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

  /** The store may still have the lease, and would keep its locks from others until it expires. */
  async #revoke(id: LeaseId): Promise<void> {
    const runtime = this.#runtime
    const replacements = this.#replacements
    // The store must not get a request from within its own call of `expiring`.
    await undefined
    const wanted = (): boolean => replacements === this.#replacements && !this.#closed
    await retry(runtime, wanted, () => this.#store.revoke(id, deadlineIn(runtime)))
  }
}

function endHolder(actor: Actor): void {
  actor.end('nameLost')
}
