// Multiplexes all timers of a node onto one timer of the clock. None fires early. Those that are
// due in the same millisecond form a batch and fire in the order in which they were set, so the
// heap has one entry per millisecond and not one per timer.

import type { Clock } from '../../env/env.js'
import { Heap, type Ranked } from '../collections/heap.js'
import { ListNode } from '../collections/linked-list.js'
import { coalesce } from './coalesce.js'
import type { Scheduler, Task } from './scheduler.js'

export interface TimerHandler {
  fire(): void
}

/** A timeout that gets a timer only if it outlasts the tick in which it was set. */
export interface LazyTimeout {
  startTimer(now: number): void
}

interface Batch extends Ranked {
  /** The deadline of its latest timer. Its `rank` is that deadline's millisecond. */
  deadline: number
  readonly timers: ListNode<Timer>
}

export class Timer {
  readonly order: number
  readonly keepAlive: boolean
  readonly handler: TimerHandler
  /** Undefined once the timer has fired or was cancelled. */
  batch: Batch | undefined
  readonly listNode: ListNode<Timer>

  constructor(batch: Batch, order: number, keepAlive: boolean, handler: TimerHandler) {
    this.order = order
    this.keepAlive = keepAlive
    this.handler = handler
    this.batch = batch
    this.listNode = batch.timers.add(this)
  }
}

export class Timers implements Task {
  readonly #clock: Clock
  readonly #scheduler: Scheduler
  readonly #heap = new Heap<Batch>()
  readonly #batches = new Map<number, Batch>()
  #timersSet = 0
  #keepAliveCount = 0
  #armed: { timer: { cancel(): void }; deadline: number; keepAlive: boolean } | undefined
  /** While due timers are being fired, the clock's timer is left alone. */
  #firing = false
  /** Only timers of a lower `order` fire in this round, so chained 0 ms timers let time pass. */
  #firingBefore = 0
  /** Replaced each tick, since V8 writes to a young object faster than to an old one. */
  #lazyTimeouts = new ListNode<LazyTimeout>()
  readonly #scheduleEndOfTick: () => void

  constructor(clock: Clock, scheduler: Scheduler) {
    this.#clock = clock
    this.#scheduler = scheduler
    this.#scheduleEndOfTick = coalesce((task) => clock.setImmediate(task), this.#endOfTick)
  }

  /** `deadline` is on the monotonic clock. Only a `keepAlive` timer keeps the program running. */
  at(deadline: number, handler: TimerHandler, keepAlive: boolean): Timer {
    const timer = new Timer(this.#batchFor(deadline), this.#timersSet++, keepAlive, handler)
    if (keepAlive) this.#keepAliveCount++
    const armed = this.#armed
    if (armed === undefined || deadline < armed.deadline || (keepAlive && !armed.keepAlive)) {
      this.#arm()
    }
    return timer
  }

  after(ms: number, handler: TimerHandler, keepAlive: boolean): Timer {
    return this.at(this.#clock.monotonic() + ms, handler, keepAlive)
  }

  /** Starts `timeout` at the end of this tick, unless the returned node is removed first. */
  afterTick(timeout: LazyTimeout): ListNode<LazyTimeout> {
    this.#scheduleEndOfTick()
    return this.#lazyTimeouts.add(timeout)
  }

  cancel(timer: Timer): void {
    if (timer.batch === undefined) return
    this.#remove(timer, timer.batch)
    // Re-arms only at the end of the tick, since a loop of calls sets its next timeout before then.
    if (this.#isArmedNeedlessly()) this.#scheduleEndOfTick()
  }

  /** `Infinity` if no timer keeps the program running. */
  msUntilKeepAliveTimer(): number {
    let first = Number.POSITIVE_INFINITY
    for (const [deadline, { timers }] of this.#batches) {
      if (deadline < first && timers.items().some((timer) => timer.keepAlive)) first = deadline
    }
    return first - this.#clock.monotonic()
  }

  run(budget: number): number {
    const now = this.#clock.monotonic()
    for (let fired = 0; fired < budget; fired++) {
      const batch = this.#heap.first
      const timer = batch?.timers.first as Timer
      if (batch === undefined || batch.deadline > now || timer.order >= this.#firingBefore) {
        this.#firing = false
        this.#arm()
        return fired + 1
      }
      this.#remove(timer, batch)
      timer.handler.fire()
    }
    this.#scheduler.schedule(this)
    return budget
  }

  readonly #onClockTimer = (): void => {
    this.#armed = undefined
    this.#firing = true
    this.#firingBefore = this.#timersSet
    this.#scheduler.schedule(this)
  }

  readonly #endOfTick = (): void => {
    const now = this.#clock.monotonic()
    for (let next = this.#lazyTimeouts.shift(); next; next = this.#lazyTimeouts.shift())
      next.startTimer(now)
    this.#lazyTimeouts = new ListNode()
    if (this.#isArmedNeedlessly()) this.#arm()
  }

  #isArmedNeedlessly(): boolean {
    if (this.#armed === undefined) return false
    return this.#armed.keepAlive ? this.#keepAliveCount === 0 : this.#batches.size === 0
  }

  #arm(): void {
    if (this.#firing) return
    this.#armed?.timer.cancel()
    this.#armed = undefined
    const deadline = this.#heap.first?.deadline
    if (deadline === undefined) return
    const keepAlive = this.#keepAliveCount > 0
    const ms = Math.max(0, deadline - this.#clock.monotonic())
    const timer = this.#clock.setTimer(ms, this.#onClockTimer, keepAlive)
    this.#armed = { timer, deadline, keepAlive }
  }

  #batchFor(deadline: number): Batch {
    let batch = this.#batches.get(Math.floor(deadline))
    if (batch === undefined) {
      batch = { rank: Math.floor(deadline), index: 0, deadline, timers: new ListNode() }
      this.#batches.set(batch.rank, batch)
      this.#heap.add(batch)
    } else if (deadline > batch.deadline) batch.deadline = deadline
    return batch
  }

  #remove(timer: Timer, batch: Batch): void {
    timer.batch = undefined
    timer.listNode.remove()
    if (timer.keepAlive) this.#keepAliveCount--
    if (batch.timers.first !== undefined) return
    this.#batches.delete(batch.rank)
    this.#heap.remove(batch)
  }
}
