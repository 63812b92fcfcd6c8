// A caller's wait for the store, which ends at its limit at the latest.

import type { Runtime } from '../../../actor/runtime.js'
import { type Deadline, DeadlineTimer } from '../../../actor/scheduling/deadline.js'
import type { TimerHandler } from '../../../actor/scheduling/timers.js'
import { noQuorum, unknownOutcome } from '../../errors.js'

export class Request<T> implements TimerHandler {
  readonly promise: Promise<T>
  settled = false
  /** It may take effect, whatever the caller is told. */
  sent = false
  #resolve!: (value: T) => void
  #reject!: (error: Error) => void
  readonly #timer: DeadlineTimer
  readonly #release: () => void

  /** `release` is called once, when it settles. */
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

  reject(error: Error): void {
    if (this.#close()) this.#reject(error)
  }

  fire(): void {
    if (!this.settled) this.reject(this.sent ? unknownOutcome() : noQuorum())
  }

  #close(): boolean {
    if (this.settled) return false
    this.settled = true
    this.#timer.cancel()
    this.#release()
    return true
  }
}
