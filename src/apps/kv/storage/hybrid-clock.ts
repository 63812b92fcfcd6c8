// The time of a member's writes, in microseconds: its wall clock, but later than all that it has seen.
//
// A time from a clock that is ahead stays in the cluster, also once that clock is put right. A member
// that has seen one goes on from it at the pace of real time. Were it only to count its writes, the
// busier side of a split would win, and not the later write.

import type { Clock } from '../../../kit/index.js'

/** The year 2200. Not long after it, a double no longer tells one microsecond from the next. */
const LATEST_MS = 7_258_118_400_000
/** Clocks that agree this well are left alone, so that members cannot drive each other ahead. */
const SLACK_MS = 1000

export class HybridClock {
  readonly #clock: Clock
  /** How far the times that it has seen are ahead of the monotonic clock. */
  #leadMs = Number.NEGATIVE_INFINITY

  constructor(clock: Clock) {
    this.#clock = clock
  }

  /** To be called soon after a time was seen. */
  keepUpWith(time: number): void {
    this.#leadMs = Math.max(this.#leadMs, time / 1000 - SLACK_MS - this.#clock.monotonic())
  }

  after(time: number): number {
    const wall = Math.min(this.#clock.now(), LATEST_MS)
    const ms = Math.max(wall, this.#clock.monotonic() + this.#leadMs)
    return Math.max(time + 1, Math.floor(ms) * 1000)
  }
}
