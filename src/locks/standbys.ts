// The queues of processes that wait for a key. Each has a ticket in the store, under its node's
// lease, and the oldest ticket is next. A ticket that goes with a lease is written again.

import type { Actor } from '../actor/actor.js'
import type { ListNode } from '../actor/collections/linked-list.js'
import type { ExitHook } from '../actor/ports.js'
import type { Runtime } from '../actor/runtime.js'
import { deadlineIn } from '../actor/scheduling/deadline.js'
import { hasCode } from '../env/errors.js'
import { recover } from '../store/retry.js'
import type { Entry } from '../store/store.js'
import type { NodeLease } from './node-lease.js'
import type { WatchCache } from './watch-cache.js'

export interface Standby {
  readonly key: string
  readonly actor: Actor
  readonly payload: Uint8Array
  readonly served: () => void
  readonly tie: ListNode<ExitHook>
}

export class Standbys {
  readonly #runtime: Runtime
  readonly #mirror: WatchCache
  readonly #lease: NodeLease
  readonly #ownPrefix: string
  /** This node's, by ticket. */
  readonly #own = new Map<string, Standby>()
  /** For each key, its tickets in the store. */
  readonly #queues = new Map<string, Map<string, Entry>>()
  /** For each key, the tickets of each process here that waits for it. */
  readonly #waiting = new Map<string, Map<Actor, string[]>>()
  readonly #mending = new Set<string>()
  #ticketsMade = 0

  constructor(runtime: Runtime, mirror: WatchCache, lease: NodeLease, prefix: string) {
    this.#runtime = runtime
    this.#mirror = mirror
    this.#lease = lease
    this.#ownPrefix = `${prefix}${runtime.origin.incarnation}/`
    const mendAll = (): void => {
      for (const ticket of this.#own.keys()) void this.#mend(ticket)
    }
    lease.observe({ lost: mendAll, voided: mendAll })
  }

  add(actor: Actor, key: string, payload: Uint8Array, served: () => void): void {
    const ticket = this.#ownPrefix + String(++this.#ticketsMade).padStart(12, '0')
    const tie = actor.addExitHook({ onExit: () => this.#remove(key, actor) })
    this.#own.set(ticket, { key, actor, payload, served, tie })
    const waiting = this.#waiting.get(key) ?? new Map<Actor, string[]>()
    this.#waiting.set(key, waiting.set(actor, [...(waiting.get(actor) ?? []), ticket]))
    void this.#mend(ticket)
  }

  /** `actor` holds the key now, in its turn or as a gift. */
  serve(key: string, actor: Actor): void {
    for (const standby of this.#remove(key, actor)) standby.served()
  }

  /** Whether a process on any node waits for the key. */
  has(key: string): boolean {
    return this.#queues.has(key)
  }

  /** The process whose turn is next, if it is on this node. */
  next(key: string): Standby | undefined {
    if (!this.#waiting.has(key)) return undefined
    let oldest: Entry | undefined
    for (const ticket of this.#queues.get(key)?.values() ?? []) {
      if (oldest === undefined || isOlder(ticket, oldest)) oldest = ticket
    }
    return oldest && this.#own.get(oldest.key)
  }

  /** A ticket has come or gone. Returns the key that it is for. */
  changed(ticket: string, entry: Entry | undefined, old: Entry | undefined): string {
    const key = Buffer.from(((entry ?? old) as Entry).value).toString()
    const queue = this.#queues.get(key) ?? new Map<string, Entry>()
    if (entry === undefined) queue.delete(ticket)
    else queue.set(ticket, entry)
    if (queue.size === 0) this.#queues.delete(key)
    else this.#queues.set(key, queue)
    if (ticket.startsWith(this.#ownPrefix)) void this.#mend(ticket)
    return key
  }

  #remove(key: string, actor: Actor): Standby[] {
    const waiting = this.#waiting.get(key)
    const tickets = waiting?.get(actor) ?? []
    if (waiting?.delete(actor) && waiting.size === 0) this.#waiting.delete(key)
    return tickets.map((ticket) => {
      const standby = this.#own.get(ticket) as Standby
      standby.tie.remove()
      this.#own.delete(ticket)
      void this.#mend(ticket)
      return standby
    })
  }

  /** Makes the store have the ticket exactly while its process waits. */
  async #mend(ticket: string): Promise<void> {
    if (this.#mending.has(ticket)) return
    this.#mending.add(ticket)
    // Not from within the store's own call of an observer or a watcher.
    await undefined
    for (;;) {
      const standby = this.#own.get(ticket)
      const entry = this.#mirror.get(ticket)
      const lease = this.#lease.current
      const present = entry !== undefined && entry.lease === lease
      if (present === (standby !== undefined)) break
      const limit = deadlineIn(this.#runtime)
      try {
        if (lease === undefined) await this.#lease.acquire(limit)
        else {
          const content = standby && { value: Buffer.from(standby.key), lease }
          await this.#mirror.compareAndSwap(ticket, entry, content, limit)
        }
      } catch (error) {
        if (lease !== undefined && hasCode(error, 'notFound')) this.#lease.expired(lease)
        else await recover(this.#runtime, error)
      }
    }
    this.#mending.delete(ticket)
  }
}

function isOlder(ticket: Entry, other: Entry): boolean {
  return ticket.created === other.created ? ticket.key < other.key : ticket.created < other.created
}
