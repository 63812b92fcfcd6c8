// The queues of processes that wait for a lock. As in etcd's lock recipe, each standby has a ticket:
// a key under its node's lease. The standby with the oldest ticket is next. A ticket that is deleted
// with its lease is written again, at the end of the queue.

import type { Actor } from '../actor/actor.js'
import type { ListNode } from '../actor/collections/linked-list.js'
import type { ExitHook } from '../actor/ports.js'
import type { Runtime } from '../actor/runtime.js'
import { deadlineIn } from '../actor/scheduling/deadline.js'
import { hasCode } from '../env/errors.js'
import { retry } from '../store/retry.js'
import type { Entry } from '../store/store.js'
import type { NodeLease } from './node-lease.js'
import type { WatchCache } from './watch-cache.js'

interface Standby {
  readonly key: string
  readonly actor: Actor
  readonly payload: Uint8Array
  readonly resolve: () => void
  readonly exitHook: ListNode<ExitHook>
}

export class Standbys {
  readonly #runtime: Runtime
  readonly #cache: WatchCache
  readonly #lease: NodeLease
  readonly #localPrefix: string
  /** This node's standbys, by ticket. */
  readonly #local = new Map<string, Standby>()
  /** For each key, its tickets in the store. */
  readonly #queues = new Map<string, Map<string, Entry>>()
  /** For each key, the tickets of each local process that waits for it. */
  readonly #waiting = new Map<string, Map<Actor, string[]>>()
  readonly #syncing = new Set<string>()
  #ticketsMade = 0

  constructor(runtime: Runtime, cache: WatchCache, lease: NodeLease, prefix: string) {
    this.#runtime = runtime
    this.#cache = cache
    this.#lease = lease
    this.#localPrefix = `${prefix}${runtime.origin.incarnation}/`
    const syncAll = (): void => {
      for (const ticket of this.#local.keys()) void this.#sync(ticket)
    }
    lease.observe({ lost: syncAll, voided: syncAll })
  }

  add(actor: Actor, key: string, payload: Uint8Array, resolve: () => void): void {
    const ticket = this.#localPrefix + String(++this.#ticketsMade).padStart(12, '0')
    const exitHook = actor.addExitHook({ onExit: () => this.#remove(key, actor) })
    this.#local.set(ticket, { key, actor, payload, resolve, exitHook })
    const waiting = this.#waiting.get(key) ?? new Map<Actor, string[]>()
    this.#waiting.set(key, waiting.set(actor, [...(waiting.get(actor) ?? []), ticket]))
    void this.#sync(ticket)
  }

  /** `actor` holds the lock now, as the oldest standby or through a transfer. */
  acquired(key: string, actor: Actor): void {
    for (const standby of this.#remove(key, actor)) standby.resolve()
  }

  /** Whether a process on any node waits for the key. */
  has(key: string): boolean {
    return this.#queues.has(key)
  }

  /** The oldest standby, if it is on this node. */
  next(key: string): Standby | undefined {
    if (!this.#waiting.has(key)) return undefined
    let oldest: Entry | undefined
    for (const ticket of this.#queues.get(key)?.values() ?? []) {
      if (oldest === undefined || isOlder(ticket, oldest)) oldest = ticket
    }
    return oldest && this.#local.get(oldest.key)
  }

  /** Records that a ticket was written or deleted. Returns the key of its lock. */
  changed(ticket: string, entry: Entry | undefined, old: Entry | undefined): string {
    const key = Buffer.from(((entry ?? old) as Entry).value).toString()
    const queue = this.#queues.get(key) ?? new Map<string, Entry>()
    if (entry === undefined) queue.delete(ticket)
    else queue.set(ticket, entry)
    if (queue.size === 0) this.#queues.delete(key)
    else this.#queues.set(key, queue)
    if (ticket.startsWith(this.#localPrefix)) void this.#sync(ticket)
    return key
  }

  #remove(key: string, actor: Actor): Standby[] {
    const waiting = this.#waiting.get(key)
    const tickets = waiting?.get(actor) ?? []
    if (waiting?.delete(actor) && waiting.size === 0) this.#waiting.delete(key)
    return tickets.map((ticket) => {
      const standby = this.#local.get(ticket) as Standby
      standby.exitHook.remove()
      this.#local.delete(ticket)
      void this.#sync(ticket)
      return standby
    })
  }

  /** Writes or deletes the ticket, so that the store has it exactly while its process waits. */
  async #sync(ticket: string): Promise<void> {
    if (this.#syncing.has(ticket)) return
    this.#syncing.add(ticket)
    // The store must not get a request from within its own call of an observer or a watcher.
    await undefined
    const step = (): Promise<boolean> => this.#syncStep(ticket)
    while (await retry(this.#runtime, () => true, step));
  }

  /** Makes at most one request. Resolves with false if none was needed. */
  async #syncStep(ticket: string): Promise<boolean> {
    const standby = this.#local.get(ticket)
    const entry = this.#cache.get(ticket)
    const lease = this.#lease.current
    const present = entry !== undefined && entry.lease === lease
    if (present === (standby !== undefined)) {
      this.#syncing.delete(ticket)
      return false
    }
    const deadline = deadlineIn(this.#runtime)
    if (lease === undefined) await this.#lease.acquire(deadline)
    else {
      const next = standby && { value: Buffer.from(standby.key), lease }
      await this.#cache.compareAndSwap(ticket, entry, next, deadline).catch((error) => {
        if (!hasCode(error, 'notFound')) throw error
        this.#lease.expired(lease)
      })
    }
    return true
  }
}

function isOlder(ticket: Entry, other: Entry): boolean {
  return ticket.created === other.created ? ticket.key < other.key : ticket.created < other.created
}
