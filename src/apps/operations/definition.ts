import { RookeryError } from '../../api.js'
import { aFunction, anything, badArgument, checkFields, expecting, quote } from '../../kit/index.js'
import type { Operation, Step } from './types.js'

const LONGEST_NAME = 200
const MOST_STEPS = 500

const aName = expecting(
  `a string of 1 to ${LONGEST_NAME} characters`,
  (name) => typeof name === 'string' && name !== '' && name.length <= LONGEST_NAME,
)
const someSteps = expecting(
  `an array of 1 to ${MOST_STEPS} steps`,
  (steps) => Array.isArray(steps) && steps.length > 0 && steps.length <= MOST_STEPS,
)

/** An operation's steps, in the order in which they run. */
export type StepsByName = ReadonlyMap<string, Step<unknown>>

export class OperationDefinition {
  readonly name: string
  readonly steps: StepsByName

  constructor(name: string, steps: StepsByName) {
    this.name = name
    this.steps = steps
  }
}

/** Operation definitions, by operation name. */
export type Definitions = ReadonlyMap<string, OperationDefinition>

/** A saga: work of several steps that either finishes or is undone, whichever nodes die meanwhile. */
export function defineOperation<D>(operation: {
  name: string
  steps: readonly Step<D>[]
}): Operation<D> {
  checkFields('an operation', operation, { name: anything, steps: anything })
  aName('name', operation.name)
  someSteps('steps', operation.steps)
  const steps = new Map<string, Step<unknown>>()
  for (const [index, step] of operation.steps.entries()) {
    checkStep(`steps[${index}]`, step)
    if (steps.has(step.name)) {
      const message = `${quote(operation.name)} has two steps named ${quote(step.name)}; progress is kept by name, so rename one`
      throw new RookeryError('badArgument', message)
    }
    steps.set(step.name, step)
  }
  return new OperationDefinition(operation.name, steps)
}

export function checkDefinition(name: string, operation: unknown): OperationDefinition {
  if (operation instanceof OperationDefinition) return operation
  throw badArgument(name, 'an operation, as defineOperation gives', operation)
}

function checkStep(what: string, step: Step<unknown>): void {
  const aMethod = (name: string, value: unknown): void => aFunction(`${what}.${name}`, value)
  const checks = { name: anything, delay: aMethod, run: anything, retry: aMethod, undo: aMethod }
  checkFields(what, step, checks)
  aName(`${what}.name`, step.name)
  aMethod('run', step.run)
}
