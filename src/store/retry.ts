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
      const transient = isTransient(error)
      if (!transient) {
        runtime.log.warn({ err: error }, 'the store refused a request, which will be made again')
      }
      await pause(runtime, transient ? RETRY_MS : DEFAULT_TIMEOUT_MS)
    }
  }
  return undefined
}
