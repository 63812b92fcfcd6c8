import { CALL_CHECKS, checkFields } from '../actor/arguments.js'
import type { BaseContext } from '../actor/context.js'
import type { CallOptions } from '../actor/types.js'
import { ignore } from '../actor/wait.js'
import type { Limit } from './store.js'

const GRACE_MS = 1000

/**
 * Makes a context wait for work on the store. The user's timeout becomes the work's limit, so that
 * the store's own verdict, 'noQuorum' or 'unknownOutcome', is what the user gets. The limit's
 * signal aborts when the user's does or the context ends.
 */
export function askStore<T>(
  context: BaseContext,
  action: string,
  options: CallOptions | undefined,
  defaultTimeoutMs: number,
  work: (limit: Limit) => Promise<T>,
): Promise<T> {
  return context.waitFor(action, undefined, (wait) => {
    if (options !== undefined) checkFields('the options', options, CALL_CHECKS)
    wait.obey({ signal: options?.signal }, Number.POSITIVE_INFINITY)
    const { env, timers } = context.runtime
    const deadline = env.clock.monotonic() + (options?.timeout ?? defaultTimeoutMs)
    // The store's own timers let the program end. This one keeps it running while it waits.
    const anchor = timers.at(deadline + GRACE_MS, { ring: ignore }, !context.system)
    let controller: AbortController | undefined = new AbortController()
    wait.onSettled(() => {
      timers.cancel(anchor)
      controller?.abort()
    })
    work({ deadline, signal: controller.signal }).then(
      (value) => {
        controller = undefined
        wait.resolve(value)
      },
      (error) => {
        controller = undefined
        wait.reject(error)
      },
    )
  })
}
