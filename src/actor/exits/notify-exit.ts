import { RookeryError } from '../../env/errors.js'
import type { Actor } from '../actor.js'
import type { ListNode } from '../collections/linked-list.js'
import { type Mailbox, Request } from '../mailbox.js'
import type { ProcessId } from '../pid.js'
import type { ExitObserver } from '../ports.js'

/** Each notification may end a process, so too many in one task would stall the node. */
const NOTIFICATIONS_PER_TASK = 256

/** Notifies an ended process's links, then its observers. Returns how many this task notified. */
export function notifyExit(
  actor: Actor,
  links: IterableIterator<ProcessId> | undefined,
  observers: ListNode<ExitObserver> | undefined,
): number {
  const { runtime } = actor
  const reason = actor.ending?.reason
  for (let count = 0; count < NOTIFICATIONS_PER_TASK; count++) {
    const other: ProcessId | undefined = links?.next().value
    if (other === undefined) {
      const observer = observers?.shift()
      if (observer === undefined) return count || 1
      observer.down(reason)
    } else if (other.origin !== runtime.origin) runtime.router.linkEnded(actor, other, reason)
    else other.actor?.linkEnded(actor.pid, reason)
  }
  scheduleRest(actor, links, observers)
  return NOTIFICATIONS_PER_TASK
}

/** Not inline, because V8 would allocate the closure's scope at every exit. */
function scheduleRest(...rest: Parameters<typeof notifyExit>): void {
  rest[0].runtime.scheduler.schedule({ run: () => notifyExit(...rest) })
}

/** Rejects through an observer, which runs after links: a linked caller gets the exit first. */
export function rejectQueuedCalls(actor: Actor, mailbox: Mailbox): void {
  const down = (): void => {
    for (let entry = mailbox.shift(); entry !== undefined; entry = mailbox.shift()) {
      if (!(entry instanceof Request)) continue
      entry.caller?.reject(new RookeryError('noproc', `${actor.pid} ended before it saw the call`))
    }
  }
  actor.observe({ down })
}
