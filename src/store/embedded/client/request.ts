// A caller's wait for the store, which ends at its limit at the latest.

import type { Timer, TimerHandler, Timers } from '../../../actor/scheduling/timers.js'
import { noQuorum, unknownOutcome } from '../../deadline.js'
import type { Cancellation, Deadline } from '../../store.js'

/** Times the requests of one node. */
export class Limits {
  readonly timers: Timers
  /** One listener a signal: Node warns of more than ten, and searches them on every change. */
  readonly #bySignal = new WeakMap<Cancellation, Set<TimerHandler>>()

  constructor(timers: Timers) {
    this.timers = timers
  }

  alarmsOf(signal: Cancellation): Set<TimerHandler> {
    const known = this.#bySignal.get(signal)
    if (known !== undefined) return known
    const alarms = new Set<TimerHandler>()
    this.#bySignal.set(signal, alarms)
    signal.addEventListener('abort', () => {
      for (const alarm of alarms) alarm.fire()
    })
    return alarms
  }
}

export class Request<T> implements TimerHandler {
  readonly promise: Promise<T>
  settled = false
  /** It may take effect, whatever the caller is told. */
  sent = false
  #resolve!: (value: T) => void
  #reject!: (error: Error) => void
  readonly #timers: Timers
  readonly #timer: Timer | undefined
  readonly #siblings: Set<TimerHandler> | undefined
  readonly #release: () => void

  /** `release` is called once, when it settles. */
  constructor(limits: Limits, { at: deadline, signal }: Deadline, release: () => void) {
    this.promise = new Promise((resolve, reject) => {
      this.#resolve = resolve
      this.#reject = reject
    })
    this.#release = release
    this.#timers = limits.timers
    if (Number.isFinite(deadline)) this.#timer = limits.timers.at(deadline, this, false)
    if (signal !== undefined) this.#siblings = limits.alarmsOf(signal).add(this)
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
    if (this.#timer !== undefined) this.#timers.cancel(this.#timer)
    this.#siblings?.delete(this)
    this.#release()
    return true
  }
}
