// Callbacks. Those of `runAs` and `after` belong to a process but run outside its body. They stop
// with the process, and one that fails crashes the process and not the code that called it.

import { RookeryError } from '../env/errors.js'
import type { Actor } from './actor.js'
import { ignore } from './scheduling/wait.js'

/** Runs `work` now, unless `owner` has ended. A throw or a rejection crashes `owner`. */
export function runAs(owner: Actor, work: () => unknown): void {
  try {
    const result = owner.isLive() && work()
    if (isThenable(result)) result.then(undefined, (error) => owner.crash(error))
  } catch (error) {
    owner.crash(error)
  }
}

/**
 * Calls `runAs(owner, work)` after `ms`, and returns a function that cancels it. The timer ends
 * with `owner`, and does not keep the program running.
 */
export function after(owner: Actor, ms: number, work: () => unknown): () => void {
  const { timers } = owner.runtime
  const cancel = (): void => {
    timers.cancel(timer)
    exitHook.remove()
  }
  const fire = (): void => {
    cancel()
    runAs(owner, work)
  }
  const timer = timers.after(ms, { fire }, false)
  const exitHook = owner.addExitHook({ onExit: cancel })
  return cancel
}

/** Returns what a user's synchronous callback returned, and throws if that is a promise. */
export function checkSynchronous<T>(callback: string, result: T): T {
  if (!(result instanceof Promise)) return result
  // Nothing awaits the promise, so its rejection would end the OS process.
  result.catch(ignore)
  throw new RookeryError('badArgument', `${callback} must not be async, but returned a promise`)
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof value === 'object' && typeof (value as PromiseLike<unknown>)?.then === 'function'
}
