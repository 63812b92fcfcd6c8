// Callbacks and timers that belong to a process but run outside its body, as a protocol's do. They
// stop with the process, and one that fails crashes the process and not the code that called it.

import { type Actor, isThenable } from './actor.js'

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
