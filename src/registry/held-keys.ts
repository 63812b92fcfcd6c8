// Writes to the keys that this node alone decides on: local keys, and the global ones that live on
// their holder's node. Each checks everything before it changes anything.

import type { Actor } from '../actor/actor.js'
import type { ProcessId } from '../actor/pid.js'
import { checkKeyNotReserved } from '../actor/reserved-names.js'
import type { Key } from '../actor/types.js'
import { badArgument } from '../env/errors.js'
import type { Replication } from './replication/replication.js'
import {
  checkCount,
  checkCounter,
  checkShareable,
  checkWritable,
  isAggregate,
  notHeld,
  stepped,
  taken,
  valueFor,
} from './rules.js'
import { type KeyEntry, Registration } from './table/entry.js'
import type { KeyIndex } from './table/key-index.js'
import { pack } from './table/packed.js'
import type { RegistryTable } from './table/table.js'
import { pathOf } from './table/term.js'

/** Where a method takes no `actor`, it is about the shared key. */
export class HeldKeys {
  readonly #table: RegistryTable
  readonly #replication: Replication

  constructor(table: RegistryTable, replication: Replication) {
    this.#table = table
    this.#replication = replication
  }

  reg(actor: Actor | undefined, key: Key, value: unknown): void {
    const shelf = this.#table.shelfOf(key)
    const path = pathOf(shelf.runtime, key[2])
    checkKeyNotReserved(key)
    if (actor === undefined) checkShareable(key)
    const initial = kept(shelf, valueFor(key, value))
    const slot = shelf.slots.get(path)
    if (slot !== undefined) checkFree(slot, key, actor?.pid)
    shelf.admit(path, initial)
    shelf.add(new Registration(slot ?? shelf.create(path), actor?.pid, initial), actor)
  }

  ensureReg(actor: Actor, key: Key, value: unknown): 'new' | 'updated' {
    const holding = this.#table.find(key)?.heldBy(actor.pid)
    if (holding === undefined) this.reg(actor, key, value)
    else this.#assign(holding, valueFor(key, value))
    return holding === undefined ? 'new' : 'updated'
  }

  unreg(actor: Actor | undefined, key: Key): void {
    own(this.#table.find(key), key, actor).onExit()
  }

  setValue(actor: Actor, key: Key, value: unknown): void {
    const slot = this.#table.find(key)
    checkWritable(key)
    if (key[0] === 'c') checkCount("a counter's value", value)
    this.#assign(own(slot, key, actor), value)
  }

  updateCounter(actor: Actor | undefined, key: Key, by: number): number {
    const slot = this.#table.find(key)
    checkCounter(key)
    checkCount('by', by)
    const holding = own(slot, key, actor)
    const count = stepped(holding.value, by)
    this.#assign(holding, count)
    return count
  }

  resetCounter(actor: Actor, key: Key): { before: number; after: number } {
    const slot = this.#table.find(key)
    checkCounter(key)
    const holding = own(slot, key, actor)
    const counts = { before: holding.value as number, after: holding.initial as number }
    this.#assign(holding, counts.after)
    return counts
  }

  giveAway(actor: Actor, key: Key, to: ProcessId): void {
    // First, since asking may end the heir, and with it whatever it holds.
    const heir = to.actor?.isLive() ? to.actor : undefined
    const holding = own(this.#table.find(key), key, actor)
    const { slot } = holding
    const { shelf } = slot
    if (to === actor.pid) return
    const elsewhere = to.node !== shelf.runtime.origin.name
    if (elsewhere && (key[1] === 'l' || isAggregate(key[0]))) {
      throw badArgument('to', 'a pid of this node, for a local key or an aggregate', to)
    }
    if (slot.heldBy(to) !== undefined) throw taken(key, to)
    if (elsewhere) this.#replication.giveAway(holding, to)
    else if (heir === undefined) shelf.remove(holding)
    else shelf.replace(holding, holding.passTo(to), heir)
  }

  #assign(holding: Registration, value: unknown): void {
    const { shelf } = holding.slot
    const next = kept(shelf, value)
    shelf.account?.admitValue(holding, next)
    shelf.setValue(holding, next)
  }
}

function kept(shelf: KeyIndex, value: unknown): unknown {
  return shelf.scope === 'l' ? value : pack(value)
}

function own(slot: KeyEntry | undefined, key: Key, actor: Actor | undefined): Registration {
  const holding = slot?.heldBy(actor?.pid)
  if (holding === undefined) throw notHeld(key, actor?.pid)
  return holding
}

/** A name has one holder, and an aggregate one on each node. Other keys have any number. */
function checkFree(slot: KeyEntry, key: Key, pid: ProcessId | undefined): void {
  if (slot.heldBy(pid) !== undefined) throw taken(key, pid)
  if (key[0] !== 'n' && !isAggregate(key[0])) return
  const nearest = slot.nearest()
  if (nearest?.origin === slot.shelf.runtime.origin) throw taken(key, nearest)
  if (key[1] === 'l' && slot.size > 0) throw taken(key, undefined)
}
