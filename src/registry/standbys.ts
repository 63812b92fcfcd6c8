import type { Actor } from '../actor/actor.js'
import { ListNode } from '../actor/collections/linked-list.js'
import type { Wait } from '../actor/scheduling/wait.js'
import { type KeyEntry, type Listener, Registration } from './table/entry.js'

interface Standby {
  readonly place: ListNode<Actor>
  readonly all: Wait<void>[]
}

/** The processes that wait for one local name, oldest first. */
class Line implements Listener {
  readonly #slot: KeyEntry
  readonly #waits = new Map<Actor, Standby>()
  readonly #queue = new ListNode<Actor>()
  readonly #close: () => void

  constructor(slot: KeyEntry, closed: () => void) {
    const stopListening = slot.shelf.listen(slot, this)
    this.#slot = slot
    this.#close = () => {
      stopListening()
      closed()
    }
  }

  enter(actor: Actor, wait: Wait<void>): void {
    const standby = this.#waits.get(actor) ?? { place: this.#queue.add(actor), all: [] }
    this.#waits.set(actor, standby)
    standby.all.push(wait)
    wait.onSettled(() => this.#leave(actor, standby))
    this.settled()
  }

  /** However it came by the name. */
  added({ pid }: Registration): void {
    const actor = pid?.actor
    const standby = actor && this.#waits.get(actor)
    if (actor === undefined || standby === undefined) return
    this.#leave(actor, standby)
    for (const wait of standby.all) wait.scheduleResolve()
  }

  settled(): void {
    const slot = this.#slot
    const queue = this.#queue
    while (slot.size === 0) {
      const heir = queue.shift()
      if (heir === undefined) return
      if (heir.isLive()) slot.shelf.add(new Registration(slot, heir.pid, undefined), heir)
    }
  }

  #leave(actor: Actor, standby: Standby): void {
    if (this.#waits.get(actor) !== standby) return
    standby.place.remove()
    this.#waits.delete(actor)
    if (this.#waits.size === 0) this.#close()
  }
}

export class Standbys {
  readonly #lines = new Map<KeyEntry, Line>()

  /** Resolves `wait` when `actor` holds the name. */
  enter(slot: KeyEntry, actor: Actor, wait: Wait<void>): void {
    if (slot.heldBy(actor.pid) !== undefined) {
      wait.scheduleResolve()
      return
    }
    const line = this.#lines.get(slot) ?? new Line(slot, () => this.#lines.delete(slot))
    this.#lines.set(slot, line)
    line.enter(actor, wait)
  }
}
