import type { Clock } from './env.js'

/** Node fires a longer timeout at once. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1

// The global `performance` is a getter, which costs as much as `now()` itself.
const stopwatch = performance

export const realClock: Clock = {
  now: () => Date.now(),
  monotonic: () => stopwatch.now(),
  workTime: () => stopwatch.now(),
  setTimer(ms, fire, keepAlive) {
    const timeout = setTimeout(fire, Math.min(Math.ceil(ms), MAX_TIMEOUT_MS))
    if (!keepAlive) timeout.unref()
    return { cancel: () => clearTimeout(timeout) }
  },
  setImmediate(task) {
    setImmediate(task)
  },
}
