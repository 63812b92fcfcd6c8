import type { Actor } from '../actor/actor.js'
import { ListNode } from '../actor/collections/linked-list.js'
import { actorOf } from '../actor/context.js'
import { checkName } from '../actor/launch.js'
import { checkKeyNotReserved } from '../actor/reserved-names.js'
import type { Wait } from '../actor/scheduling/wait.js'
import type { Name, Self } from '../actor/types.js'
import { registryOf } from './registry.js'
import { type KeyEntry, type KeyListener, Registration } from './table/key-entry.js'

interface Standby {
  readonly queueNode: ListNode<Actor>
  readonly waits: Wait<void>[]
}

const queues = new WeakMap<KeyEntry, StandbyQueue>()

/** Resolves when this process holds the name: now if it is free, else after older standbys. */
export function standby(self: Self, key: Name): Promise<void> {
  const actor = actorOf(self)
  const { table, storeKeys } = registryOf(actor.runtime)
  return actor.waitFor('the name', key, (wait) => {
    checkName('key', key)
    checkKeyNotReserved(key)
    if (key[1] !== 'l') return void storeKeys.standby(actor, key).then(() => wait.scheduleResolve())
    const entry = table.open(key)
    if (entry.heldBy(actor.pid) !== undefined) return wait.scheduleResolve()
    const queue = queues.get(entry) ?? new StandbyQueue(entry)
    queue.enter(actor, wait)
  })
}

/** The processes that wait for one local name, oldest first. */
class StandbyQueue implements KeyListener {
  readonly #entry: KeyEntry
  readonly #standbys = new Map<Actor, Standby>()
  readonly #queue = new ListNode<Actor>()
  readonly #stopListening: () => void

  constructor(entry: KeyEntry) {
    this.#entry = entry
    this.#stopListening = entry.index.listen(entry, this)
    queues.set(entry, this)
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
    if (this.#standbys.size > 0) return
    this.#stopListening()
    queues.delete(this.#entry)
  }
}
