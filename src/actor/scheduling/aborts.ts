import type { Wait } from './wait.js'

/**
 * The waits that users' signals can abort. A signal gets one listener however many waits share it,
 * since Node warns of the eleventh and searches them all to add another.
 */
export class Aborts {
  readonly #waits = new WeakMap<AbortSignal, Set<Wait>>()

  /** Throws if the signal is aborted already. */
  add(signal: AbortSignal, wait: Wait): void {
    signal.throwIfAborted()
    const waits = this.#waits.get(signal) ?? new Set()
    this.#waits.set(signal, waits)
    if (waits.size === 0) signal.addEventListener('abort', this.#abort)
    waits.add(wait)
    wait.onSettled(() => {
      waits.delete(wait)
      if (waits.size === 0) signal.removeEventListener('abort', this.#abort)
    })
  }

  readonly #abort = ({ target }: Event): void => {
    const signal = target as AbortSignal
    for (const wait of this.#waits.get(signal) ?? []) wait.reject(signal.reason)
  }
}
