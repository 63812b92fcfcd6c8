// The retry loop for requests to the store.

import type { Runtime } from '../actor/runtime.js'
import { pause } from '../actor/scheduling/deadline.js'
import { DEFAULT_TIMEOUT_MS } from '../actor/scheduling/wait.js'
import { hasCode } from '../env/errors.js'
import { isTransient } from './errors.js'

/** How long to wait after a transient failure. */
export const RETRY_MS = 50

/**
 * Repeats `attempt` until it resolves. Resolves with `undefined` instead once `wanted` returns false
 * or the store has stopped. A failure that is not transient is logged, and tried again more slowly.
 */
export async function retry<T>(
  runtime: Runtime,
  wanted: () => boolean,
  attempt: (number: number) => Promise<T>,
): Promise<T | undefined> {
  for (let number = 1; wanted(); number++) {
    try {
      return await attempt(number)
    } catch (error) {
      if (hasCode(error, 'stopped')) break
      await recover(runtime, error)
    }
  }
  return undefined
}

/** Waits until work that failed may be tried again, which is never once the store has stopped. */
export function recover(runtime: Runtime, error: unknown): Promise<void> {
  if (isTransient(error)) return pause(runtime, RETRY_MS)
  if (hasCode(error, 'stopped')) return new Promise(() => {})
  runtime.log.warn({ err: error }, 'the store refused a request, which will be made again')
  return pause(runtime, DEFAULT_TIMEOUT_MS)
}
