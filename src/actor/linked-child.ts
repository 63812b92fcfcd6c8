import { Actor } from './actor.js'

/**
 * Creates a system process that ends with `owner`. If it crashes, so does the owner, whose
 * supervisor then restarts both.
 */
export function createLinkedChild(owner: Actor, role: string): Actor {
  const actor = new Actor(owner.runtime, true, { label: `${owner.label} ${role}` })
  const exitHook = owner.addExitHook({ onExit: () => actor.end('shutdown') })
  actor.addExitHook({
    onExit(reason) {
      exitHook.remove()
      if (reason instanceof Error) owner.end(reason)
    },
  })
  return actor
}
