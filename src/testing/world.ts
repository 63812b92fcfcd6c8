import type { Trace } from './event-trace.js'
import type { Random } from './random.js'
import type { Timeline } from './timeline.js'

/** What the parts of one simulation share. */
export interface World {
  readonly timeline: Timeline
  readonly trace: Trace
  readonly dice: Random
  /** Something has happened that the test may have been waiting for. */
  progress(): void
  /** Fails the test. */
  fail(error: unknown): void
}
