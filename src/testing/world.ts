import type { Dice } from './dice.js'
import type { Timeline } from './timeline.js'
import type { Trace } from './trace.js'

/** What the parts of one simulation share. */
export interface World {
  readonly timeline: Timeline
  readonly trace: Trace
  readonly dice: Dice
  /** Something has happened that the test may have been waiting for. */
  progress(): void
  /** Fails the test. */
  fail(error: unknown): void
}
