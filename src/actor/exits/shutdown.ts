// Graceful shutdown: a process gets the exit signal 'shutdown', and is killed after a timeout.

import type { Actor } from '../actor.js'
import { DEFAULT_SHUTDOWN_MS } from '../launch.js'
import type { ProcessId } from '../pid.js'
import type { Runtime } from '../runtime.js'
import { deadlineIn, within } from '../scheduling/deadline.js'
import { ignore } from '../scheduling/wait.js'

/** How long in all a stopping node waits for the `finally` blocks of processes that have ended. */
const UNWIND_MS = 100

const timedOut = (): Error => new Error('the process did not stop in time')

/** Resolves once the code of an ended process has returned, `finally` blocks too, or after `ms`. */
export async function waitForUnwind({ runtime, running }: Actor, ms: number): Promise<void> {
  if (running === undefined) return
  const deadline = { ...deadlineIn(runtime, ms), keepAlive: true }
  await within(runtime, deadline, running, timedOut).catch(ignore)
}

/** Stops `actor`, and kills it after `ms`. Resolves once it has ended, with the time that is left. */
export async function shutDown(actor: Actor, from: ProcessId, ms: number): Promise<number> {
  const { runtime } = actor
  if (actor.ending !== undefined) return ms
  const deadline = { ...deadlineIn(runtime, ms), keepAlive: true }
  const ended = new Promise((down) => actor.observe({ down }))
  actor.signalExit(from, ms === 0 ? 'kill' : 'shutdown', false)
  try {
    if (actor.ending === undefined) await within(runtime, deadline, ended, timedOut)
  } catch {
    const fields = { within: Math.round(ms) }
    runtime.exitLog.write('warn', actor, 'killed a process that did not stop in time', fields)
    actor.endUnlogged('killed')
  }
  await ended
  return Math.max(0, deadline.at - runtime.env.clock.monotonic())
}

/**
 * Stops the program's processes: the top-level ones, newest first, then those that remain. Each
 * behaviour has its own timeout. Spawned functions share one, so that a thousand that ignore the
 * signal do not take a thousand times as long.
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
