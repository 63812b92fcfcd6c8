import type { Actor } from '../actor/actor.js'
import { ListNode } from '../actor/collections/linked-list.js'
import type { Wait } from '../actor/scheduling/wait.js'
import { type KeyEntry, type KeyListener, Registration } from './table/key-entry.js'

interface Standby {
  readonly queueNode: ListNode<Actor>
  readonly waits: Wait<void>[]
}

/** The processes that wait for one local name, oldest first. */
class StandbyQueue implements KeyListener {
  readonly #entry: KeyEntry
  readonly #standbys = new Map<Actor, Standby>()
  readonly #queue = new ListNode<Actor>()
  readonly #close: () => void

  constructor(entry: KeyEntry, closed: () => void) {
    const stopListening = entry.index.listen(entry, this)
    this.#entry = entry
    this.#close = () => {
      stopListening()
      closed()
    }
  }

  enter(actor: Actor, wait: Wait<void>): void {
    const standby = this.#standbys.get(actor) ?? { queueNode: this.#queue.add(actor), waits: [] }
    this.#standbys.set(actor, standby)
    standby.waits.push(wait)
    wait.onSettled(() => this.#leave(actor, standby))
    this.settled()
  }

  /** Resolves the waits of a standby that has got the name, from this queue or in any other way. */
  added({ pid }: Registration): void {
    const actor = pid?.actor
    const standby = actor && this.#standbys.get(actor)
    if (actor === undefined || standby === undefined) return
    this.#leave(actor, standby)
    for (const wait of standby.waits) wait.scheduleResolve()
  }

  /** Gives a free name to the oldest standby. */
  settled(): void {
    const entry = this.#entry
    const queue = this.#queue
    while (entry.size === 0) {
      const successor = queue.shift()
      if (successor === undefined) return
      if (successor.isLive())
        entry.index.add(new Registration(entry, successor.pid, undefined), successor)
    }
  }

  #leave(actor: Actor, standby: Standby): void {
    if (this.#standbys.get(actor) !== standby) return
    standby.queueNode.remove()
    this.#standbys.delete(actor)
    if (this.#standbys.size === 0) this.#close()
  }
}

export class LocalStandbys {
  readonly #queues = new Map<KeyEntry, StandbyQueue>()

  /** Resolves `wait` when `actor` holds the name. */
  enter(entry: KeyEntry, actor: Actor, wait: Wait<void>): void {
    if (entry.heldBy(actor.pid) !== undefined) {
      wait.scheduleResolve()
      return
    }
    const queue =
      this.#queues.get(entry) ?? new StandbyQueue(entry, () => this.#queues.delete(entry))
    this.#queues.set(entry, queue)
    queue.enter(actor, wait)
  }
}
