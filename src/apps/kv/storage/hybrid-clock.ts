// The hybrid logical clock that stamps a member's writes, in microseconds: the wall clock, but
// later than every time that the member has seen.
//
// A time from a clock that is ahead stays in the cluster, even after that clock is corrected. A
// member that has seen such a time advances from it at the pace of real time. If it only added one
// for each write, the busier side of a partition would win, and not the later write.

import type { Clock } from '../../../kit/index.js'

/** The year 2200. Not long after it, a double no longer tells one microsecond from the next. */
const LATEST_MS = 7_258_118_400_000
/** A lead below this is ignored, so that members cannot drive each other's clocks ahead. */
const SLACK_MS = 1000

export class HybridClock {
  readonly #clock: Clock
  /** How far the highest time seen is ahead of the monotonic clock. */
  #leadMs = Number.NEGATIVE_INFINITY

  constructor(clock: Clock) {
    this.#clock = clock
  }

  /** Call this soon after seeing `time`: the clock advances from the moment of the call. */
  keepUpWith(time: number): void {
    this.#leadMs = Math.max(this.#leadMs, time / 1000 - SLACK_MS - this.#clock.monotonic())
  }

  after(time: number): number {
    const wall = Math.min(this.#clock.now(), LATEST_MS)
    const ms = Math.max(wall, this.#clock.monotonic() + this.#leadMs)
    return Math.max(time + 1, Math.floor(ms) * 1000)
  }
}
