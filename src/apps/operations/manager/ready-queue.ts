// The operations that one manager could take, and when. One of its own range is ready when it is
// due, and any other once it has been due and unreserved for a tenth of a lease. That follows from
// the ledger and the clock alone, so there is no wake-up to lose, and one that waits costs a timer
// and no more.

import { appContext, type Entry, ListNode, type Runtime, type Timer } from '../../../kit/index.js'
import { decodeRecord, type OperationRecord } from '../storage/record.js'
import type { OperationsCache } from './cache.js'

const REVIEWS_A_TURN = 500

export interface QueuedOperation {
  readonly id: string
  readonly entry: Entry
  readonly record: OperationRecord
}

interface Waiting extends QueuedOperation {
  /** On the monotonic clock. */
  readonly dueAt: number
  timer: Timer | undefined
  place: ListNode<Waiting> | undefined
}

export interface QueueConsumer {
  /** Its key on the roster. */
  readonly key: string
  canRun(record: OperationRecord): boolean
  isRunning(id: string): boolean
  /** There is something to take. */
  wake(): void
}

export class ReadyQueue {
  readonly #runtime: Runtime
  readonly #cache: OperationsCache
  readonly #consumer: QueueConsumer
  readonly #patienceMs: number
  readonly #waiting = new Map<string, Waiting>()
  readonly #own = new ListNode<Waiting>()
  readonly #neglected = new ListNode<Waiting>()
  #unreviewed: Iterator<string> | undefined = undefined

  constructor(runtime: Runtime, cache: OperationsCache, consumer: QueueConsumer) {
    this.#runtime = runtime
    this.#cache = cache
    this.#consumer = consumer
    this.#patienceMs = appContext(runtime).lease.ms / 10
  }

  /** Its own come first: while all managers are behind, they would only race for the others. */
  take(): QueuedOperation | undefined {
    const job = this.#own.first ?? this.#neglected.first
    if (job !== undefined) this.#forget(job)
    return job
  }

  review(id: string): void {
    const { open, reservations } = this.#cache
    const known = this.#waiting.get(id)
    const entry = open.get(id)
    if (known !== undefined) this.#forget(known)
    if (entry === undefined || reservations.holder(id) || this.#consumer.isRunning(id)) return
    const waiting = known?.entry === entry ? known : this.#read(id, entry)
    if (!this.#consumer.canRun(waiting.record)) return
    this.#waiting.set(id, waiting)
    const preferred =
      this.#cache.managerTable.preferredFor(id, waiting.record) ?? this.#consumer.key
    if (preferred === this.#consumer.key) this.#queue(waiting, this.#own, waiting.dueAt)
    else this.#queue(waiting, this.#neglected, waiting.dueAt + this.#patienceMs)
  }

  /** For when the roster has changed. `catchUp` does the work. */
  reviewAll(): void {
    this.#unreviewed = this.#cache.open.keys()
  }

  /** Does one turn's share of `reviewAll`, and says whether there is more. */
  catchUp(): boolean {
    for (let left = REVIEWS_A_TURN; left > 0 && this.#unreviewed !== undefined; left--) {
      const { done, value } = this.#unreviewed.next()
      if (done) this.#unreviewed = undefined
      else this.review(value)
    }
    return this.#unreviewed !== undefined
  }

  clear(): void {
    for (const waiting of this.#waiting.values()) this.#forget(waiting)
  }

  /** The clock of the node that set the wait may differ, but cannot make the wait longer. */
  #read(id: string, entry: Entry): Waiting {
    const { clock } = this.#runtime.env
    const record = decodeRecord(this.#runtime, entry.value)
    const passed = Math.max(0, clock.now() - record.changedAt)
    const dueAt = clock.monotonic() + Math.max(0, record.wait - passed)
    return { id, entry, record, dueAt, timer: undefined, place: undefined }
  }

  #queue(waiting: Waiting, queue: ListNode<Waiting>, readyAt: number): void {
    const { env, timers } = this.#runtime
    const ring = (): void => {
      waiting.place = queue.add(waiting)
      this.#consumer.wake()
    }
    if (readyAt <= env.clock.monotonic()) ring()
    else waiting.timer = timers.at(readyAt, { fire: ring }, true)
  }

  #forget(waiting: Waiting): void {
    this.#waiting.delete(waiting.id)
    if (waiting.timer !== undefined) this.#runtime.timers.cancel(waiting.timer)
    waiting.place?.remove()
    waiting.timer = undefined
    waiting.place = undefined
  }
}
