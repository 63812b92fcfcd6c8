// A server that passes the requests for some methods on, without queuing them behind its handlers,
// and that can queue tasks of its own to run between those handlers.

import type { Actor } from '../actor/actor.js'
import type { Startup } from '../actor/launch.js'
import { Request } from '../actor/mailbox.js'
import { Server, ServerBehaviour, type ServerDefinition } from '../behaviours/server.js'

/** The method that traces and crash reports show for a task that has no other. */
const TASK_METHOD = '(callback)'

/** A forwarding server's `init` must be synchronous. */
interface ForwardingServerDefinition<S, A> extends ServerDefinition<S, unknown, A> {
  readonly forwardedMethods: ReadonlySet<string>
  /** Takes a call or cast of such a method the moment that it arrives, also during a handler. */
  forward(state: S, request: Request): void
  /** The part of the state that tools show. */
  userState(state: S): unknown
}

type AnyDefinition = ForwardingServerDefinition<unknown, unknown>

/**
 * Has a forwarding server run `run` as one of its handlers. The task is queued as a cast, which a
 * handler's `receive` passes over. `method` may name one of the forwarded methods.
 */
export function enqueueTask(server: Actor, run: () => unknown, method = TASK_METHOD): void {
  if (server.ending === undefined) server.enqueue(new Request(method, new Task(run), undefined))
}

class Task {
  readonly run: () => unknown

  constructor(run: () => unknown) {
    this.run = run
  }
}

function runTask(_state: unknown, task: unknown): unknown {
  return task instanceof Task ? task.run() : undefined
}

export class ForwardingBehaviour<S, A> extends ServerBehaviour {
  constructor(definition: ForwardingServerDefinition<S, A>) {
    super(definition as AnyDefinition)
    // Callers' requests for these are forwarded, so only tasks reach the mailbox.
    for (const method of definition.forwardedMethods) this.handlers.set(method, runTask)
  }

  override handlerOf(method: string): ReturnType<ServerBehaviour['handlerOf']> {
    return method === TASK_METHOD ? runTask : super.handlerOf(method)
  }

  override launch(actor: Actor, arg: unknown, startup: Startup): void {
    new ForwardingServer(actor, this).init(arg, startup)
  }
}

class ForwardingServer extends Server {
  readonly #definition: AnyDefinition

  constructor(actor: Actor, behaviour: ServerBehaviour) {
    super(actor, behaviour)
    this.#definition = behaviour.definition as AnyDefinition
  }

  override userState(): unknown {
    return this.state && this.#definition.userState(this.state)
  }

  divert(request: Request): boolean {
    if (!this.#definition.forwardedMethods.has(request.method)) return false
    this.actor.runtime.tap?.received(this.actor, request.arg)
    this.#definition.forward(this.state, request)
    return true
  }

  /** Forwards the requests that were queued before `init`, so that later ones cannot overtake them. */
  override init(arg: unknown, startup: Startup): void {
    super.init(arg, startup)
    const { mailbox } = this.actor
    for (let left = mailbox?.length ?? 0; left > 0; left--) {
      const entry = mailbox?.shift()
      if (!(entry instanceof Request && this.divert(entry))) mailbox?.push(entry)
    }
  }
}
