import type { TimerHandler } from './timers.js'

/** The part of an AbortSignal that a deadline needs. */
export interface Cancellation {
  readonly aborted: boolean
  addEventListener(type: 'abort', listener: () => void): void
  removeEventListener(type: 'abort', listener: () => void): void
}

type Handlers = Set<TimerHandler>

/**
 * Adds one listener to a signal, however many handlers wait for its abort. Node warns at a signal's
 * eleventh listener, and scans them all to add another.
 */
export class Aborts {
  readonly #bySignal = new WeakMap<Cancellation, { handlers: Handlers; listener(): void }>()

  add(signal: Cancellation, handler: TimerHandler): void {
    const handlers = this.#bySignal.get(signal)?.handlers ?? this.#listen(signal)
    handlers.add(handler)
  }

  remove(signal: Cancellation, handler: TimerHandler): void {
    const shared = this.#bySignal.get(signal)
    if (!shared?.handlers.delete(handler) || shared.handlers.size > 0) return
    signal.removeEventListener('abort', shared.listener)
    this.#bySignal.delete(signal)
  }

  #listen(signal: Cancellation): Handlers {
    const handlers: Handlers = new Set()
    const listener = (): void => {
      for (const handler of handlers) handler.fire()
    }
    signal.addEventListener('abort', listener)
    this.#bySignal.set(signal, { handlers, listener })
    return handlers
  }
}
