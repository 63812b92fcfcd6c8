// All timers of a node, in one heap behind one timer of the clock. None fires early, and timers
// with one deadline fire in the order in which they were set.

import type { Clock, ClockTimer } from '../env/env.js'
import type { Scheduler, Task } from './scheduler.js'

export interface Alarm {
  ring(): void
}

export class Timer {
  readonly deadline: number
  readonly order: number
  readonly keepAlive: boolean
  readonly alarm: Alarm
  /** Its place in the heap; -1 once it has fired or was cancelled. */
  index = -1

  constructor(deadline: number, order: number, keepAlive: boolean, alarm: Alarm) {
    this.deadline = deadline
    this.order = order
    this.keepAlive = keepAlive
    this.alarm = alarm
  }

  before(other: Timer): boolean {
    if (this.deadline === other.deadline) return this.order < other.order
    return this.deadline < other.deadline
  }
}

export class Timers implements Task {
  private readonly clock: Clock
  private readonly scheduler: Scheduler
  private readonly heap: Timer[] = []
  private timersSet = 0
  private keepingAlive = 0
  private armed: { timer: ClockTimer; deadline: number; keepAlive: boolean } | undefined
  /** While due timers are being fired, the clock's timer is left alone. */
  private firing = false
  /** Timers that were set while firing wait for the clock, so a loop of them lets time pass. */
  private firingBefore = 0
  private rearmPending = false

  constructor(clock: Clock, scheduler: Scheduler) {
    this.clock = clock
    this.scheduler = scheduler
  }

  /** `deadline` is on the monotonic clock. Only a `keepAlive` timer keeps the program running. */
  at(deadline: number, alarm: Alarm, keepAlive: boolean): Timer {
    const timer = new Timer(deadline, this.timersSet++, keepAlive, alarm)
    if (keepAlive) this.keepingAlive++
    this.heap.push(timer)
    this.siftUp(timer, this.heap.length - 1)
    const { armed } = this
    if (armed === undefined || deadline < armed.deadline || (keepAlive && !armed.keepAlive)) {
      this.arm()
    }
    return timer
  }

  after(ms: number, alarm: Alarm, keepAlive: boolean): Timer {
    return this.at(this.clock.monotonic() + ms, alarm, keepAlive)
  }

  cancel(timer: Timer): void {
    if (timer.index < 0) return
    this.remove(timer)
    // Not at once: in a loop of calls, the next timeout is set before this turn is over.
    if (this.armedInVain() && !this.rearmPending) {
      this.rearmPending = true
      this.clock.nextTurn(this.rearm)
    }
  }

  /** Whether a timer that keeps the program running will ever fire. */
  awaited(): boolean {
    return this.heap.some((timer) => timer.keepAlive && Number.isFinite(timer.deadline))
  }

  run(budget: number): number {
    const now = this.clock.monotonic()
    for (let fired = 0; fired < budget; fired++) {
      const timer = this.heap[0]
      if (timer === undefined || timer.deadline > now || timer.order >= this.firingBefore) {
        this.firing = false
        this.arm()
        return fired + 1
      }
      this.remove(timer)
      timer.alarm.ring()
    }
    this.scheduler.schedule(this)
    return budget
  }

  private readonly fire = (): void => {
    this.armed = undefined
    this.firing = true
    this.firingBefore = this.timersSet
    this.scheduler.schedule(this)
  }

  private readonly rearm = (): void => {
    this.rearmPending = false
    if (this.armedInVain()) this.arm()
  }

  private armedInVain(): boolean {
    if (this.armed === undefined) return false
    return this.armed.keepAlive ? this.keepingAlive === 0 : this.heap.length === 0
  }

  private arm(): void {
    if (this.firing) return
    this.armed?.timer.cancel()
    this.armed = undefined
    const deadline = this.heap[0]?.deadline
    if (deadline === undefined) return
    const keepAlive = this.keepingAlive > 0
    const ms = Math.max(0, deadline - this.clock.monotonic())
    this.armed = { timer: this.clock.setTimer(ms, this.fire, keepAlive), deadline, keepAlive }
  }

  private remove(timer: Timer): void {
    const { index } = timer
    timer.index = -1
    if (timer.keepAlive) this.keepingAlive--
    const last = this.heap.pop() as Timer
    if (last === timer) return
    this.siftUp(last, index)
    this.siftDown(last)
  }

  private place(timer: Timer, index: number): void {
    this.heap[index] = timer
    timer.index = index
  }

  private siftUp(timer: Timer, from: number): void {
    let index = from
    while (index > 0) {
      const parentIndex = (index - 1) >> 1
      const parent = this.heap[parentIndex] as Timer
      if (!timer.before(parent)) break
      this.place(parent, index)
      index = parentIndex
    }
    this.place(timer, index)
  }

  private siftDown(timer: Timer): void {
    const { heap } = this
    let { index } = timer
    for (let left = index * 2 + 1; left < heap.length; left = index * 2 + 1) {
      let child = heap[left] as Timer
      if (left + 1 < heap.length && (heap[left + 1] as Timer).before(child)) {
        child = heap[left + 1] as Timer
      }
      if (!child.before(timer)) break
      const childIndex = child.index
      this.place(child, index)
      index = childIndex
    }
    this.place(timer, index)
  }
}
