// Deadlines for work that belongs to the node and to no process. A process's own wait is a `Wait`,
// which also ends with the process.

import type { Runtime } from '../runtime.js'
import type { Cancellation } from './aborts.js'
import type { Timer, TimerHandler } from './timers.js'
import { DEFAULT_TIMEOUT_MS } from './wait.js'

export interface Deadline {
  /** On the node's monotonic clock. */
  readonly at: number
  /** When it aborts, the deadline has passed. */
  readonly signal?: Cancellation
  /** Whether waiting for it keeps the program running. Default: false. */
  readonly keepAlive?: boolean
}

export const NO_DEADLINE: Deadline = { at: Number.POSITIVE_INFINITY }

export function deadlineIn(runtime: Runtime, ms: number = DEFAULT_TIMEOUT_MS): Deadline {
  return { at: runtime.env.clock.monotonic() + ms }
}

export function hasPassed(runtime: Runtime, deadline: Deadline): boolean {
  return deadline.signal?.aborted === true || runtime.env.clock.monotonic() >= deadline.at
}

/**
 * Fires `handler` at the deadline's time or when its signal aborts. The handler must call `cancel`.
 * A signal that has aborted already fires nothing.
 */
export class DeadlineTimer {
  readonly #runtime: Runtime
  readonly #signal: Cancellation | undefined
  readonly #handler: TimerHandler
  readonly #timer: Timer | undefined

  constructor(runtime: Runtime, deadline: Deadline, handler: TimerHandler) {
    const { at, signal, keepAlive = false } = deadline
    this.#runtime = runtime
    this.#signal = signal
    this.#handler = handler
    if (keepAlive || Number.isFinite(at)) this.#timer = runtime.timers.at(at, handler, keepAlive)
    if (signal !== undefined) runtime.aborts.add(signal, handler)
  }

  cancel(): void {
    if (this.#timer !== undefined) this.#runtime.timers.cancel(this.#timer)
    if (this.#signal !== undefined) this.#runtime.aborts.remove(this.#signal, this.#handler)
  }
}

/** Settles as `promise` does, or rejects with `timeoutError()` at the deadline. */
export function within<T>(
  runtime: Runtime,
  deadline: Deadline,
  promise: Promise<T>,
  timeoutError: () => Error,
): Promise<T> {
  return new Promise((resolve, reject) => {
    const fire = (): void => {
      timer.cancel()
      reject(timeoutError())
    }
    const timer = new DeadlineTimer(runtime, deadline, { fire })
    const cancel = (): void => timer.cancel()
    promise.then(cancel, cancel)
    promise.then(resolve, reject)
    if (deadline.signal?.aborted) fire()
  })
}

export function pause(runtime: Runtime, ms: number): Promise<void> {
  return new Promise((fire) => runtime.timers.after(ms, { fire }, false))
}
