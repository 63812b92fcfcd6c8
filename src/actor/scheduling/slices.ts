// Runs long work without blocking the event loop. The work is a generator that yields after each
// step. Its steps run in slices of about a millisecond, as tasks in the scheduler's run queue, so
// any number of such jobs together take no more of a tick than the scheduler's own slice.
//
// Other code may run at any `yield`, so a generator must leave its data consistent there.

import type { Clock } from '../../env/env.js'
import type { Runtime } from '../runtime.js'
import { nextStride } from './scheduler.js'

const SLICE_MS = 1

export type Steps<T = void> = Generator<void, T, void>

/** Resolves with what `steps` returns. No step runs from within this call. */
export function inSlices<T>({ scheduler, env }: Runtime, steps: Steps<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const task = {
      run(budget: number): number {
        try {
          const last = runSlice(env.clock, steps)
          if (last.done) resolve(last.value)
          else scheduler.schedule(task)
        } catch (error) {
          reject(error)
        }
        return budget
      },
    }
    scheduler.schedule(task)
  })
}

/** Runs steps until they are done or the slice is over, and returns the last one's result. */
function runSlice<T>(clock: Clock, steps: Steps<T>): IteratorResult<void, T> {
  const start = clock.workTime()
  let lastReading = start
  for (let stride = 1, left = 1; ; ) {
    const step = steps.next()
    if (step.done) return step
    if (--left > 0) continue
    const now = clock.workTime()
    if (now - start >= SLICE_MS) return step
    stride = nextStride(stride, now - lastReading)
    left = stride
    lastReading = now
  }
}

/** Runs all steps now, for a caller that has no event loop to share. */
export function atOnce<T>(steps: Steps<T>): T {
  for (;;) {
    const step = steps.next()
    if (step.done) return step.value
  }
}

/** One step for each item. Ends early once `visit` returns true. */
export function* forEach<T>(items: Iterable<T>, visit: (item: T) => unknown): Steps {
  for (const item of items) {
    if (visit(item) === true) return
    yield
  }
}
