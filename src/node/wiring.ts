// What each layer gets while a node is put together, and the system processes that the layers run in.

import type { Actor } from '../actor/actor.js'
import { actorOf } from '../actor/context.js'
import type { Startup } from '../actor/launch.js'
import type { ProcessId } from '../actor/pid.js'
import type { Runtime } from '../actor/runtime.js'
import type { Behaviour } from '../actor/types.js'
import { type Child, type ChildOptions, child } from '../behaviours/child.js'
import { Server, ServerBehaviour } from '../behaviours/server.js'
import type { Folder } from '../env/env.js'
import type { NodeOptions } from './options.js'

export interface Wiring {
  readonly runtime: Runtime
  readonly options: NodeOptions
  /** The open, locked `dataDir`. */
  readonly folder: Folder | undefined
  /**
   * Starts a system process. System processes stop in reverse order, after the program's processes,
   * and also when the node's start fails.
   */
  supervise(name: string, lifecycle: Lifecycle, options?: ChildOptions): Promise<unknown>
  startService(service: Child): void
}

interface Lifecycle {
  /** Runs at every start and restart. What it opens for `owner` closes when `owner` ends. */
  open?(owner: Actor): unknown
  /**
   * Closes a part of the node for good, such as its connections. It runs only when the supervisor
   * stops the process or ends. An exit signal from anyone else, even 'shutdown', ends the process
   * without it, so that the restarted process finds the part still open.
   */
  close?(): unknown
}

/** A process that owns the channels and timers of one part of the node. */
export function systemProcess(name: string, lifecycle: Lifecycle, options?: ChildOptions): Child {
  const { open, close } = lifecycle
  const behaviour = new (close ? ClosingBehaviour : ServerBehaviour)({
    name,
    init: (_arg, self) => open?.(actorOf(self)),
    handlers: {},
    terminate: close,
  })
  return child(behaviour as Behaviour<undefined, unknown>, undefined, options)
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
