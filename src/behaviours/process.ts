import type { Actor } from '../actor/actor.js'
import { aFunction, checkFields, someText } from '../actor/arguments.js'
import { BaseBehaviour, type Startup } from '../actor/launch.js'
import type { Behaviour, Process } from '../actor/types.js'

export interface ProcessDefinition<A, M> {
  name?: string
  run(arg: A, self: Process<M>): unknown
}

/** A plain function as a behaviour, so that it can be supervised, named or exposed. */
export function defineProcess<A = void, M = unknown>(
  definition: ProcessDefinition<A, M>,
): Behaviour<A, Record<never, never>, M> {
  checkFields('a process', definition, { name: someText, run: aFunction })
  aFunction('run', definition.run)
  return new ProcessBehaviour(definition as ProcessDefinition<unknown, unknown>)
}

class ProcessBehaviour extends BaseBehaviour {
  readonly acceptsCalls = false
  readonly #definition: ProcessDefinition<unknown, unknown>

  constructor(definition: ProcessDefinition<unknown, unknown>) {
    super(definition.name)
    this.#definition = definition
  }

  /** With no `init`, even a throw in the first line of `run` is a crash, not a failed start. */
  launch(actor: Actor, arg: unknown, startup: Startup): void {
    startup.finish()
    actor.execute(() => this.#definition.run(arg, actor.self))
  }
}
