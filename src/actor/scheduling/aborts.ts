/** The part of an AbortSignal that a deadline needs. */
export interface Cancellation {
  readonly aborted: boolean
  addEventListener(type: 'abort', listener: () => void): void
  removeEventListener(type: 'abort', listener: () => void): void
}

export interface AbortHandler {
  fire(): void
}

interface Registration {
  readonly handlers: Set<AbortHandler>
  readonly listener: () => void
}

/**
 * Gives a signal one listener however many handlers share it. Node warns of a signal's eleventh
 * listener, and searches them all to add another.
 */
export class Aborts {
  readonly #bySignal = new WeakMap<Cancellation, Registration>()

  add(signal: Cancellation, handler: AbortHandler): void {
    const { handlers } = this.#bySignal.get(signal) ?? this.#listen(signal)
    handlers.add(handler)
  }

  remove(signal: Cancellation, handler: AbortHandler): void {
    const registration = this.#bySignal.get(signal)
    if (!registration?.handlers.delete(handler) || registration.handlers.size > 0) return
    signal.removeEventListener('abort', registration.listener)
    this.#bySignal.delete(signal)
  }

  #listen(signal: Cancellation): Registration {
    const handlers = new Set<AbortHandler>()
    const listener = (): void => {
      for (const handler of handlers) handler.fire()
    }
    const registration = { handlers, listener }
    signal.addEventListener('abort', listener)
    this.#bySignal.set(signal, registration)
    return registration
  }
}
