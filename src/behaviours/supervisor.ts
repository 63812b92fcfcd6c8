// A supervisor as a behaviour: a server whose state is a Supervision.

import type { Actor } from '../actor/actor.js'
import { aDuration, checkFields, expecting, oneOf, someText } from '../actor/arguments.js'
import { BaseBehaviour, type Startup } from '../actor/launch.js'
import type { ProcessId } from '../actor/pid.js'
import type { AnyPid, Behaviour } from '../actor/types.js'
import { badArgument, quote, RookeryError } from '../env/errors.js'
import { type Child, type ChildSpec, checkChild } from './child.js'
import { ErrorReply } from './reply.js'
import { type RestartOptions, RestartPolicy } from './restart-policy.js'
import { defineServer, Server, type ServerBehaviour } from './server.js'
import { PendingRestart, Supervision } from './supervision.js'

export interface SupervisorDefinition extends RestartOptions {
  name?: string
  children: readonly Child[]
}

export interface SupervisorApi {
  startChild(child: Child): AnyPid
  terminateChild(id: string): void
  restartChild(id: string): AnyPid
  deleteChild(id: string): void
  whichChildren(): { id: string; pid: AnyPid | undefined; restarts: number }[]
}

export function defineSupervisor(supervisor: SupervisorDefinition): Behaviour<void, SupervisorApi> {
  checkFields('a supervisor', supervisor, {
    name: someText,
    strategy: oneOf('oneForOne', 'oneForAll', 'restForOne'),
    maxRestarts: expecting(
      'a whole number from 0 up',
      (value) => typeof value === 'number' && value >= 0 && Math.floor(value) === value,
    ),
    within: aDuration,
    backoff: checkBackoff,
    children: checkChildren,
  })
  const { name, strategy, maxRestarts, within, backoff } = supervisor
  const specs = checkChildren('children', supervisor.children)
  return new SupervisorBehaviour(name, { strategy, maxRestarts, within, backoff }, specs)
}

function checkBackoff(name: string, backoff: unknown): void {
  checkFields(name, backoff, { min: aDuration, max: aDuration })
  const { min, max } = backoff as { min: number; max: number }
  if (!(min <= max && Number.isFinite(max))) {
    throw badArgument(name, '{ min, max } in milliseconds, with min at most max', backoff)
  }
}

function checkChildren(name: string, children: unknown): ChildSpec[] {
  if (!Array.isArray(children)) throw badArgument(name, 'an array of children', children)
  const ids = new Set<string | undefined>()
  return children.map((value, index) => {
    const spec = checkChild(`${name}[${index}]`, value)
    if (spec.id !== undefined && ids.has(spec.id)) {
      throw new RookeryError('badArgument', `${name} has the id ${quote(spec.id)} twice`)
    }
    ids.add(spec.id)
    return spec
  })
}

/** Wraps a handler, so that its error rejects the call and does not crash the supervisor. */
function replyingWithErrors<A>(handle: (supervision: Supervision, arg: A) => unknown) {
  return async (supervision: Supervision, arg: A): Promise<unknown> => {
    try {
      return await handle(supervision, arg)
    } catch (error) {
      return new ErrorReply(error)
    }
  }
}

const SERVER = defineServer({
  async init({ supervision, specs }: { supervision: Supervision; specs: readonly ChildSpec[] }) {
    await supervision.startAll(specs)
    return supervision
  },
  handlers: {
    startChild: replyingWithErrors((supervision, spec) =>
      supervision.startChild(checkChild('child', spec)),
    ),
    terminateChild: replyingWithErrors((supervision, id: string) => supervision.terminateChild(id)),
    restartChild: replyingWithErrors((supervision, id: string) => supervision.restartChild(id)),
    deleteChild: replyingWithErrors((supervision, id: string) => supervision.deleteChild(id)),
    whichChildren: (supervision) => [...supervision.children()],
  },
  info(supervision, message) {
    if (message instanceof PendingRestart) return supervision.restart(message)
    const exit = message as { type?: unknown; pid: ProcessId; reason: unknown } | null
    return exit?.type === 'EXIT' ? supervision.childEnded(exit.pid, exit.reason) : undefined
  },
  terminate: (supervision) => supervision.stopAll(),
}) as ServerBehaviour

class SupervisorBehaviour extends BaseBehaviour {
  readonly acceptsCalls = true
  override readonly shutdownMs = Number.POSITIVE_INFINITY
  readonly #options: RestartOptions
  readonly #specs: readonly ChildSpec[]

  constructor(name: string | undefined, options: RestartOptions, specs: readonly ChildSpec[]) {
    super(name)
    this.#options = options
    this.#specs = specs
  }

  launch(actor: Actor, _arg: unknown, startup: Startup): void {
    const supervision = new Supervision(actor, new RestartPolicy(this.#options))
    new SupervisorServer(actor, supervision).init({ supervision, specs: this.#specs }, startup)
  }
}

class SupervisorServer extends Server {
  readonly #supervision: Supervision

  constructor(actor: Actor, supervision: Supervision) {
    super(actor, SERVER)
    this.#supervision = supervision
  }

  /** Though it traps exits, a signal from its parent or from `exit` stops it gracefully. */
  override intercept(from: ProcessId, reason: unknown, linked: boolean): boolean {
    if (linked ? from !== this.actor.parent : reason === 'normal') return false
    this.shutDown(reason)
    this.#supervision.interrupt()
    return true
  }

  override ended(reason: unknown): void {
    super.ended(reason)
    const { actor } = this
    const notified = new Promise((down) => actor.observe({ down }))
    actor.running = notified.then(() => this.#supervision.stopOrphans())
  }
}
