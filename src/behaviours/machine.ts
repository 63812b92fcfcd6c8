// gen_statem: an XState machine as a process. It is a server whose state is the running machine, so
// events keep their order with calls and delays, and supervisors treat it like any other server.

import { createRequire } from 'node:module'
import type * as XState from 'xstate'
import type { Actor } from '../actor/actor.js'
import { actorOf } from '../actor/context.js'
import { describeMessage } from '../actor/mailbox.js'
import type { Behaviour, Process } from '../actor/types.js'
import { badArgument } from '../env/errors.js'
import { processes, wrapLogic } from './machine-actors.js'
import { ServerBehaviour } from './server.js'

export interface MachineApi<Value = unknown, Context = unknown> {
  snapshot(): { value: Value; context: Context }
}

/** Messages and signals are its events. It ends with 'normal' when it reaches a final state. */
export function fromMachine<M extends XState.AnyStateMachine>(
  machine: M,
): Behaviour<
  XState.InputFrom<M>,
  MachineApi<XState.StateValueFrom<M>, XState.ContextFrom<M>>,
  XState.EventFromLogic<M>
>
export function fromMachine<Input = void>(machine: object): Behaviour<Input, MachineApi>
export function fromMachine(machine: object): unknown {
  const logic = machine as XState.AnyStateMachine
  if (typeof logic?.transition !== 'function' || typeof logic.root !== 'object') {
    throw badArgument('machine', "a machine, as XState's createMachine gives", machine)
  }
  // XState is loaded on first use, so that programs without machines start faster.
  const xstate: typeof XState = createRequire(import.meta.url)('xstate')
  return new ServerBehaviour({
    name: logic.config.id,
    init: (input, self) => new RunningMachine(xstate, logic, input, actorOf(self)),
    handlers: { snapshot: (running) => (running as RunningMachine).snapshot() },
    info: (running, message) => (running as RunningMachine).handle(message),
  })
}

/** The process that runs a machine, from the `system` that its actions and actors are given. */
export function processOf(system: object): Process {
  const self = processes.get(system)
  if (self !== undefined) return self
  throw badArgument('system', 'that of a machine run by fromMachine', system)
}

/** The message that a machine's process sends itself when a delay has elapsed. */
class Delay {
  readonly type = 'delay'
  readonly elapsed: () => void

  constructor(elapsed: () => void) {
    this.elapsed = elapsed
  }
}

export class RunningMachine {
  readonly #actor: Actor
  readonly #machine: XState.AnyActor
  /** True while the process feeds the machine an event, and false while a child actor does. */
  #stepping = false

  constructor(xstate: typeof XState, logic: XState.AnyStateMachine, input: unknown, actor: Actor) {
    this.#actor = actor
    this.#machine = xstate.createActor(wrapLogic(actor, logic), {
      input,
      clock: {
        setTimeout: (elapsed, ms) =>
          actor.sendAfter(Math.max(0, ms), actor.pid, new Delay(elapsed)),
        clearTimeout: (timer) => timer.cancel(),
      },
    })
    this.#machine.subscribe({
      complete: () => actor.stop(),
      error: (error) => {
        if (!this.#stepping) actor.crash(error)
      },
    })
    // An initial assignment may have ended the process, whose exit hooks would then never run.
    if (!actor.isLive()) return
    actor.addExitHook({ onExit: () => this.#machine.stop() })
    this.#step(() => this.#machine.start())
  }

  snapshot(): { value: unknown; context: unknown } {
    const { value, context } = this.#machine.getSnapshot()
    return { value, context }
  }

  handle(message: unknown): void {
    const event = message as XState.AnyEventObject | null
    if (message instanceof Delay) this.#step(message.elapsed)
    else if (typeof event?.type === 'string') this.#step(() => this.#machine.send(event))
    else {
      const { pid, label, runtime } = this.#actor
      const fields = { pid, label, message: describeMessage(message) }
      runtime.log.warn(fields, 'dropped a message to a machine: an event is an object with a type')
    }
  }

  /** Rethrows an error that XState caught in an action, to fail the start or crash the server. */
  #step(action: () => void): void {
    this.#stepping = true
    action()
    this.#stepping = false
    const { status, error } = this.#machine.getSnapshot()
    if (status === 'error') throw error
  }
}
