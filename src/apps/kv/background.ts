// Pacing for the KV's background loops.

import { type Actor, after } from '../../kit/index.js'

/** Like `self.sleep`, but it does not keep the program running. */
export function idle(self: Actor, ms: number): Promise<void> {
  return self.waitFor('its next round', undefined, (wait) => {
    wait.onSettled(after(self, ms, () => wait.resolve()))
  })
}

/** Runs `job` on every item, `concurrency` at a time. Resolves with whether all succeeded. */
export async function runConcurrently<T>(
  concurrency: number,
  items: readonly T[],
  job: (item: T) => Promise<boolean>,
): Promise<boolean> {
  let next = 0
  let succeeded = true
  const run = async (): Promise<void> => {
    while (next < items.length) if (!(await job(items[next++] as T))) succeeded = false
  }
  await Promise.all(Array.from({ length: Math.min(concurrency, items.length) }, run))
  return succeeded
}
