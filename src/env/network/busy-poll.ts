// Busy polling: waking a sleeping thread takes longer than a round trip to a nearby node, so after
// a send the event loop spins for a moment. That is worth its CPU time only if the response arrives
// meanwhile, so each miss doubles the number of sends for which polling is skipped.

const POLL_MS = 0.1
const MAX_SKIPPED_SENDS = 1024

const stopwatch = performance

export class BusyPoll {
  /** When polling ends. Undefined unless a response is awaited. */
  #until: number | undefined = undefined
  #polling = false
  #backoff = 0
  #sendsToSkip = 0

  sent(): void {
    if (this.#sendsToSkip > 0) this.#sendsToSkip--
    else {
      this.#until ??= stopwatch.now() + POLL_MS
      if (!this.#polling) setImmediate(this.#poll)
      this.#polling = true
    }
  }

  received(): void {
    if (this.#until !== undefined) this.#backoff >>= 1
    this.#until = undefined
  }

  readonly #poll = (): void => {
    if (this.#until !== undefined && stopwatch.now() > this.#until) {
      this.#until = undefined
      this.#backoff = Math.min(2 * this.#backoff + 1, MAX_SKIPPED_SENDS)
      this.#sendsToSkip = this.#backoff
    }
    this.#polling = this.#until !== undefined
    if (this.#polling) setImmediate(this.#poll)
  }
}
