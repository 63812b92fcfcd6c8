// Who holds each lock, as this node reports it. For a process of another node, that is what the
// store says. A process of this node is the holder from when its write is confirmed until it ends or
// releases the lock, whatever the store says before or after.

import type { Actor } from '../actor/actor.js'
import type { ListNode } from '../actor/collections/linked-list.js'
import type { ExitHook } from '../actor/ports.js'
import type { LeaseId } from '../store/store.js'
import type { LockRecord } from './lock-record.js'
import type { NodeLease } from './node-lease.js'

/** A lock that a process of this node holds. */
export interface HeldLock {
  readonly actor: Actor
  readonly exitHook: ListNode<ExitHook>
  record: LockRecord
  /** Absent from when the store is replaced until the lock is acquired in the new store. */
  lease: LeaseId | undefined
  /** During a release or transfer, when a change of the lock's entry must not end the holder. */
  releasing: boolean
}

export type LockListener = (key: string, record: LockRecord | undefined) => void

export class Holders {
  readonly local = new Map<string, HeldLock>()
  /** The holders on all nodes. */
  readonly visible = new Map<string, LockRecord>()
  readonly listeners = new Set<LockListener>()
  readonly #lease: NodeLease
  readonly #onDropped: (key: string) => void

  constructor(lease: NodeLease, onDropped: (key: string) => void) {
    this.#lease = lease
    this.#onDropped = onDropped
  }

  /** Replaces an earlier local holder directly, so that listeners never see the lock free. */
  hold(actor: Actor, record: LockRecord, lease: LeaseId): void {
    const earlier = this.local.get(record.key)
    const exitHook = actor.addExitHook({ onExit: () => this.drop(held) })
    const held: HeldLock = { actor, exitHook, record, lease, releasing: false }
    this.#lease.guard(actor)
    if (earlier !== undefined) this.#detach(earlier)
    this.local.set(record.key, held)
    this.publish(record.key, record)
  }

  isCurrent(held: HeldLock): boolean {
    return this.local.get(held.record.key) === held
  }

  drop(held: HeldLock): void {
    if (!this.isCurrent(held)) return
    this.#detach(held)
    this.local.delete(held.record.key)
    this.#onDropped(held.record.key)
  }

  publish(key: string, record: LockRecord | undefined): void {
    const old = this.visible.get(key)
    if (record === undefined) this.visible.delete(key)
    else this.visible.set(key, record)
    if (!isSameRecord(old, record)) for (const listener of this.listeners) listener(key, record)
  }

  #detach({ actor, exitHook }: HeldLock): void {
    exitHook.remove()
    this.#lease.unguard(actor)
  }
}

function isSameRecord(one: LockRecord | undefined, other: LockRecord | undefined): boolean {
  if (one === undefined || other === undefined) return one === other
  const sameHolder = one.pid === other.pid && one.token === other.token
  return sameHolder && Buffer.compare(one.payload, other.payload) === 0
}
