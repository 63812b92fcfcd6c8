// Runs a reserved operation until it ends, must wait, or reaches a step that this manager does not
// know. An attempt is counted in the store before it is made, and that commit also decides the race
// with `cancel`. The commit that completes one step counts the first attempt at the next.

import { badArgument, checkSynchronous, decodeValue } from '../../../kit/index.js'
import type { StepsByName } from '../definition.js'
import {
  encodeData,
  encodeError,
  hasEnded,
  type OperationRecord,
  placeData,
} from '../storage/record.js'
import type { Step } from '../types.js'
import { begun, completed, failed, stepFor, undoFailed, undone } from './progress.js'
import type { Reservation } from './reservation.js'
import { callStep, type Thrown } from './step-call.js'

/** What to commit next. */
interface Transition {
  readonly record: OperationRecord
  /** Present only if the data has changed. */
  readonly data?: Uint8Array
  /** Whether the record counts an attempt that is to be made now. */
  readonly begins?: boolean
}

export async function runOperation(reservation: Reservation, steps: StepsByName): Promise<void> {
  const { holder } = reservation
  const { runtime } = holder
  let next: Transition = { record: reservation.record }
  for (let step = stepOf(next.record); step; step = stepOf(next.record)) {
    next = await (next.begins ? attempt(step) : checkDelay(step))
    // The node's shutdown may have caused the error, so leave the attempt to another manager.
    if (runtime.stopping && next.record.error !== undefined) return
    if (!(await reservation.commit(next.record, next.data))) return
  }

  function stepOf(record: OperationRecord): Step<unknown> | undefined {
    return hasEnded(record) ? undefined : steps.get(stepFor(record, steps))
  }

  async function checkDelay(step: Step<unknown>): Promise<Transition> {
    const { record } = reservation
    const begin = { record: begun(record, step.name), begins: true }
    if (!needsDelayCall(record, step)) return begin
    const data = copyData()
    const outcome = await callStep(reservation, record.attempts + 1, async (op) =>
      checkWait('delay', await step.delay?.(data as Readonly<unknown>, op)),
    )
    if (outcome.threw) return afterThrow({ ...begin.record, state: record.state }, step, outcome)
    const wait = outcome.value as number
    return wait === 0 ? begin : { record: { ...record, step: step.name, wait } }
  }

  async function attempt(step: Step<unknown>): Promise<Transition> {
    const { record } = reservation
    const undoing = record.state === 'undoing'
    const data = copyData()
    const outcome = await callStep(reservation, record.attempts, (op) =>
      undoing ? step.undo?.(data, op) : step.run(data, op),
    )
    if (outcome.threw && undoing) return afterUndoThrow(outcome.error)
    if (outcome.threw) return afterThrow(record, step, outcome)
    let bytes: Uint8Array
    try {
      bytes = encodeData(data)
    } catch (error) {
      if (undoing) return afterUndoThrow(error)
      // The step has had its effect, so it is undone with the others.
      return transitionTo(failed(record, steps, encodeError(error), true))
    }
    const next = undoing ? undone(record, steps) : completed(record, steps)
    if (Buffer.compare(bytes, reservation.data) === 0) return transitionTo(next)
    return transitionTo({ ...next, data: placeData(bytes) }, bytes)
  }

  /** Also counts the next attempt, if that can begin at once, which saves a commit. */
  function transitionTo(record: OperationRecord, data?: Uint8Array): Transition {
    const step = record.wait > 0 ? undefined : stepOf(record)
    if (step === undefined || needsDelayCall(record, step)) return { record, data }
    return { record: begun(record, step.name), data, begins: true }
  }

  function afterThrow(record: OperationRecord, step: Step<unknown>, thrown: Thrown): Transition {
    const error = encodeError(thrown.error)
    try {
      // If the reservation has ended, that is what stopped the step, so `retry` is not asked.
      const wait = holder.isLive() ? step.retry?.(thrown.error, thrown.op) : undefined
      checkSynchronous('retry', wait)
      if (wait !== undefined)
        return transitionTo({ ...record, error, wait: checkWait('retry', wait) })
    } catch (fault) {
      warn(fault, "a step's retry is faulty, so its operation fails")
    }
    return transitionTo(failed(record, steps, error, false))
  }

  function afterUndoThrow(error: unknown): Transition {
    warn(error, 'an undo threw, and will be tried again')
    return { record: undoFailed(reservation.record, encodeError(error)) }
  }

  /** Each call of a step gets its own copy, so that a call which throws changes nothing. */
  function copyData(): unknown {
    return decodeValue(reservation.data, runtime)
  }

  function warn(err: unknown, message: string): void {
    const { id, record } = reservation
    const fields = { id, operation: record.name, step: record.step, err }
    if (holder.isLive()) runtime.log.warn(fields, message)
  }
}

function needsDelayCall({ state }: OperationRecord, step: Step<unknown>): boolean {
  return state !== 'undoing' && step.delay !== undefined
}

/** A negative wait counts as 0, since `data.at - op.self.now()` is negative once `at` has passed. */
function checkWait(method: string, ms: unknown): number {
  if (Number.isFinite(ms)) return Math.max(0, ms as number)
  throw badArgument(`what ${method} returns`, 'a finite number of milliseconds', ms)
}
