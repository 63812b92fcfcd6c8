// Writes to the keys that need no store: local keys, and global properties, counters, resources and
// aggregates, which their holder's node replicates. A write that throws has changed nothing.

import type { Actor } from '../actor/actor.js'
import type { ProcessId } from '../actor/pid.js'
import { checkKeyNotReserved } from '../actor/reserved-names.js'
import type { Key } from '../actor/types.js'
import { badArgument } from '../env/errors.js'
import type { RegistryReplication } from './replication/replication.js'
import {
  checkCount,
  checkCounter,
  checkIncrement,
  checkShareable,
  checkWritable,
  incremented,
  isAggregate,
  notHeld,
  taken,
  valueFor,
} from './rules.js'
import { EncodedValue } from './table/encoded-value.js'
import { type KeyEntry, Registration } from './table/key-entry.js'
import type { KeyIndex } from './table/key-index.js'
import type { RegistryTable } from './table/table.js'
import { pathOf } from './table/term.js'

/** A method whose `actor` is `undefined` writes the shared key. */
export class NodeKeys {
  readonly #table: RegistryTable
  readonly #replication: RegistryReplication

  constructor(table: RegistryTable, replication: RegistryReplication) {
    this.#table = table
    this.#replication = replication
  }

  reg(actor: Actor | undefined, key: Key, value: unknown): void {
    const index = this.#table.indexOf(key)
    const path = pathOf(index.runtime, key[2])
    checkKeyNotReserved(key)
    if (actor === undefined) checkShareable(key)
    const initial = toTable(index, valueFor(key, value))
    const entry = index.entries.get(path)
    if (entry !== undefined) checkFree(entry, key, actor?.pid)
    index.admit(path, initial)
    index.add(new Registration(entry ?? index.create(path), actor?.pid, initial), actor)
  }

  ensureReg(actor: Actor, key: Key, value: unknown): 'new' | 'updated' {
    const registration = this.#table.find(key)?.heldBy(actor.pid)
    if (registration === undefined) this.reg(actor, key, value)
    else this.#assign(registration, valueFor(key, value))
    return registration === undefined ? 'new' : 'updated'
  }

  unreg(actor: Actor | undefined, key: Key): void {
    registrationOf(this.#table.find(key), key, actor).onExit()
  }

  setValue(actor: Actor, key: Key, value: unknown): void {
    const entry = this.#table.find(key)
    checkWritable(key)
    if (key[0] === 'c') checkCount("a counter's value", value)
    this.#assign(registrationOf(entry, key, actor), value)
  }

  updateCounter(actor: Actor | undefined, key: Key, by: number): number {
    const entry = this.#table.find(key)
    checkIncrement(key, by)
    const registration = registrationOf(entry, key, actor)
    const count = incremented(registration.value, by)
    this.#assign(registration, count)
    return count
  }

  resetCounter(actor: Actor, key: Key): { before: number; after: number } {
    const entry = this.#table.find(key)
    checkCounter(key)
    const registration = registrationOf(entry, key, actor)
    const counts = { before: registration.value as number, after: registration.initial as number }
    this.#assign(registration, counts.after)
    return counts
  }

  giveAway(actor: Actor, key: Key, to: ProcessId): void {
    // `isLive` comes first: it ends a successor whose lease has run out, which changes the table.
    const successor = to.actor?.isLive() ? to.actor : undefined
    const registration = registrationOf(this.#table.find(key), key, actor)
    const { entry } = registration
    const { index } = entry
    if (to === actor.pid) return
    const elsewhere = to.node !== index.runtime.origin.name
    if (elsewhere && (key[1] === 'l' || isAggregate(key[0]))) {
      throw badArgument('to', 'a pid of this node, for a local key or an aggregate', to)
    }
    if (entry.heldBy(to) !== undefined) throw taken(key, to)
    if (elsewhere) this.#replication.giveAway(registration, to)
    else if (successor === undefined) index.remove(registration)
    else index.replace(registration, registration.passTo(to), successor)
  }

  #assign(registration: Registration, value: unknown): void {
    const { index } = registration.entry
    const next = toTable(index, value)
    index.account?.admitValue(registration, next)
    index.setValue(registration, next)
  }
}

/** A global key's value is encoded, except a number, so that aggregates can sum it. */
function toTable(index: KeyIndex, value: unknown): unknown {
  const asItIs = index.scope === 'l' || value === undefined || typeof value === 'number'
  return asItIs ? value : EncodedValue.of(value)
}

function registrationOf(entry: KeyEntry | undefined, key: Key, actor?: Actor): Registration {
  const registration = entry?.heldBy(actor?.pid)
  if (registration === undefined) throw notHeld(key, actor?.pid)
  return registration
}

/** A name has one holder, and an aggregate one on each node. Other keys have any number. */
function checkFree(entry: KeyEntry, key: Key, pid: ProcessId | undefined): void {
  if (entry.heldBy(pid) !== undefined) throw taken(key, pid)
  if (key[0] !== 'n' && !isAggregate(key[0])) return
  const nearest = entry.nearest()
  if (nearest?.origin === entry.index.runtime.origin) throw taken(key, nearest)
  if (key[1] === 'l' && entry.size > 0) throw taken(key, undefined)
}
