// Calls one of a step's functions in a process of its own, which ends with the call or with the
// reservation. If that process is killed or gets an exit signal, the call counts as having thrown.

import { RookeryError } from '../../../api.js'
import { Actor, appContext } from '../../../kit/index.js'
import type { Running } from '../types.js'
import type { Reservation } from './reservation.js'

export type Thrown = { readonly threw: true; readonly error: unknown; readonly op: Running }
type StepOutcome = Thrown | { readonly threw: false; readonly value: unknown }

export function callStep(
  { id, holder, lock, record }: Reservation,
  attempt: number,
  call: (op: Running) => unknown,
): Promise<StepOutcome> {
  const { runtime } = holder
  const { lease } = appContext(runtime)
  const actor = new Actor(runtime, false, { label: `operation ${record.name} ${id}` })
  const op: Running = { id: BigInt(id), token: lock.token, attempt, self: actor.self }
  const exitHook = holder.addExitHook({ onExit: (reason) => actor.end(reason) })
  lease.guard(actor)
  return new Promise((resolve) => {
    let outcome: StepOutcome | undefined
    actor.addExitHook({
      onExit(reason) {
        exitHook.remove()
        lease.unguard(actor)
        resolve(outcome ?? { op, threw: true, error: asError(actor, reason) })
      },
    })
    actor.begin(async () => {
      try {
        outcome = { threw: false, value: await call(op) }
        actor.end('normal')
      } catch (error) {
        outcome = { op, threw: true, error }
        actor.endUnlogged(error)
      }
    })
    if (!holder.isLive()) actor.end(holder.ending?.reason)
  })
}

function asError(actor: Actor, reason: unknown): Error {
  if (reason instanceof Error) return reason
  const message = `the step's process ended with ${actor.runtime.exitLog.describe(reason)}`
  return new RookeryError('exited', message, { cause: reason })
}
