// Waking a thread that sleeps takes longer than a round trip to a node close by. So after a send the
// event loop is kept turning for a moment. That is worth its CPU time only if the answer comes within
// the moment, so each time that none does, it is left out for twice as many sends.

const MOMENT_MS = 0.1
const MOST_LEFT_OUT = 1024

const stopwatch = performance

export class BusyPoll {
  /** The end of the moment, while an answer is awaited. */
  #until: number | undefined = undefined
  #turning = false
  #penalty = 0
  #leaveOut = 0

  sent(): void {
    if (this.#leaveOut > 0) this.#leaveOut--
    else {
      this.#until ??= stopwatch.now() + MOMENT_MS
      if (!this.#turning) setImmediate(this.#turn)
      this.#turning = true
    }
  }

  received(): void {
    if (this.#until !== undefined) this.#penalty >>= 1
    this.#until = undefined
  }

  readonly #turn = (): void => {
    if (this.#until !== undefined && stopwatch.now() > this.#until) {
      this.#until = undefined
      this.#penalty = Math.min(2 * this.#penalty + 1, MOST_LEFT_OUT)
      this.#leaveOut = this.#penalty
    }
    this.#turning = this.#until !== undefined
    if (this.#turning) setImmediate(this.#turn)
  }
}
