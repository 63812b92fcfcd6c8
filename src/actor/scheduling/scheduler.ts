// Runs a node's work in slices of about 2 ms, and yields to the event loop between slices.
//
// JavaScript resumes an async function from the microtask queue, which starves the event loop for
// as long as it is refilled. So a process resumes at once only while a small allowance lasts, and
// otherwise waits in the run queue. The allowance is renewed between messages, if the slice has
// time left. The clock is read once per stride of messages, and the stride falls to one when they
// are slow.

import type { Clock } from '../../env/env.js'
import { Queue } from '../collections/queue.js'
import type { AsyncContext } from './async-context.js'

const SLICE_MS = 2
const MAX_STRIDE = 32
/** A stride that took longer than this could overrun the slice next time. */
const SLOW_STRIDE_MS = 0.25

/** How much work to do before the next reading of the clock, after `stride` took `elapsedMs`. */
export function nextStride(stride: number, elapsedMs: number): number {
  return elapsedMs > SLOW_STRIDE_MS ? 1 : Math.min(stride * 2, MAX_STRIDE)
}

export interface Task {
  /** Does at most `budget` messages' worth of work, and returns how much it did or triggered. */
  run(budget: number): number
}

export class Scheduler {
  readonly #clock: Clock
  /** Queues `#work` as a microtask in the node's async context. */
  readonly #queueWork: () => void
  readonly #queue = new Queue<Task>()
  /** Whether `#work` is running or scheduled. */
  #awake = false
  #stride = 1
  /** How many messages the run queue may still handle before the clock is read. */
  #budget = 0
  /** How many resumptions may still bypass the run queue before the clock is read. */
  #allowance = 0
  #sliceStart: number
  #lastReading: number

  constructor(clock: Clock, asyncContext: AsyncContext) {
    this.#clock = clock
    this.#queueWork = asyncContext.bindMicrotask(this.#work)
    this.#sliceStart = clock.workTime()
    this.#lastReading = this.#sliceStart
  }

  /** Whether the caller may resume a process now. If not, it must `schedule` that. */
  admit(): boolean {
    if (this.#allowance <= 0) return false
    this.#allowance--
    return true
  }

  /**
   * Called when a process has finished a message. If the run queue is idle, this renews the
   * allowance, which saves the next message a trip through the run queue.
   */
  rest(): void {
    if (this.#allowance <= 0 && !this.#awake) this.#renew()
  }

  /** Tasks run in order, and never from within this call. */
  schedule(task: Task): void {
    this.#queue.push(task)
    if (!this.#awake) {
      this.#awake = true
      this.#queueWork()
    }
  }

  /** Schedules `action`, as one message's worth of work. */
  defer(action: () => void): void {
    this.schedule({
      run() {
        action()
        return 1
      },
    })
  }

  /** Makes the scheduler read the clock before it runs anything else. */
  interrupt(): void {
    this.#budget = 0
    this.#allowance = 0
  }

  readonly #work = (): void => {
    if ((this.#budget <= 0 || this.#allowance <= 0) && !this.#renew()) {
      this.#clock.setImmediate(this.#startSlice)
      return
    }
    const queue = this.#queue
    try {
      while (this.#budget > 0 && queue.length > 0) {
        this.#budget -= (queue.shift() as Task).run(this.#budget)
      }
    } finally {
      // Continuing in a new microtask lets the resumed processes run before the clock is read.
      if (queue.length > 0) this.#queueWork()
      else this.#awake = false
    }
  }

  readonly #startSlice = (): void => {
    this.#sliceStart = this.#clock.workTime()
    this.#lastReading = this.#sliceStart
    this.#budget = this.#stride
    this.#allowance = this.#stride
    this.#queueWork()
  }

  #renew(): boolean {
    const now = this.#clock.workTime()
    this.#stride = nextStride(this.#stride, now - this.#lastReading)
    this.#lastReading = now
    const granted = now - this.#sliceStart < SLICE_MS ? this.#stride : 0
    this.#budget = granted
    this.#allowance = granted
    return granted > 0
  }
}
