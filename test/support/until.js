// Waiting for a condition, on virtual time or on real time.

import { setTimeout as sleep } from 'node:timers/promises'
import { inspect, isDeepStrictEqual } from 'node:util'

/** Pass it in place of a simulation to wait on real time. */
export const realTime = {
  elapsed: () => performance.now(),
  advance: (ms) => sleep(ms),
}

async function poll(time, read, accepts, complain, { within = 30_000, every = 10 } = {}) {
  const deadline = time.elapsed() + within
  for (;;) {
    const value = await read()
    if (accepts(value)) return value
    if (time.elapsed() >= deadline) throw new Error(`after ${within} ms, ${complain(value)}`)
    await time.advance(Math.max(0, Math.min(every, deadline - time.elapsed())))
  }
}

const show = (value) => inspect(value, { depth: 6, breakLength: 100 })

/** Resolves with the first truthy result of `condition`. Options: `within` and `every`, in ms. */
export function until(time, condition, options) {
  return poll(time, condition, Boolean, () => `this is still not so: ${condition}`, options)
}

/** Resolves once `read` gives `expected`. A failure shows what it gave last. */
export function untilEqual(time, read, expected, options) {
  const complain = (value) => `${read} gives ${show(value)}, not ${show(expected)}`
  return poll(time, read, (value) => isDeepStrictEqual(value, expected), complain, options)
}

/** Fails unless `condition` holds at every look during the next `ms`. */
export async function throughout(time, ms, condition, { every = 10 } = {}) {
  const start = time.elapsed()
  for (let passed = 0; passed <= ms; passed = time.elapsed() - start) {
    if (!(await condition())) throw new Error(`after ${passed} ms, this is not so: ${condition}`)
    await time.advance(every)
  }
}
