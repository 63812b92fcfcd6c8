// The keys that the store decides on: global names and global shared keys. Writes go to the store,
// and the table only ever follows what comes back.

import type { Actor } from '../../actor/actor.js'
import type { ProcessId } from '../../actor/pid.js'
import type { Deadline } from '../../actor/scheduling/deadline.js'
import { hasPassed, pause } from '../../actor/scheduling/deadline.js'
import type { Key } from '../../actor/types.js'
import { decodeValue } from '../../codec/codec.js'
import type { Coordination } from '../../locks/coordination.js'
import { type Claim, RESERVED_FOR_STANDBY } from '../../locks/locks.js'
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
import { Registration } from '../table/entry.js'
import type { KeyIndex } from '../table/key-index.js'
import { keyBytesOf, valueBytesOf } from '../table/key-index-account.js'
import { Packed } from '../table/packed.js'
import type { RegistryTable } from '../table/table.js'
import { globalTextOf, pathOf } from '../table/term.js'

const LOOK_AGAIN_MS = 2
const NO_VALUE = new Uint8Array(0)
const HOLDER_ENDED =
  "the name's holder has ended, but its node has not freed the name; if that node is down, " +
  'the name is free at the end of its lease'

export class StoredKeys {
  readonly coordination: Coordination
  readonly #table: RegistryTable
  readonly #names: KeyIndex
  readonly #budget: Budget
  readonly #singletons: Reserve

