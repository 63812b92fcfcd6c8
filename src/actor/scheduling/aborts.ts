import type { TimerHandler } from './timers.js'

/** The part of an AbortSignal that a deadline needs. */
export interface Cancellation {
  readonly aborted: boolean
  addEventListener(type: 'abort', listener: () => void): void
  removeEventListener(type: 'abort', listener: () => void): void
}

interface SharedListener {
  readonly handlers: Set<TimerHandler>
  readonly listener: () => void
}

/**
 * Adds one listener to a signal, however many handlers wait for its abort. Node warns at a signal's
 * eleventh listener, and scans them all to add another.
 */
export class Aborts {
  readonly #bySignal = new WeakMap<Cancellation, SharedListener>()

  add(signal: Cancellation, handler: TimerHandler): void {
    const { handlers } = this.#bySignal.get(signal) ?? this.#listen(signal)
    handlers.add(handler)
  }

  remove(signal: Cancellation, handler: TimerHandler): void {
    const shared = this.#bySignal.get(signal)
    if (!shared?.handlers.delete(handler) || shared.handlers.size > 0) return
    signal.removeEventListener('abort', shared.listener)
    this.#bySignal.delete(signal)
  }

  #listen(signal: Cancellation): SharedListener {
    const handlers = new Set<TimerHandler>()
    const listener = (): void => {
      for (const handler of handlers) handler.fire()
    }
    const shared = { handlers, listener }
    signal.addEventListener('abort', listener)
    this.#bySignal.set(signal, shared)
    return shared
  }
}
