// Runs a reserved operation until it ends, must wait, or reaches a step that this manager does not
// know. An attempt is counted in the store before it is made, and that commit also decides the race
// with `cancel`. The commit that completes one step counts the first attempt at the next.

import { badArgument, checkSynchronous, decodeValue } from '../../../kit/index.js'
import type { OperationDefinition } from '../definition.js'
import {
  encodeData,
  encodeError,
  hasEnded,
  type OperationRecord,
  placeData,
} from '../storage/record.js'
import type { Running, Step } from '../types.js'
import { begun, completed, failed, stepFor, undoFailed, undone } from './progress.js'
import type { Reservation } from './reservation.js'
import { callStep } from './step-call.js'

/** What to commit next. */
interface Transition {
  readonly record: OperationRecord
  /** Present only if the data has changed. */
  readonly data?: Uint8Array
  /** Whether the record counts an attempt that is to be made now. */
  readonly begins?: boolean
}

export class Run {
  readonly #reservation: Reservation
  readonly #steps: OperationDefinition['steps']

  constructor(reservation: Reservation, { steps }: OperationDefinition) {
    this.#reservation = reservation
    this.#steps = steps
  }

  async proceed(): Promise<void> {
    const reservation = this.#reservation
    const { runtime } = reservation.holder
    let next: Transition = { record: reservation.record }
    for (let step = this.#stepOf(next.record); step; step = this.#stepOf(next.record)) {
      next = await (next.begins ? this.#attempt(step) : this.#checkDelay(step))
      // The node's shutdown may have caused the error, so leave the attempt to another manager.
      if (runtime.stopping && next.record.error !== undefined) return
      if (!(await reservation.commit(next.record, next.data))) return
    }
  }

  #stepOf(record: OperationRecord): Step<unknown> | undefined {
    return hasEnded(record) ? undefined : this.#steps.get(stepFor(record, this.#steps))
  }

  async #checkDelay(step: Step<unknown>): Promise<Transition> {
    const { record } = this.#reservation
    const begin = { record: begun(record, step.name), begins: true }
    if (!needsDelayCall(record, step)) return begin
    const data = this.#copyData()
    const outcome = await callStep(this.#reservation, record.attempts + 1, async (op) =>
      checkWait('delay', await step.delay?.(data as Readonly<unknown>, op)),
    )
    if (outcome.threw) {
      const attempted = { ...begin.record, state: record.state }
      return this.#transitionTo(this.#afterThrow(attempted, step, outcome.error, outcome.op))
    }
    const wait = outcome.value as number
    return wait === 0 ? begin : { record: { ...record, step: step.name, wait } }
  }

  async #attempt(step: Step<unknown>): Promise<Transition> {
    const { record } = this.#reservation
    const undoing = record.state === 'undoing'
    const data = this.#copyData()
    const outcome = await callStep(this.#reservation, record.attempts, (op) =>
      undoing ? step.undo?.(data, op) : step.run(data, op),
    )
    if (outcome.threw) {
      if (undoing) return this.#afterUndoThrow(outcome.error)
      return this.#transitionTo(this.#afterThrow(record, step, outcome.error, outcome.op))
    }
    let bytes: Uint8Array
    try {
      bytes = encodeData(data)
    } catch (error) {
      if (undoing) return this.#afterUndoThrow(error)
      // The step has had its effect, so it is undone with the others.
      return this.#transitionTo(failed(record, this.#steps, encodeError(error), true))
    }
    const next = undoing ? undone(record, this.#steps) : completed(record, this.#steps)
    if (Buffer.compare(bytes, this.#reservation.data) === 0) return this.#transitionTo(next)
    return this.#transitionTo({ ...next, data: placeData(bytes) }, bytes)
  }

  /** Also counts the next attempt, if that can begin at once, which saves a commit. */
  #transitionTo(record: OperationRecord, data?: Uint8Array): Transition {
    const step = record.wait > 0 ? undefined : this.#stepOf(record)
    if (step === undefined || needsDelayCall(record, step)) return { record, data }
    return { record: begun(record, step.name), data, begins: true }
  }

  #afterThrow(
    record: OperationRecord,
    step: Step<unknown>,
    thrown: unknown,
    op: Running,
  ): OperationRecord {
    const error = encodeError(thrown)
    try {
      // If the reservation has ended, that is what stopped the step, so `retry` is not asked.
      const wait = this.#reservation.holder.isLive() ? step.retry?.(thrown, op) : undefined
      checkSynchronous('retry', wait)
      if (wait !== undefined) return { ...record, error, wait: checkWait('retry', wait) }
    } catch (fault) {
      this.#warn(fault, "a step's retry is faulty, so its operation fails")
    }
    return failed(record, this.#steps, error, false)
  }

  #afterUndoThrow(error: unknown): Transition {
    this.#warn(error, 'an undo threw, and will be tried again')
    return { record: undoFailed(this.#reservation.record, encodeError(error)) }
  }

  /** Each call of a step gets its own copy, so that a call which throws changes nothing. */
  #copyData(): unknown {
    return decodeValue(this.#reservation.data, this.#reservation.holder.runtime)
  }

  #warn(err: unknown, message: string): void {
    const { id, holder, record } = this.#reservation
    const fields = { id, operation: record.name, step: record.step, err }
    if (holder.isLive()) holder.runtime.log.warn(fields, message)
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
