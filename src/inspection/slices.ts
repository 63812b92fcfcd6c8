// Going through a million things without holding the node up.

import type { Actor } from '../actor/actor.js'
import type { Runtime } from '../actor/runtime.js'

// Each is a millisecond's worth or two. On a busy node, smaller ones would mostly wait for turns.
const ITEMS_A_TURN = 8192
const PROCESSES_A_TURN = 25_000

function nextTurn(runtime: Runtime): Promise<void> {
  return new Promise((resolve) => runtime.env.clock.nextTurn(resolve))
}

/** Ends early once `visit` returns true. */
export async function eachOf<T>(
  runtime: Runtime,
  items: Iterable<T>,
  visit: (item: T) => boolean | void,
): Promise<void> {
  let visited = 0
  for (const item of items) {
    if (visit(item)) return
    if (++visited % ITEMS_A_TURN === 0) await nextTurn(runtime)
  }
}

/** The processes that live throughout, oldest first. Ends early once `visit` returns true. */
export async function eachProcess(
  runtime: Runtime,
  visit: (actor: Actor) => boolean | void,
): Promise<void> {
  const { actors, actorsMade } = runtime
  let visited = 0
  for (let cell = actors.next; cell !== actors; cell = cell.next) {
    const actor = cell.item
    if (actor === undefined) continue
    if (actor.pid.id > actorsMade || visit(actor)) return
    if (++visited % PROCESSES_A_TURN !== 0) continue
    // Any process may end meanwhile and leave the list, so only a cell of our own keeps the place.
    const bookmark = cell.next.add(undefined as never)
    await nextTurn(runtime)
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
