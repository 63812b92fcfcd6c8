import type { Process } from '../../../api.js'
import { type Actor, actorOf, contextOf, createLinkedChild } from '../../../kit/index.js'

/**
 * Calls `begin` with a linked child of `self`, and with a new one whenever that ends before `self`
 * does. If `self` is a leader's handler context, the child ends with the term.
 */
export function startPermanentChild(
  self: Process,
  role: string,
  begin: (child: Actor) => void,
): void {
  const parent = contextOf(self)
  const child = createLinkedChild(actorOf(self), role)
  const exitHook = parent.addExitHook({ onExit: () => child.end('shutdown') })
  child.observe({
    down() {
      exitHook.remove()
      if (parent.isLive()) startPermanentChild(self, role, begin)
    },
  })
  begin(child)
}
