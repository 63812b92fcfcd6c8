// The keys that are kept in the store: global names and global shared keys. A write goes to the
// store, and the table changes only when the store reports the result.

import type { Actor } from '../../actor/actor.js'
import type { ProcessId } from '../../actor/pid.js'
import type { Deadline } from '../../actor/scheduling/deadline.js'
import type { Key } from '../../actor/types.js'
import { decodeValue } from '../../codec/codec.js'
import type { Coordination } from '../../locks/coordination.js'
import { NO_PAYLOAD } from '../../locks/lock-record.js'
import { RESERVED_FOR_STANDBY } from '../../locks/locks.js'
import { Budget, Reserve } from '../../store/budget.js'
import { blockedBy, noQuorum } from '../../store/errors.js'
import { ENTRY_BYTES } from '../../store/heap-size.js'
import { PeerOptions } from '../../store/peer-options.js'
import { checkIncrement, checkShareable, incremented, notHeld, taken, valueFor } from '../rules.js'
import { EncodedValue } from '../table/encoded-value.js'
import { Registration } from '../table/key-entry.js'
import type { KeyIndex } from '../table/key-index.js'
import { keyBytesOf, valueBytesOf } from '../table/key-index-account.js'
import type { RegistryTable } from '../table/table.js'
import { globalTextOf, pathOf } from '../table/term.js'

const HOLDER_ENDED =
  "the name's holder has ended, but its node has not freed the name; if that node is down, " +
  'the name is free at the end of its lease'

export class StoreKeys {
  readonly #coordination: Coordination
  readonly #table: RegistryTable
  readonly #names: KeyIndex
  readonly #budget: Budget
  readonly #singletons: Reserve

