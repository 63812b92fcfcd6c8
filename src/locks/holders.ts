// Who holds each key, as this node shows it. For another node's process that is what the store
// says. A process of this node is shown exactly while it holds the key in its own right: from when
// its claim is confirmed until it ends or lets go, whatever the store still says or says already.

import type { Actor } from '../actor/actor.js'
import type { ListNode } from '../actor/collections/linked-list.js'
import type { ExitHook } from '../actor/ports.js'
import type { LeaseId } from '../store/store.js'
import type { LockRecord } from './lock-record.js'
import type { NodeLease } from './node-lease.js'

export interface HeldLock {
  readonly actor: Actor
  readonly tie: ListNode<ExitHook>
  claim: LockRecord
  /** None between a merge of clusters and the claim's renewal in the new one. */
  lease: LeaseId | undefined
  /** While its holder is letting go of it, so that a change in the store is no loss. */
  parting: boolean
}

export type LockListener = (key: string, claim: LockRecord | undefined) => void

export class Holders {
  readonly own = new Map<string, HeldLock>()
  readonly shown = new Map<string, LockRecord>()
  readonly listeners = new Set<LockListener>()
  readonly #lease: NodeLease
  readonly #dropped: (key: string) => void

  constructor(lease: NodeLease, dropped: (key: string) => void) {
    this.#lease = lease
    this.#dropped = dropped
  }

  /** Takes the place of an earlier holding of the key, with no moment between them. */
  hold(actor: Actor, claim: LockRecord, lease: LeaseId): void {
    const earlier = this.own.get(claim.key)
    const tie = actor.addExitHook({ onExit: () => this.drop(holding) })
    const holding: HeldLock = { actor, tie, claim, lease, parting: false }
    this.#lease.guard(actor)
    if (earlier !== undefined) this.#untie(earlier)
    this.own.set(claim.key, holding)
    this.show(claim.key, claim)
  }

  isCurrent(holding: HeldLock): boolean {
    return this.own.get(holding.claim.key) === holding
  }

  drop(holding: HeldLock): void {
    if (!this.isCurrent(holding)) return
    this.#untie(holding)
    this.own.delete(holding.claim.key)
    this.#dropped(holding.claim.key)
  }

  show(key: string, claim: LockRecord | undefined): void {
    const old = this.shown.get(key)
    if (claim === undefined) this.shown.delete(key)
    else this.shown.set(key, claim)
    if (!isSameRecord(old, claim)) for (const listener of this.listeners) listener(key, claim)
  }

  #untie({ actor, tie }: HeldLock): void {
    tie.remove()
    this.#lease.unguard(actor)
  }
}

export function isSameRecord(one: LockRecord | undefined, other: LockRecord | undefined): boolean {
  if (one === undefined || other === undefined) return one === other
  const sameHolder = one.pid === other.pid && one.token === other.token
  return sameHolder && Buffer.compare(one.payload, other.payload) === 0
}
