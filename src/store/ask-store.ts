import { CALL_CHECKS, checkFields } from '../actor/arguments.js'
import type { BaseContext } from '../actor/context.js'
import type { Cancellation } from '../actor/scheduling/aborts.js'
import type { Deadline } from '../actor/scheduling/deadline.js'
import { ignore } from '../actor/scheduling/wait.js'
import type { CallOptions } from '../actor/types.js'

const GRACE_MS = 1000

/** An AbortSignal would be the costliest part of acquiring a lock; most work only reads `aborted`. */
class LightSignal implements Cancellation {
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
 * Makes a process or caller wait for work on the store. The user's timeout becomes the work's
 * deadline, so the user gets the store's own error, 'noQuorum' or 'unknownOutcome', and not 'timeout'.
 * The deadline's signal aborts when the user's signal does or `context` ends.
 */
export function askStore<T>(
  context: BaseContext,
  action: string,
  options: CallOptions | undefined,
  defaultTimeoutMs: number,
  work: (deadline: Deadline) => Promise<T>,
): Promise<T> {
  return context.waitFor(action, undefined, (wait) => {
    if (options !== undefined) checkFields('the options', options, CALL_CHECKS)
    if (options?.signal !== undefined)
      wait.applyOptions({ signal: options.signal }, Number.POSITIVE_INFINITY)
    const { env, timers } = context.runtime
    const at = env.clock.monotonic() + (options?.timeout ?? defaultTimeoutMs)
    // The store's own timers let the program end. This timer keeps it running during the wait.
    const keepAlive = timers.at(at + GRACE_MS, { fire: ignore }, !context.system)
    let signal: LightSignal | undefined = new LightSignal()
    wait.onSettled(() => {
      timers.cancel(keepAlive)
      signal?.abort()
    })
    work({ at, signal }).then(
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
