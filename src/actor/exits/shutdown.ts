// Stopping processes in good order: 'shutdown' first, and a kill when their time is up.

import type { Actor } from '../actor.js'
import { DEFAULT_SHUTDOWN_MS } from '../launch.js'
import type { ProcessId } from '../pid.js'
import type { Runtime } from '../runtime.js'

/** How long in all a stopping node waits for the `finally` blocks of processes that have ended. */
const UNWIND_MS = 100

/** Whether `promise` settled within `ms`. The timer belongs to no process, so no fence cancels it. */
function within(runtime: Runtime, ms: number, promise: Promise<unknown>): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = runtime.timers.after(ms, { fire: () => resolve(false) }, true)
    const settle = (): void => {
      runtime.timers.cancel(timer)
      resolve(true)
    }
    promise.then(settle, settle)
  })
}

/** Resolves once the code of an ended process has run to its end, or after `ms`. */
export async function waitForUnwind(actor: Actor, ms: number): Promise<void> {
  if (actor.running !== undefined) await within(actor.runtime, ms, actor.running)
}

/** Resolves once the process has ended, with how much of `ms` is left. */
export async function shutDown(actor: Actor, from: ProcessId, ms: number): Promise<number> {
  const { runtime } = actor
  if (actor.ending !== undefined) return ms
  const deadline = runtime.env.clock.monotonic() + ms
  const ended = new Promise((down) => actor.observe({ down }))
  actor.signalExit(from, ms === 0 ? 'kill' : 'shutdown', false)
  if (actor.ending === undefined && !(await within(runtime, ms, ended))) {
    const fields = { within: Math.round(ms) }
    runtime.exitLog.write('warn', actor, 'killed a process that did not stop in time', fields)
    actor.endUnlogged('killed')
  }
  await ended
  return Math.max(0, deadline - runtime.env.clock.monotonic())
}

/**
 * Stops the program's processes: the top-level ones, newest first, then whatever they left behind.
 * Each behaviour gets its own time. Spawned functions share theirs, so that a thousand which ignore
 * the signal do not take a thousand times as long.
 */
export async function shutDownAll(runtime: Runtime): Promise<void> {
  const { clock } = runtime.env
  let sharedMs = DEFAULT_SHUTDOWN_MS
  let unwindMs = UNWIND_MS
  for (let actors = stoppingOrder(runtime); actors.length > 0; actors = stoppingOrder(runtime)) {
    for (const actor of actors) {
      const { behaviour, trapExits } = actor
      const shares = behaviour === undefined && trapExits
      if (shares) sharedMs = await shutDown(actor, runtime.pid, sharedMs)
      else await shutDown(actor, runtime.pid, behaviour?.shutdownMs ?? DEFAULT_SHUTDOWN_MS)
      if (unwindMs <= 0 || actor.running === undefined) continue
      const before = clock.monotonic()
      await waitForUnwind(actor, unwindMs)
      unwindMs -= clock.monotonic() - before
    }
  }
}

function stoppingOrder(runtime: Runtime): Actor[] {
  const actors = runtime.actors.items().filter((actor) => !actor.system)
  const topLevel = actors.filter((actor) => actor.topLevel)
  if (topLevel.length > 0) return topLevel.reverse()
  // A parent, which may be a supervisor, gets the chance to stop its children first.
  const depths = new Map<Actor | undefined, number>()
  const depthOf = (actor: Actor | undefined): number => depths.get(actor) ?? 0
  for (const actor of actors) depths.set(actor, depthOf(actor.parent?.actor) + 1)
  return actors.reverse().sort((one, other) => depthOf(one) - depthOf(other))
}
