// The state machine of an operation, as pure functions from one record to the next.
//
//   submitted → running → succeeded
//       ↓          ↓
//   cancelled   undoing → failed
//
// Steps are identified by name alone, so managers with different lists of steps can each run a part
// of one operation. No step that the submitter knew is skipped. A step that only the manager knows
// runs at its position in the manager's list, provided that the manager knows all the other steps.
// Completed steps are undone in the reverse of the order in which they ran.

import type { StepsByName } from '../definition.js'
import type { OperationRecord } from '../storage/record.js'

const FIRST_BACKOFF_MS = 100
const LONGEST_BACKOFF_MS = 60_000

/** The names of an operation's steps that one manager knows, in their order. */
type StepNames = StepsByName | ReadonlySet<string>

/** The step that a manager with these steps would run or undo next. It may not be among them. */
export function stepFor(record: OperationRecord, steps: StepNames): string {
  const started = record.state === 'undoing' || record.attempts > 0
  return ((started ? undefined : nextStep(record, steps)) ?? record.step) as string
}

/** `steps` is absent for a manager that does not know the operation. */
export function knowsNextStep(record: OperationRecord, steps: StepNames | undefined): boolean {
  return steps?.has(stepFor(record, steps)) ?? false
}

export function begun(record: OperationRecord, step: string): OperationRecord {
  const state = record.state === 'submitted' ? 'running' : record.state
  return { ...record, state, step, attempts: record.attempts + 1, wait: 0 }
}

export function completed(record: OperationRecord, steps: StepsByName): OperationRecord {
  const next = withStepDone(record)
  const step = nextStep(next, steps)
  return step === undefined ? ended(next, 'succeeded') : { ...next, step }
}

/** Begins the undoing. With `ran`, the failed step has had its effect, and is undone too. */
export function failed(
  record: OperationRecord,
  steps: StepsByName,
  error: Uint8Array,
  ran: boolean,
): OperationRecord {
  const failure = [record.step as string, record.attempts, error] as const
  return toNextUndo({ ...(ran ? withStepDone(record) : record), failure }, steps)
}

export function undone(record: OperationRecord, steps: StepsByName): OperationRecord {
  return toNextUndo({ ...record, done: record.done.slice(0, -1) }, steps)
}

export function undoFailed(record: OperationRecord, error: Uint8Array): OperationRecord {
  const wait = Math.min(FIRST_BACKOFF_MS * 2 ** (record.attempts - 1), LONGEST_BACKOFF_MS)
  return { ...record, error, wait }
}

function nextStep({ todo, done }: OperationRecord, steps: StepNames): string | undefined {
  // This manager lacks one of the steps, so a step that only it knows may be that step, renamed.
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

/** Skips the steps that have no undo, but not one that this manager does not know: it may have one. */
function toNextUndo(record: OperationRecord, steps: StepsByName): OperationRecord {
  const last = record.done.findLastIndex((name) => !steps.has(name) || steps.get(name)?.undo)
  const done = record.done.slice(0, last + 1)
  const [step, attempts, error] = record.failure as NonNullable<OperationRecord['failure']>
  if (last < 0) return { ...ended(record, 'failed'), step, attempts, error }
  return { ...record, state: 'undoing', done, step: done.at(-1), attempts: 0, error, wait: 0 }
}

export function ended(record: OperationRecord, state: OperationRecord['state']): OperationRecord {
  const cleared = { step: undefined, error: undefined, failure: undefined }
  return { ...record, ...cleared, state, todo: [], done: [], attempts: 0, wait: 0 }
}
