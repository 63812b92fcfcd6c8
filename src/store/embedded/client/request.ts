// A caller's pending request to the store, which fails at its deadline.

import type { Runtime } from '../../../actor/runtime.js'
import { type Deadline, DeadlineTimer } from '../../../actor/scheduling/deadline.js'
import type { TimerHandler } from '../../../actor/scheduling/timers.js'
import { noQuorum, unknownOutcome } from '../../errors.js'

export class StoreRequest<T> implements TimerHandler {
  readonly promise: Promise<T>
  settled = false
  /** The request has gone to a leader, so it may take effect even if it times out. */
  sent = false
  #resolve!: (value: T) => void
  #reject!: (error: Error) => void
  readonly #timer: DeadlineTimer
  readonly #release: () => void

  /** `release` is called once, when the request settles. */
  constructor(runtime: Runtime, deadline: Deadline, release: () => void) {
    this.promise = new Promise((resolve, reject) => {
      this.#resolve = resolve
      this.#reject = reject
    })
    this.#release = release
    this.#timer = new DeadlineTimer(runtime, deadline, this)
  }

  resolve(value: T): void {
    if (this.#close()) this.#resolve(value)
  }

  /** Fails the request, as its deadline does. */
  fire(): void {
    if (this.#close()) this.#reject(this.sent ? unknownOutcome() : noQuorum())
  }

  #close(): boolean {
    if (this.settled) return false
    this.settled = true
    this.#timer.cancel()
    this.#release()
    return true
  }
}
