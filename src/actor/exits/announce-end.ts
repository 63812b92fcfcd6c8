import { RookeryError } from '../../env/errors.js'
import type { Actor } from '../actor.js'
import type { ListNode } from '../collections/linked-list.js'
import { type Mailbox, Request } from '../mailbox.js'
import type { ProcessId } from '../pid.js'
import type { ExitObserver } from '../ports.js'

/** Each link may end a process, so a great many in one turn would stall the node. */
const TOLD_IN_ONE_TURN = 256

/** Tells an ended process's links, and then its observers. Returns how many it told in this turn. */
export function announceEnd(
  actor: Actor,
  links: IterableIterator<ProcessId> | undefined,
  observers: ListNode<ExitObserver> | undefined,
): number {
  const { runtime } = actor
  const reason = actor.ending?.reason
  for (let told = 0; told < TOLD_IN_ONE_TURN; told++) {
    const other: ProcessId | undefined = links?.next().value
    if (other === undefined) {
      const observer = observers?.shift()
      if (observer === undefined) return told || 1
      observer.down(reason)
    } else if (other.origin !== runtime.origin) runtime.router.linkEnded(actor, other, reason)
    else other.actor?.linkEnded(actor.pid, reason)
  }
  announceRestLater(actor, links, observers)
  return TOLD_IN_ONE_TURN
}

function announceRestLater(...rest: Parameters<typeof announceEnd>): void {
  rest[0].runtime.scheduler.schedule({ run: () => announceEnd(...rest) })
}

/** As an observer, so that a caller which is linked to the process ends by the link. */
export function refuseQueuedCalls(actor: Actor, mailbox: Mailbox): void {
  const down = (): void => {
    for (let entry = mailbox.shift(); entry !== undefined; entry = mailbox.shift()) {
      if (!(entry instanceof Request) || entry.caller === undefined) continue
      entry.caller.reject(new RookeryError('noproc', `${actor.pid} ended before it saw the call`))
    }
  }
  actor.observe({ down })
}
