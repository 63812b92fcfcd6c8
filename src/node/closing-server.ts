import type { Actor } from '../actor/actor.js'
import type { Startup } from '../actor/launch.js'
import type { ProcessId } from '../actor/pid.js'
import type { Behaviour } from '../actor/types.js'
import { Server, ServerBehaviour, type ServerDefinition } from '../behaviours/server.js'

/**
 * A server whose `terminate` closes a part of the node for good, such as its connections. It runs
 * only when the server's supervisor stops it or ends. An exit signal from anyone else, even
 * 'shutdown', ends the server without it, so that the restarted server finds the part still open.
 */
export function defineClosingServer<S, A = void>(
  server: Omit<ServerDefinition<S, unknown, A>, 'handlers' | 'info'>,
): Behaviour<A, unknown> {
  const definition = { ...server, handlers: {} }
  return new ClosingBehaviour(definition as ServerDefinition<unknown, unknown, unknown>)
}

class ClosingBehaviour extends ServerBehaviour {
  override launch(actor: Actor, arg: unknown, startup: Startup): void {
    new ClosingServer(actor, this).init(arg, startup)
  }
}

class ClosingServer extends Server {
  override intercept(from: ProcessId, reason: unknown): boolean {
    if (from !== this.actor.parent) return false
    this.shutDown(reason)
    return true
  }
}
