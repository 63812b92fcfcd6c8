// For the messages that a protocol of the node cannot do without, such as the answer to a request.
// Like signals and replies, they are never refused with 'overloaded': they arrive, or else the
// connection is lost and monitors say so. `to` must be a pid that this node has adopted.

import type { Actor } from './actor.js'
import type { ProcessId } from './pid.js'

export function forceSend(from: Actor, to: ProcessId, message: unknown): void {
  if (to.origin === from.runtime.origin) from.send(to, message)
  else if (from.isLive()) from.runtime.router.send(to, message, true)
}

export function forceCast(from: Actor, to: ProcessId, method: string, arg: unknown): void {
  if (to.origin === from.runtime.origin) from.cast(to, method, arg)
  else if (from.isLive()) from.runtime.router.cast(to, method, arg, true)
}
