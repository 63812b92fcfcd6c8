import type { Actor } from '../actor/actor.js'
import type { Runtime } from '../actor/runtime.js'
import { inSlices, type Steps } from '../actor/scheduling/slices.js'

/** Each step costs a bookmark, so one step visits many processes. */
const PROCESSES_PER_STEP = 256

type Visitor = (actor: Actor) => boolean | void

/**
 * Visits the node's processes in slices, oldest first, without copying their list. Those that start
 * meanwhile are left out. Ends early once `visit` returns true.
 */
export function eachProcess(runtime: Runtime, visit: Visitor): Promise<void> {
  return inSlices(runtime, visitProcesses(runtime, visit))
}

function* visitProcesses({ actors, actorsMade }: Runtime, visit: Visitor): Steps {
  let visited = 0
  for (let entry = actors.next; entry !== actors; entry = entry.next) {
    const actor = entry.item
    if (actor === undefined) continue
    if (actor.pid.id > actorsMade || visit(actor)) return
    if (++visited % PROCESSES_PER_STEP !== 0) continue
    // Any process may leave the list during the yield, so an empty list node marks the position.
    const bookmark = entry.next.add(undefined as never)
    yield
    entry = bookmark.previous
    bookmark.remove()
  }
}
