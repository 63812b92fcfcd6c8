// The keys that are kept in the store: global names and global shared keys. A write goes to the
// store, and the table changes only when the store reports the result.

import type { Actor } from '../../actor/actor.js'
import type { ProcessId } from '../../actor/pid.js'
import { Condition } from '../../actor/scheduling/condition.js'
import type { Deadline } from '../../actor/scheduling/deadline.js'
import type { Key } from '../../actor/types.js'
import { decodeValue } from '../../codec/codec.js'
import type { Coordination } from '../../locks/coordination.js'
import type { LockRecord } from '../../locks/lock-record.js'
import { RESERVED_FOR_STANDBY } from '../../locks/locks.js'
import { Budget, Reserve } from '../../store/budget.js'
import { blockedBy, noQuorum } from '../../store/errors.js'
import { ENTRY_BYTES } from '../../store/heap-size.js'
import { PeerOptions } from '../../store/peer-options.js'
import {
  checkCount,
  checkCounter,
  checkShareable,
  notHeld,
  stepped,
  taken,
  valueFor,
} from '../rules.js'
import { EncodedValue } from '../table/encoded-value.js'
import { Registration } from '../table/key-entry.js'
import type { KeyIndex } from '../table/key-index.js'
import { keyBytesOf, valueBytesOf } from '../table/key-index-account.js'
import type { RegistryTable } from '../table/table.js'
import { globalTextOf, pathOf } from '../table/term.js'

const NO_VALUE = new Uint8Array(0)
const HOLDER_ENDED =
  "the name's holder has ended, but its node has not freed the name; if that node is down, " +
  'the name is free at the end of its lease'

export class StoreKeys {
  readonly coordination: Coordination
  readonly #table: RegistryTable
  readonly #names: KeyIndex
  readonly #budget: Budget
  readonly #singletons: Reserve
  /** Is notified with a name's text whenever the store reports a change to that name. */
  readonly #nameChanged = new Condition<string>()

