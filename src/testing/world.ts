import type { EventTrace } from './event-trace.js'
import type { Random } from './random.js'
import type { Timeline } from './timeline.js'

/** What the parts of one simulation share. */
export interface World {
  readonly timeline: Timeline
  readonly trace: EventTrace
  readonly rng: Random
  /** Records progress, which postpones the conclusion that the test is stuck. */
  progress(): void
  /** Fails the test. */
  fail(error: unknown): void
}