  constructor(table: RegistryTable, coordination: Coordination) {
    this.#table = table
    this.#coordination = coordination
    this.#names = table.index('n', 'g')
    this.#budget = table.runtime.service(Budget)
    this.#singletons = new Reserve(this.#budget)
    const { names, shared } = coordination
    names.observe((text, lock) => this.#show(this.#names, text, lock?.payload, lock?.pid))
    // The store may have answered while the node was still starting.
    for (const { key, payload, pid } of names.list()) this.#show(this.#names, key, payload, pid)
    shared.observe((id, bytes) => {
      const colon = id.indexOf(':')
      this.#show(table.index(id.slice(0, colon) as Key[0], 'g'), id.slice(colon + 1), bytes)
    })
  }

  tokenOf(key: Key): bigint | undefined {
    return this.#coordination.names.holder(this.#textOf(key))?.token
  }

  /** The error for a caller whose time ran out while the name had no living holder. */
  whyNoHolder(key: Key): Error {
    const { names } = this.#coordination
    const { runtime } = this.#table
    const text = this.#textOf(key)
    if (names.holder(text) !== undefined) return blockedBy(runtime, HOLDER_ENDED)
    return names.hasStandby(text) ? blockedBy(runtime, RESERVED_FOR_STANDBY) : noQuorum()
  }

  /** Fetches the current holders of these names, unless `node` uses another store. */
  async refresh(keys: readonly Key[], node: string, deadline: Deadline): Promise<void> {
    if (this.#table.runtime.service(PeerOptions).usesOtherStore(node)) return
    const { store, names } = this.#coordination
    await store.untilSharedWith(node, deadline)
    await Promise.all(keys.map((key) => names.refresh(this.#textOf(key), deadline)))
  }

  async reg(actor: Actor, key: Key, value: unknown, deadline: Deadline): Promise<void> {
    const holder = await this.#acquire(actor, key, this.#textOf(key), payloadOf(value), deadline)
    if (holder !== undefined) throw taken(key, holder)
  }

  async ensureReg(
    actor: Actor,
    key: Key,
    value: unknown,
    deadline: Deadline,
  ): Promise<'new' | 'updated'> {
    const text = this.#textOf(key)
    const payload = payloadOf(value)
    for (;;) {
      const holder = await this.#acquire(actor, key, text, payload, deadline)
      if (holder === undefined) return 'new'
      if (holder !== actor.pid) throw taken(key, holder)
      if (await this.#update(actor, text, payload, deadline)) return 'updated'
    }
  }

  async unreg(actor: Actor, key: Key, deadline: Deadline): Promise<void> {
    const text = this.#textOf(key)
    const held = await this.#coordination.names.release(actor, text, deadline)
    if (!held) throw notHeld(key, actor.pid)
    this.#singletons.refund(actor, text)
  }

  async setValue(actor: Actor, key: Key, value: unknown, deadline: Deadline): Promise<void> {
    const held = await this.#update(actor, this.#textOf(key), payloadOf(value), deadline)
    if (!held) throw notHeld(key, actor.pid)
  }

  async giveAway(actor: Actor, key: Key, to: ProcessId, deadline: Deadline): Promise<void> {
    const text = this.#textOf(key)
    const held = await this.#coordination.names.transfer(actor, text, to, deadline)
    if (!held) throw notHeld(key, actor.pid)
    this.#singletons.refund(actor, text)
  }

  /** Resolves when `actor` holds the name, and never if `actor` ends first. */
  standby(actor: Actor, key: Key): Promise<void> {
    const text = this.#textOf(key)
    this.#singletons.admit(actor, text, this.#bytesOfNew(key, text, payloadOf(undefined)))
    return this.#coordination.names.standby(actor, text, NO_PAYLOAD)
  }

  regShared(key: Key, value: unknown, deadline: Deadline): Promise<void> {
    const id = this.#sharedIdOf(key)
    checkShareable(key)
    const payload = payloadOf(valueFor(key, value))
    const create = (old: Uint8Array | undefined): Uint8Array => {
      if (old !== undefined) throw taken(key, undefined)
      return payload.bytes
    }
    const { shared } = this.#coordination
    const growth = shared.get(id) === undefined ? this.#bytesOfNew(key, id, payload) : 0
    return this.#budget.spend(growth, () => shared.change(id, create, deadline))
  }

  unregShared(key: Key, deadline: Deadline): Promise<void> {
    const remove = (old: Uint8Array | undefined): undefined => {
      if (old === undefined) throw notHeld(key, undefined)
    }
    return this.#coordination.shared.change(this.#sharedIdOf(key), remove, deadline)
  }

  async updateSharedCounter(key: Key, by: number, deadline: Deadline): Promise<number> {
    const id = this.#sharedIdOf(key)
    checkIncrement(key, by)
    let count = 0
    const increment = (old: Uint8Array | undefined): Uint8Array => {
      if (old === undefined) throw notHeld(key, undefined)
      count = incremented(decodeValue(old, this.#table.runtime), by)
      return payloadOf(count).bytes
    }
    await this.#coordination.shared.change(id, increment, deadline)
    return count
  }

  /** Resolves with `undefined` if `actor` got the name, and else with the name's holder. */
  async #acquire(
    actor: Actor,
    key: Key,
    text: string,
    value: Payload,
    deadline: Deadline,
  ): Promise<ProcessId | undefined> {
    const { names } = this.#coordination
    const tryAcquire = (): Promise<boolean> => names.tryAcquire(actor, text, value.bytes, deadline)
    const growth = (): number => (names.holder(text) ? 0 : this.#bytesOfNew(key, text, value))
    while (!(await this.#budget.spend(growth(), tryAcquire))) {
      for (let lock = names.holder(text); lock !== undefined; lock = names.holder(text)) {
        const holder = this.#names.findText(text)?.nearest()
        if (holder !== undefined) return holder
        // The store has a holder that the table lacks, so the holder's node has reported its end.
        const changed = await names.until(text, deadline, () => names.holder(text) !== lock)
        if (!changed) throw blockedBy(this.#table.runtime, HOLDER_ENDED)
      }
    }
    return undefined
  }

  /** Resolves with false if `actor` does not hold the name. */
  #update(actor: Actor, text: string, value: Payload, deadline: Deadline): Promise<boolean> {
    const { names } = this.#coordination
    const old = this.#names.findText(text)?.heldBy(actor.pid)
    const growth = old === undefined ? 0 : value.tableBytes - valueBytesOf(old.value)
    // The store's copy grows by about as much as the table's.
    return this.#budget.spend(2 * growth, () => names.update(actor, text, value.bytes, deadline))
  }

  /** The memory that a new key takes in the store, in the watch cache and in the table. */
  #bytesOfNew(key: Key, text: string, value: Payload): number {
    const entries = 2 * (ENTRY_BYTES + text.length) + value.bytes.length
    return entries + keyBytesOf(pathOf(this.#table.runtime, key[2]), text) + value.tableBytes
  }

  /** Throws `badArgument` unless `key` is a key. */
  #textOf(key: Key): string {
    return globalTextOf(this.#table.indexOf(key).runtime, key[2])
  }

  #sharedIdOf(key: Key): string {
    const text = this.#textOf(key)
    return `${key[0]}:${text}`
  }

  /** Copies a key from the store to the table. Without `bytes`, the store no longer has it. */
  #show(index: KeyIndex, text: string, bytes: Uint8Array | undefined, pid?: ProcessId): void {
    const entry = bytes === undefined ? index.findText(text) : index.openText(text)
    const old = entry?.heldBy(index === this.#names ? entry.nearest() : undefined)
    if (entry === undefined || bytes === undefined) {
      old?.onExit()
      return
    }
    const decoded = bytes.length === 0 ? undefined : decodeValue(bytes, index.runtime)
    const value = typeof decoded === 'object' ? new EncodedValue(bytes) : decoded
    if (old === undefined) index.add(new Registration(entry, pid, value), pid?.actor)
    else if (old.pid === pid) index.setValue(old, value)
    else index.replace(old, new Registration(entry, pid, value), pid?.actor)
  }
}

/** A value as the store keeps it, and the memory that the table's copy of it takes. */
interface Payload {
  readonly bytes: Uint8Array
  readonly tableBytes: number
}

function payloadOf(value: unknown): Payload {
  if (value === undefined) return { bytes: NO_PAYLOAD, tableBytes: 0 }
  const encoded = EncodedValue.of(value)
  const inTable = typeof value === 'object' ? encoded : value
  return { bytes: encoded.bytes, tableBytes: valueBytesOf(inTable) }
}