  constructor(table: RegistryTable, coordination: Coordination) {
    this.#table = table
    this.coordination = coordination
    this.#names = table.index('n', 'g')
    this.#budget = table.runtime.service(Budget)
    this.#singletons = new Reserve(this.#budget)
    coordination.names.observe((text, lock) => this.#showName(text, lock))
    coordination.shared.observe((id, bytes) => this.#showShared(id, bytes))
    // The store may have answered while the node was still starting.
    for (const lock of coordination.names.list()) this.#showName(lock.key, lock)
    for (const id of coordination.shared.keys()) this.#showShared(id, coordination.shared.get(id))
  }

  tokenOf(key: Key): bigint | undefined {
    return this.coordination.names.holder(this.#textOf(key))?.token
  }

  /** The error for a caller whose time ran out while the name had no living holder. */
  whyNoHolder(key: Key): Error {
    const { names } = this.coordination
    const { runtime } = this.#table
    const text = this.#textOf(key)
    if (names.holder(text) !== undefined) return blockedBy(runtime, HOLDER_ENDED)
    return names.hasStandby(text) ? blockedBy(runtime, RESERVED_FOR_STANDBY) : noQuorum()
  }

  /**
   * Fetches the current holders of these names, unless `node` uses another store than this node.
   */
  async refresh(keys: readonly Key[], node: string, deadline: Deadline): Promise<void> {
    if (this.#table.runtime.service(PeerOptions).usesOtherStore(node)) return
    const { store, names } = this.coordination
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
    const held = await this.coordination.names.release(actor, text, deadline)
    if (!held) throw notHeld(key, actor.pid)
    this.#singletons.refund(actor, text)
  }

  async setValue(actor: Actor, key: Key, value: unknown, deadline: Deadline): Promise<void> {
    const held = await this.#update(actor, this.#textOf(key), payloadOf(value), deadline)
    if (!held) throw notHeld(key, actor.pid)
  }

  async giveAway(actor: Actor, key: Key, to: ProcessId, deadline: Deadline): Promise<void> {
    const text = this.#textOf(key)
    const held = await this.coordination.names.transfer(actor, text, to, deadline)
    if (!held) throw notHeld(key, actor.pid)
    this.#singletons.refund(actor, text)
  }

  /** Resolves when `actor` holds the name, and never if `actor` ends first. */
  standby(actor: Actor, key: Key): Promise<void> {
    const text = this.#textOf(key)
    this.#singletons.admit(actor, text, this.#bytesOfNew(key, text, payloadOf(undefined)))
    return this.coordination.names.standby(actor, text, NO_VALUE)
  }

  regShared(key: Key, value: unknown, deadline: Deadline): Promise<void> {
    const id = this.#sharedIdOf(key)
    checkShareable(key)
    const payload = payloadOf(valueFor(key, value))
    const create = (old: Uint8Array | undefined): Uint8Array => {
      if (old !== undefined) throw taken(key, undefined)
      return payload.bytes
    }
    const { shared } = this.coordination
    const growth = shared.get(id) === undefined ? this.#bytesOfNew(key, id, payload) : 0
    return this.#budget.spend(growth, () => shared.change(id, create, deadline))
  }

  unregShared(key: Key, deadline: Deadline): Promise<void> {
    const remove = (old: Uint8Array | undefined): undefined => {
      if (old === undefined) throw notHeld(key, undefined)
    }
    return this.coordination.shared.change(this.#sharedIdOf(key), remove, deadline)
  }

  async updateSharedCounter(key: Key, by: number, deadline: Deadline): Promise<number> {
    const id = this.#sharedIdOf(key)
    checkCounter(key)
    checkCount('by', by)
    let count = 0
    const step = (old: Uint8Array | undefined): Uint8Array => {
      if (old === undefined) throw notHeld(key, undefined)
      count = stepped(decodeValue(old, this.#table.runtime), by)
      return payloadOf(count).bytes
    }
    await this.coordination.shared.change(id, step, deadline)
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
    const { runtime } = this.#table
    const { names } = this.coordination
    const tryAcquire = (): Promise<boolean> => names.tryAcquire(actor, text, value.bytes, deadline)
    const growth = (): number => (names.holder(text) ? 0 : this.#bytesOfNew(key, text, value))
    while (!(await this.#budget.spend(growth(), tryAcquire))) {
      // If the store has a holder that the table lacks, the holder's node has reported its end.
      const holder = (): ProcessId | undefined => this.#names.findText(text)?.nearest()
      const agrees = (): boolean => names.holder(text) === undefined || holder() !== undefined
      if (!(await this.#nameChanged.until(runtime, text, agrees, deadline))) {
        throw blockedBy(runtime, HOLDER_ENDED)
      }
      if (holder() !== undefined) return holder()
    }
    return undefined
  }

  /** Resolves with false if `actor` does not hold the name. */
  #update(actor: Actor, text: string, value: Payload, deadline: Deadline): Promise<boolean> {
    const registration = this.#names.findText(text)?.heldBy(actor.pid)
    const growth =
      registration === undefined ? 0 : value.tableBytes - valueBytesOf(registration.value)
    // The store's copy grows by about as much as the table's.
    return this.#budget.spend(2 * growth, () =>
      this.coordination.names.update(actor, text, value.bytes, deadline),
    )
  }

  /** The memory that a new key takes in the store, in the watch cache and in the table. */
  #bytesOfNew(key: Key, text: string, value: Payload): number {
    const entries = 2 * (ENTRY_BYTES + text.length) + value.bytes.length
    return entries + keyBytesOf(pathOf(this.#table.runtime, key[2]), text) + value.tableBytes
  }

  #textOf(key: Key): string {
    return globalTextOf(this.#table.indexOf(key).runtime, key[2])
  }

  #sharedIdOf(key: Key): string {
    const text = this.#textOf(key)
    return `${key[0]}:${text}`
  }

  #showName(text: string, lock: LockRecord | undefined): void {
    this.#show(this.#names, text, lock?.pid, lock?.payload)
    this.#nameChanged.notify(text)
  }

  #showShared(id: string, bytes: Uint8Array | undefined): void {
    const colon = id.indexOf(':')
    const index = this.#table.index(id.slice(0, colon) as Key[0], 'g')
    this.#show(index, id.slice(colon + 1), undefined, bytes)
  }

  #show(
    index: KeyIndex,
    text: string,
    pid: ProcessId | undefined,
    bytes: Uint8Array | undefined,
  ): void {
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
  if (value === undefined) return { bytes: NO_VALUE, tableBytes: 0 }
  const encoded = EncodedValue.of(value)
  return {
    bytes: encoded.bytes,
    tableBytes: valueBytesOf(typeof value === 'object' ? encoded : value),
  }
}
