// Sends that bypass back-pressure, for messages that a protocol must not lose, such as a response.
// Like signals and replies they never throw 'overloaded': they arrive, or the connection is lost
// and monitors fire. `to` must have been through `Runtime.adopt`.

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
