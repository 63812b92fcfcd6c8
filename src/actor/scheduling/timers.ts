// All timers of a node, behind one timer of the clock. None fires early. Those that are due in the
// same millisecond form a batch and fire in the order in which they were set, so that a million
// timers need a heap of only as many batches as they span milliseconds.

import type { Clock, ClockTimer } from '../../env/env.js'
import { Heap, type Ranked } from '../collections/heap.js'
import { ListNode } from '../collections/linked-list.js'
import type { Scheduler, Task } from './scheduler.js'

export interface TimerHandler {
  fire(): void
}

/** Needs a timer only if it outlives the turn in which it was set. */
export interface Timeout {
  startTimer(now: number): void
}

class Batch implements Ranked {
  /** The millisecond. */
  readonly rank: number
  index = 0
  /** That of its latest timer. */
  deadline: number
  readonly timers = new ListNode<Timer>()

  constructor(deadline: number) {
    this.rank = Math.floor(deadline)
    this.deadline = deadline
  }
}

export class Timer {
  readonly order: number
  readonly keepAlive: boolean
  readonly handler: TimerHandler
  /** Until it has fired or was cancelled. */
  batch: Batch | undefined
  readonly cell: ListNode<Timer>

  constructor(batch: Batch, order: number, keepAlive: boolean, alarm: TimerHandler) {
    this.order = order
    this.keepAlive = keepAlive
    this.handler = alarm
    this.batch = batch
    this.cell = batch.timers.add(this)
  }
}

export class Timers implements Task {
  readonly #clock: Clock
  readonly #scheduler: Scheduler
  readonly #heap = new Heap<Batch>()
  readonly #batches = new Map<number, Batch>()
  #timersSet = 0
  #keepingAlive = 0
  #armed: { timer: ClockTimer; deadline: number; keepAlive: boolean } | undefined
  /** While due timers are being fired, the clock's timer is left alone. */
  #firing = false
  /** Timers that were set while firing wait for the clock, so a loop of them lets time pass. */
  #firingBefore = 0
  /** A new list each turn, since V8 writes to a young object faster than to an old one. */
  #fresh = new ListNode<Timeout>()
  #turnWatched = false

  constructor(clock: Clock, scheduler: Scheduler) {
    this.#clock = clock
    this.#scheduler = scheduler
  }

  /** `deadline` is on the monotonic clock. Only a `keepAlive` timer keeps the program running. */
  at(deadline: number, alarm: TimerHandler, keepAlive: boolean): Timer {
    const timer = new Timer(this.#batchFor(deadline), this.#timersSet++, keepAlive, alarm)
    if (keepAlive) this.#keepingAlive++
    const armed = this.#armed
    if (armed === undefined || deadline < armed.deadline || (keepAlive && !armed.keepAlive)) {
      this.#arm()
    }
    return timer
  }

  after(ms: number, alarm: TimerHandler, keepAlive: boolean): Timer {
    return this.at(this.#clock.monotonic() + ms, alarm, keepAlive)
  }

  /** Starts `timeout` when this turn is over, unless its cell is removed before then. */
  afterTurn(timeout: Timeout): ListNode<Timeout> {
    this.#watchTurn()
    return this.#fresh.add(timeout)
  }

  cancel(timer: Timer): void {
    if (timer.batch === undefined) return
    this.#remove(timer, timer.batch)
    // Not at once: in a loop of calls, the next timeout is set before this turn is over.
    if (this.#armedInVain()) this.#watchTurn()
  }

  /** How long it is until a timer that keeps the program running fires. It may be `Infinity`. */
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

  #watchTurn(): void {
    if (this.#turnWatched) return
    this.#turnWatched = true
    this.#clock.setImmediate(this.#endTurn)
  }

  readonly #endTurn = (): void => {
    this.#turnWatched = false
    const now = this.#clock.monotonic()
    for (let next = this.#fresh.shift(); next; next = this.#fresh.shift()) next.startTimer(now)
    this.#fresh = new ListNode()
    if (this.#armedInVain()) this.#arm()
  }

  #armedInVain(): boolean {
    if (this.#armed === undefined) return false
    return this.#armed.keepAlive ? this.#keepingAlive === 0 : this.#batches.size === 0
  }

  #arm(): void {
    if (this.#firing) return
    this.#armed?.timer.cancel()
    this.#armed = undefined
    const deadline = this.#heap.first?.deadline
    if (deadline === undefined) return
    const keepAlive = this.#keepingAlive > 0
    const ms = Math.max(0, deadline - this.#clock.monotonic())
    this.#armed = {
      timer: this.#clock.setTimer(ms, this.#onClockTimer, keepAlive),
      deadline,
      keepAlive,
    }
  }

  #batchFor(deadline: number): Batch {
    let batch = this.#batches.get(Math.floor(deadline))
    if (batch === undefined) {
      batch = new Batch(deadline)
      this.#batches.set(batch.rank, batch)
      this.#heap.add(batch)
    } else if (deadline > batch.deadline) batch.deadline = deadline
    return batch
  }

  #remove(timer: Timer, batch: Batch): void {
    timer.batch = undefined
    timer.cell.remove()
    if (timer.keepAlive) this.#keepingAlive--
    if (batch.timers.first !== undefined) return
    this.#batches.delete(batch.rank)
    this.#heap.remove(batch)
  }
}
