// How an operation moves from one record to the next.
//
//   submitted → running → succeeded
//       ↓          ↓
//   cancelled   undoing → failed
//
// Steps are told apart by name alone, so managers with different lists of steps can take turns on
// one operation. No step that the submitter knew is skipped; a step that only the manager knows is
// run in its place, if the manager knows all the others; and what has completed is undone in the
// order that the record has.

import type { OperationRecord } from '../storage/record.js'
import type { Step } from '../types.js'

const FIRST_BACKOFF_MS = 100
const LONGEST_BACKOFF_MS = 60_000

/** The names of an operation's steps that one manager knows, in their order. */
export interface StepNames {
  has(name: string): boolean
  keys(): Iterable<string>
}

type Steps = ReadonlyMap<string, Step<unknown>>

/** What a manager with these steps would run or undo next. It may not know that step. */
export function stepFor(record: OperationRecord, steps: StepNames): string {
  const settled = record.state === 'undoing' || record.attempts > 0
  return ((settled ? undefined : nextStep(record, steps)) ?? record.step) as string
}

/** `steps` is absent for a manager that does not know the operation. */
export function knowsNextStep(record: OperationRecord, steps: StepNames | undefined): boolean {
  return steps?.has(stepFor(record, steps)) ?? false
}

export function begun(record: OperationRecord, step: string): OperationRecord {
  const state = record.state === 'submitted' ? 'running' : record.state
  return { ...record, state, step, attempts: record.attempts + 1, wait: 0 }
}

export function completed(record: OperationRecord, steps: Steps): OperationRecord {
  const next = withStepDone(record)
  const step = nextStep(next, steps)
  return step === undefined ? ended(next, 'succeeded') : { ...next, step }
}

/** `ran` says that the step has completed all the same, and so is to be undone too. */
export function failed(
  record: OperationRecord,
  steps: Steps,
  error: Uint8Array,
  ran: boolean,
): OperationRecord {
  const failure = [record.step as string, record.attempts, error] as const
  return toNextUndo({ ...(ran ? withStepDone(record) : record), failure }, steps)
}

export function undone(record: OperationRecord, steps: Steps): OperationRecord {
  return toNextUndo({ ...record, done: record.done.slice(0, -1) }, steps)
}

export function undoFailed(record: OperationRecord, error: Uint8Array): OperationRecord {
  const wait = Math.min(FIRST_BACKOFF_MS * 2 ** (record.attempts - 1), LONGEST_BACKOFF_MS)
  return { ...record, error, wait }
}

export function cancelled(record: OperationRecord): OperationRecord {
  return ended(record, 'cancelled')
}

function nextStep({ todo, done }: OperationRecord, steps: StepNames): string | undefined {
  // A step that only this manager knows may be one that it lacks, under another name.
  if (![...done, ...todo].every((name) => steps.has(name))) return todo[0]
  const past = new Set(done)
  for (const name of steps.keys()) if (!past.has(name)) return name
  return undefined
}

function withStepDone(record: OperationRecord): OperationRecord {
  const todo = record.todo.filter((name) => name !== record.step)
  const done = [...record.done, record.step as string]
  return { ...record, todo, done, attempts: 0, error: undefined }
}

/** A step that this manager does not know may have an undo. */
function toNextUndo(record: OperationRecord, steps: Steps): OperationRecord {
  const last = record.done.findLastIndex((name) => !steps.has(name) || steps.get(name)?.undo)
  const done = record.done.slice(0, last + 1)
  const [step, attempts, error] = record.failure as NonNullable<OperationRecord['failure']>
  if (last < 0) return { ...ended(record, 'failed'), step, attempts, error }
  return { ...record, state: 'undoing', done, step: done.at(-1), attempts: 0, error, wait: 0 }
}

function ended(record: OperationRecord, state: OperationRecord['state']): OperationRecord {
  const nothing = { step: undefined, error: undefined, failure: undefined }
  return { ...record, ...nothing, state, todo: [], done: [], attempts: 0, wait: 0 }
}
