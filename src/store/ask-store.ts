import { CALL_CHECKS, checkFields } from '../actor/arguments.js'
import type { BaseContext } from '../actor/context.js'
import type { Cancellation } from '../actor/scheduling/aborts.js'
import type { Deadline } from '../actor/scheduling/deadline.js'
import { ignore } from '../actor/scheduling/wait.js'
import type { CallOptions } from '../actor/types.js'

const GRACE_MS = 1000

/** An AbortSignal would be the dearest part of a claim, and most work only reads `aborted`. */
class Withdrawal implements Cancellation {
  aborted = false
  #listeners: Set<() => void> | undefined = undefined

  addEventListener(_type: 'abort', listener: () => void): void {
    this.#listeners ??= new Set()
    this.#listeners.add(listener)
  }

  removeEventListener(_type: 'abort', listener: () => void): void {
    this.#listeners?.delete(listener)
  }

  abort(): void {
    this.aborted = true
    for (const listener of this.#listeners ?? []) listener()
  }
}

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
  work: (limit: Deadline) => Promise<T>,
): Promise<T> {
  return context.waitFor(action, undefined, (wait) => {
    if (options !== undefined) checkFields('the options', options, CALL_CHECKS)
    if (options?.signal !== undefined)
      wait.applyOptions({ signal: options.signal }, Number.POSITIVE_INFINITY)
    const { env, timers } = context.runtime
    const deadline = env.clock.monotonic() + (options?.timeout ?? defaultTimeoutMs)
    // The store's own timers let the program end. This one keeps it running while it waits.
    const anchor = timers.at(deadline + GRACE_MS, { fire: ignore }, !context.system)
    let signal: Withdrawal | undefined = new Withdrawal()
    wait.onSettled(() => {
      timers.cancel(anchor)
      signal?.abort()
    })
    work({ at: deadline, signal }).then(
      (value) => {
        signal = undefined
        wait.scheduleResolve(value)
      },
      (error) => {
        signal = undefined
        wait.scheduleReject(error)
      },
    )
  })
}
