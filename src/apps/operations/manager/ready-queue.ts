// The unreserved operations that one manager can run, each queued from the time when it may be taken.
// An operation in the manager's own range is ready when it is due. Any other is ready a tenth of a
// lease later (work stealing). The queue is derived from the cache and the clock alone, so there is
// no notification to lose, and a waiting operation costs only a timer.

import {
  type Actor,
  appContext,
  type Entry,
  forEach,
  inSlices,
  ListNode,
  type Runtime,
  runAs,
  type Timer,
} from '../../../kit/index.js'
import { decodeRecord, type OperationRecord } from '../storage/record.js'
import type { OperationsCache } from './cache.js'

export interface QueuedOperation {
  readonly id: string
  readonly entry: Entry
  readonly record: OperationRecord
}

interface Waiting extends QueuedOperation {
  /** On the monotonic clock. */
  readonly dueAt: number
  timer: Timer | undefined
  listNode: ListNode<Waiting> | undefined
}

export interface QueueConsumer {
  /** The manager's key in the manager table. */
  readonly key: string
  canRun(record: OperationRecord): boolean
  isRunning(id: string): boolean
  /** Called when an operation has become ready. */
  wake(): void
}

export class ReadyQueue {
  readonly #manager: Actor
  readonly #runtime: Runtime
  readonly #cache: OperationsCache
  readonly #consumer: QueueConsumer
  readonly #stealAfterMs: number
  readonly #waiting = new Map<string, Waiting>()
  readonly #own = new ListNode<Waiting>()
  readonly #stealable = new ListNode<Waiting>()
  /** Counts the calls of `#reviewAll`, so that each cancels the one before it. */
  #pass = 0

  constructor(manager: Actor, cache: OperationsCache, consumer: QueueConsumer) {
    this.#manager = manager
    this.#runtime = manager.runtime
    this.#cache = cache
    this.#consumer = consumer
    this.#stealAfterMs = appContext(manager.runtime).lease.ms / 10
    const unobserve = cache.observe({
      operationChanged: (id) => this.review(id),
      managersChanged: () => this.#reviewAll(),
    })
    manager.addExitHook({
      onExit: () => {
        unobserve()
        for (const waiting of this.#waiting.values()) this.#remove(waiting)
      },
    })
    this.#reviewAll()
  }

  /** The manager's own range comes first: if all managers are busy, stealing only causes races. */
  take(): QueuedOperation | undefined {
    const first = this.#own.first ?? this.#stealable.first
    if (first !== undefined) this.#remove(first)
    return first
  }

  /** Queues, moves or removes the operation, according to what the cache has now. */
  review(id: string): void {
    runAs(this.#manager, () => this.#review(id))
  }

  #reviewAll(): void {
    const pass = ++this.#pass
    const steps = forEach(this.#cache.open.keys(), (id) => {
      const cancelled = pass !== this.#pass || !this.#manager.isLive()
      return cancelled || this.#review(id)
    })
    runAs(this.#manager, () => inSlices(this.#runtime, steps))
  }

  #review(id: string): void {
    const { open, reservations } = this.#cache
    const known = this.#waiting.get(id)
    const entry = open.get(id)
    if (known !== undefined) this.#remove(known)
    if (entry === undefined || reservations.holder(id) || this.#consumer.isRunning(id)) return
    const waiting = known?.entry === entry ? known : this.#read(id, entry)
    if (!this.#consumer.canRun(waiting.record)) return
    this.#waiting.set(id, waiting)
    const preferred =
      this.#cache.managerTable.preferredFor(id, waiting.record) ?? this.#consumer.key
    if (preferred === this.#consumer.key) this.#enqueueAt(waiting, this.#own, waiting.dueAt)
    else this.#enqueueAt(waiting, this.#stealable, waiting.dueAt + this.#stealAfterMs)
  }

  /** The wait was set by another node's wall clock, whose skew may shorten it but never extend it. */
  #read(id: string, entry: Entry): Waiting {
    const { clock } = this.#runtime.env
    const record = decodeRecord(this.#runtime, entry.value)
    const passed = Math.max(0, clock.now() - record.changedAt)
    const dueAt = clock.monotonic() + Math.max(0, record.wait - passed)
    return { id, entry, record, dueAt, timer: undefined, listNode: undefined }
  }

  #enqueueAt(waiting: Waiting, queue: ListNode<Waiting>, readyAt: number): void {
    const { env, timers } = this.#runtime
    const fire = (): void => {
      waiting.listNode = queue.add(waiting)
      this.#consumer.wake()
    }
    if (readyAt <= env.clock.monotonic()) fire()
    else waiting.timer = timers.at(readyAt, { fire }, true)
  }

  #remove(waiting: Waiting): void {
    this.#waiting.delete(waiting.id)
    if (waiting.timer !== undefined) this.#runtime.timers.cancel(waiting.timer)
    waiting.listNode?.remove()
    waiting.timer = undefined
    waiting.listNode = undefined
  }
}
