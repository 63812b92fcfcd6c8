// A caller's wait for the store, which ends at its limit at the latest.

import type { Alarm, Timer, Timers } from '../../../actor/scheduling/timers.js'
import { noQuorum, unknownOutcome } from '../../deadline.js'
import type { Cancellation, Limit } from '../../store.js'

/** Times the requests of one node. */
export class Limits {
  readonly timers: Timers
  /** One listener a signal: Node warns of more than ten, and searches them on every change. */
  readonly #bySignal = new WeakMap<Cancellation, Set<Alarm>>()

  constructor(timers: Timers) {
    this.timers = timers
  }

  alarmsOf(signal: Cancellation): Set<Alarm> {
    const known = this.#bySignal.get(signal)
    if (known !== undefined) return known
    const alarms = new Set<Alarm>()
    this.#bySignal.set(signal, alarms)
    signal.addEventListener('abort', () => {
      for (const alarm of alarms) alarm.ring()
    })
    return alarms
  }
}

export class Request<T> implements Alarm {
  readonly promise: Promise<T>
  settled = false
  /** It may take effect, whatever the caller is told. */
  sent = false
  #resolve!: (value: T) => void
  #reject!: (error: Error) => void
  readonly #timers: Timers
  readonly #timer: Timer | undefined
  readonly #siblings: Set<Alarm> | undefined
  readonly #release: () => void

  /** `release` is called once, when it settles. */
  constructor(limits: Limits, { deadline, signal }: Limit, release: () => void) {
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

  ring(): void {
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