  constructor(table: RegistryTable, coordination: Coordination) {
    this.#table = table
    this.coordination = coordination
    this.#names = table.shelf('n', 'g')
    this.#budget = table.runtime.service(Budget)
    this.#singletons = new Reserve(this.#budget)
    coordination.names.observe((text, claim) => this.#showName(text, claim))
    coordination.shared.observe((id, bytes) => this.#showShared(id, bytes))
    // The store may have answered while the node was still starting.
    for (const claim of coordination.names.list()) this.#showName(claim.key, claim)
    for (const id of coordination.shared.keys()) this.#showShared(id, coordination.shared.get(id))
  }

  tokenOf(key: Key): bigint | undefined {
    return this.coordination.names.holder(this.#textOf(key))?.token
  }

  /** The error for a caller whose time ran out while the name had no living holder. */
  whyUnclaimed(key: Key): Error {
    const { names } = this.coordination
    const { runtime } = this.#table
    const text = this.#textOf(key)
    if (names.holder(text) !== undefined) return blockedBy(runtime, HOLDER_ENDED)
    return names.isWanted(text) ? blockedBy(runtime, RESERVED_FOR_STANDBY) : noQuorum()
  }

  /** Brings these names up to the present of the store that `node` commits to, if this node has it. */
  async refresh(keys: readonly Key[], node: string, limit: Deadline): Promise<void> {
    if (this.#table.runtime.service(PeerOptions).usesOtherStore(node)) return
    const { store, names } = this.coordination
    await store.meet(node, limit)
    await Promise.all(keys.map((key) => names.refresh(this.#textOf(key), limit)))
  }

  async reg(actor: Actor, key: Key, value: unknown, limit: Deadline): Promise<void> {
    const holder = await this.#claim(actor, key, this.#textOf(key), payloadOf(value), limit)
    if (holder !== undefined) throw taken(key, holder)
  }

  async ensureReg(
    actor: Actor,
    key: Key,
    value: unknown,
    limit: Deadline,
  ): Promise<'new' | 'updated'> {
    const text = this.#textOf(key)
    const payload = payloadOf(value)
    for (;;) {
      const holder = await this.#claim(actor, key, text, payload, limit)
      if (holder === undefined) return 'new'
      if (holder !== actor.pid) throw taken(key, holder)
      if (await this.#update(actor, text, payload, limit)) return 'updated'
    }
  }

  async unreg(actor: Actor, key: Key, limit: Deadline): Promise<void> {
    const text = this.#textOf(key)
    const held = await this.coordination.names.release(actor, text, limit)
    if (!held) throw notHeld(key, actor.pid)
    this.#singletons.refund(actor, text)
  }

  async setValue(actor: Actor, key: Key, value: unknown, limit: Deadline): Promise<void> {
    const held = await this.#update(actor, this.#textOf(key), payloadOf(value), limit)
    if (!held) throw notHeld(key, actor.pid)
  }

  async giveAway(actor: Actor, key: Key, to: ProcessId, limit: Deadline): Promise<void> {
    const text = this.#textOf(key)
    const held = await this.coordination.names.transfer(actor, text, to, limit)
    if (!held) throw notHeld(key, actor.pid)
    this.#singletons.refund(actor, text)
  }

  /** Never settles if `actor` ends first. */
  standby(actor: Actor, key: Key): Promise<void> {
    const text = this.#textOf(key)
    this.#singletons.admit(actor, text, this.#bytesOfNew(key, text, payloadOf(undefined)))
    return this.coordination.names.standby(actor, text, NO_VALUE)
  }

  regShared(key: Key, value: unknown, limit: Deadline): Promise<void> {
    const id = this.#sharedIdOf(key)
    checkShareable(key)
    const payload = payloadOf(valueFor(key, value))
    const create = (old: Uint8Array | undefined): Uint8Array => {
      if (old !== undefined) throw taken(key, undefined)
      return payload.bytes
    }
    const { shared } = this.coordination
    const growth = shared.get(id) === undefined ? this.#bytesOfNew(key, id, payload) : 0
    return this.#budget.spend(growth, () => shared.change(id, create, limit))
  }

  unregShared(key: Key, limit: Deadline): Promise<void> {
    const remove = (old: Uint8Array | undefined): undefined => {
      if (old === undefined) throw notHeld(key, undefined)
    }
    return this.coordination.shared.change(this.#sharedIdOf(key), remove, limit)
  }

  async updateSharedCounter(key: Key, by: number, limit: Deadline): Promise<number> {
    const id = this.#sharedIdOf(key)
    checkCounter(key)
    checkCount('by', by)
    let count = 0
    const step = (old: Uint8Array | undefined): Uint8Array => {
      if (old === undefined) throw notHeld(key, undefined)
      count = stepped(decodeValue(old, this.#table.runtime), by)
      return payloadOf(count).bytes
    }
    await this.coordination.shared.change(id, step, limit)
    return count
  }

  /** Resolves with the holder if the name is taken. */
  async #claim(
    actor: Actor,
    key: Key,
    text: string,
    value: Payload,
    limit: Deadline,
  ): Promise<ProcessId | undefined> {
    const { runtime } = this.#table
    const { names } = this.coordination
    const claim = (): Promise<boolean> => names.tryAcquire(actor, text, value.bytes, limit)
    const growth = (): number => (names.holder(text) ? 0 : this.#bytesOfNew(key, text, value))
    while (!(await this.#budget.spend(growth(), claim))) {
      while (names.holder(text) !== undefined) {
        const holder = this.#names.findText(text)?.nearest()
        if (holder !== undefined) return holder
        // The holder's node has said that it ended, and the store has yet to free the name.
        await pause(runtime, LOOK_AGAIN_MS)
        if (hasPassed(runtime, limit)) throw blockedBy(runtime, HOLDER_ENDED)
      }
    }
    return undefined
  }

  /** False if `actor` does not hold the name. */
  #update(actor: Actor, text: string, value: Payload, limit: Deadline): Promise<boolean> {
    const holding = this.#names.findText(text)?.heldBy(actor.pid)
    const growth = holding === undefined ? 0 : value.tableBytes - valueBytesOf(holding.value)
    // The store's copy grows by about as much as the table's.
    return this.#budget.spend(2 * growth, () =>
      this.coordination.names.update(actor, text, value.bytes, limit),
    )
  }

  /** What a new key takes in the store, in the store's mirror and in the table. */
  #bytesOfNew(key: Key, text: string, value: Payload): number {
    const entries = 2 * (ENTRY_BYTES + text.length) + value.bytes.length
    return entries + keyBytesOf(pathOf(this.#table.runtime, key[2]), text) + value.tableBytes
  }

  #textOf(key: Key): string {
    return globalTextOf(this.#table.shelfOf(key).runtime, key[2])
  }

  #sharedIdOf(key: Key): string {
    const text = this.#textOf(key)
    return `${key[0]}:${text}`
  }

  #showName(text: string, claim: Claim | undefined): void {
    this.#show(this.#names, text, claim?.pid, claim?.payload)
  }

  #showShared(id: string, bytes: Uint8Array | undefined): void {
    const colon = id.indexOf(':')
    const shelf = this.#table.shelf(id.slice(0, colon) as Key[0], 'g')
    this.#show(shelf, id.slice(colon + 1), undefined, bytes)
  }

  #show(
    shelf: KeyIndex,
    text: string,
    pid: ProcessId | undefined,
    bytes: Uint8Array | undefined,
  ): void {
    const slot = bytes === undefined ? shelf.findText(text) : shelf.openText(text)
    const old = slot?.heldBy(shelf === this.#names ? slot.nearest() : undefined)
    if (slot === undefined || bytes === undefined) {
      old?.onExit()
      return
    }
    const decoded = bytes.length === 0 ? undefined : decodeValue(bytes, shelf.runtime)
    const value = typeof decoded === 'object' ? new Packed(bytes) : decoded
    if (old === undefined) shelf.add(new Registration(slot, pid, value), pid?.actor)
    else if (old.pid === pid) shelf.setValue(old, value)
    else shelf.replace(old, new Registration(slot, pid, value), pid?.actor)
  }
}

/** A value as the store keeps it, and what the table's copy of it takes. */
interface Payload {
  readonly bytes: Uint8Array
  readonly tableBytes: number
}

function payloadOf(value: unknown): Payload {
  if (value === undefined) return { bytes: NO_VALUE, tableBytes: 0 }
  const packed = Packed.of(value)
  return {
    bytes: packed.bytes,
    tableBytes: valueBytesOf(typeof value === 'object' ? packed : value),
  }
}
