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
  runAs,
  type Timer,
} from '../../../kit/index.js'
import type { Definitions } from '../definition.js'
import { decodeRecord, type OperationRecord } from '../storage/record.js'
import { OperationsCache } from './cache.js'
import { knowsNextStep } from './progress.js'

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

interface Consumer {
  /** The manager's key in the manager table. */
  readonly key: string
  readonly definitions: Definitions
  /** Called when an operation has become ready. */
  wake(): void
}

export class ReadyQueue {
  /** The ids that have been taken and not put back. */
  readonly taken = new Set<string>()
  readonly #manager: Actor
  readonly #cache: OperationsCache
  readonly #consumer: Consumer
  readonly #stealAfterMs: number
  readonly #waiting = new Map<string, Waiting>()
  readonly #own = new ListNode<Waiting>()
  readonly #stealable = new ListNode<Waiting>()
  /** Counts the calls of `#reviewAll`, so that each cancels the one before it. */
  #pass = 0

  constructor(manager: Actor, consumer: Consumer) {
    this.#manager = manager
    this.#cache = manager.runtime.demand(OperationsCache)
    this.#consumer = consumer
    this.#stealAfterMs = appContext(manager.runtime).lease.ms / 10
    const unobserve = this.#cache.observe({
      operationChanged: (id) => runAs(manager, () => this.#review(id)),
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
    if (first === undefined) return undefined
    this.#remove(first)
    this.taken.add(first.id)
    return first
  }

  /** Queues a taken operation again, unless it has ended or another manager has reserved it. */
  putBack(id: string): void {
    this.taken.delete(id)
    this.#review(id)
  }

  #reviewAll(): void {
    const pass = ++this.#pass
    const steps = forEach(this.#cache.open.keys(), (id) => {
      const cancelled = pass !== this.#pass || !this.#manager.isLive()
      return cancelled || this.#review(id)
    })
    runAs(this.#manager, () => inSlices(this.#manager.runtime, steps))
  }

  /** Queues, moves or removes the operation, according to what the cache has now. */
  #review(id: string): void {
    const { key, definitions } = this.#consumer
    const { open, reservations } = this.#cache
    const known = this.#waiting.get(id)
    const entry = open.get(id)
    if (known !== undefined) this.#remove(known)
    if (entry === undefined || reservations.holder(id) || this.taken.has(id)) return
    const waiting = known?.entry === entry ? known : this.#read(id, entry)
    const { record } = waiting
    if (!knowsNextStep(record, definitions.get(record.name)?.steps)) return
    this.#waiting.set(id, waiting)
    const preferred = this.#cache.managerTable.preferredFor(id, record) ?? key
    if (preferred === key) this.#enqueueAt(waiting, this.#own, waiting.dueAt)
    else this.#enqueueAt(waiting, this.#stealable, waiting.dueAt + this.#stealAfterMs)
  }

  /** The wait was set by another node's wall clock, whose skew may shorten it but never extend it. */
  #read(id: string, entry: Entry): Waiting {
    const { clock } = this.#manager.runtime.env
    const record = decodeRecord(this.#manager.runtime, entry.value)
    const passed = Math.max(0, clock.now() - record.changedAt)
    const dueAt = clock.monotonic() + Math.max(0, record.wait - passed)
    return { id, entry, record, dueAt, timer: undefined, listNode: undefined }
  }

  #enqueueAt(waiting: Waiting, queue: ListNode<Waiting>, readyAt: number): void {
    const { env, timers } = this.#manager.runtime
    const fire = (): void => {
      waiting.listNode = queue.add(waiting)
      this.#consumer.wake()
    }
    if (readyAt <= env.clock.monotonic()) fire()
    else waiting.timer = timers.at(readyAt, { fire }, true)
  }

  #remove(waiting: Waiting): void {
    this.#waiting.delete(waiting.id)
    if (waiting.timer !== undefined) this.#manager.runtime.timers.cancel(waiting.timer)
    waiting.listNode?.remove()
    waiting.timer = undefined
    waiting.listNode = undefined
  }
}
