// Going through a million processes without holding the node up.

import type { Actor } from '../actor/actor.js'
import type { Runtime } from '../actor/runtime.js'
import { inSlices, type Steps } from '../actor/scheduling/slices.js'

const PROCESSES_A_STEP = 256

type Visitor = (actor: Actor) => boolean | void

/** The processes that live throughout, oldest first. Ends early once `visit` returns true. */
export function eachProcess(runtime: Runtime, visit: Visitor): Promise<void> {
  return inSlices(runtime, visitProcesses(runtime, visit))
}

function* visitProcesses({ actors, actorsMade }: Runtime, visit: Visitor): Steps {
  let visited = 0
  for (let cell = actors.next; cell !== actors; cell = cell.next) {
    const actor = cell.item
    if (actor === undefined) continue
    if (actor.pid.id > actorsMade || visit(actor)) return
    if (++visited % PROCESSES_A_STEP !== 0) continue
    // Any process may end meanwhile and leave the list, so only a cell of our own keeps the place.
    const bookmark = cell.next.add(undefined as never)
    yield
    cell = bookmark.previous
    bookmark.remove()
  }
}

/** The items with the highest scores. Of equal ones, the first stay. */
export class Top<T> {
  readonly #limit: number
  #entries: { item: T; score: number }[] = []
  #threshold = Number.NEGATIVE_INFINITY

  constructor(limit: number) {
    this.#limit = limit
  }

  offer(item: T, score: number): void {
    if (score <= this.#threshold) return
    if (this.#entries.push({ item, score }) < 2 * this.#limit) return
    this.#trim()
    this.#threshold = this.#entries.at(-1)?.score ?? 0
  }

  /** The highest first. */
  items(): T[] {
    this.#trim()
    return this.#entries.map(({ item }) => item)
  }

  #trim(): void {
    this.#entries = this.#entries.sort((a, b) => b.score - a.score).slice(0, this.#limit)
  }
}
