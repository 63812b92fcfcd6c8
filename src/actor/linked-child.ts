import { Actor } from './actor.js'

/**
 * A process of the node that serves `owner` and ends with it. If it crashes, so does the owner, so
 * the owner's supervisor starts both again.
 */
export function createLinkedChild(owner: Actor, role: string): Actor {
  const actor = new Actor(owner.runtime, true, { label: `${owner.label} ${role}` })
  const tie = owner.addExitHook({ onExit: () => actor.end('shutdown') })
  actor.addExitHook({
    onExit(reason) {
      tie.remove()
      if (reason instanceof Error) owner.end(reason)
    },
  })
  return actor
}
