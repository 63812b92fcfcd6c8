// The one interface between Rookery and consensus. It has etcd's model: keys with revisions,
// compare-and-swap transactions, leases and watches. Every request is linearizable.
//
// A request waits for a majority until its deadline. Then it rejects with 'noQuorum' if it did not
// happen and never will, or with 'unknownOutcome' if it may have happened or may yet. A store that
// loses track of a transaction may say 'unknownOutcome' sooner. It never applies one twice.

import type { Runtime } from '../actor/runtime.js'
import type { Deadline } from '../actor/scheduling/deadline.js'
import { RookeryError } from '../env/errors.js'

/** Comparisons and operations are counted apart, as etcd does. */
export const MAX_OPERATIONS = 128
export const MAX_TRANSACTION_BYTES = 1.25 * 1024 * 1024

export type LeaseId = bigint

export interface Entry {
  readonly key: string
  readonly value: Uint8Array
  /** The revision at which the key was last created. */
  readonly created: bigint
  readonly modified: bigint
  readonly lease: LeaseId | undefined
}

/** Succeeds if the key was last written at `revision`, or with revision 0, if the key is absent. */
export interface Comparison {
  readonly key: string
  readonly revision: bigint
}

export function unchanged(key: string, revision: bigint = 0n): Comparison {
  return { key, revision }
}

/** One branch may write a key only once. A put under a lease that is gone rejects with 'notFound'. */
export type StoreOperation =
  | {
      readonly type: 'put'
      readonly key: string
      readonly value: Uint8Array
      readonly lease?: LeaseId
    }
  | { readonly type: 'delete'; readonly key: string }
  | { readonly type: 'get'; readonly key: string }

export interface Transaction {
  readonly when: readonly Comparison[]
  readonly apply: readonly StoreOperation[]
  readonly otherwise?: readonly StoreOperation[]
}

export interface TransactionResult {
  /** Whether every comparison succeeded. */
  readonly applied: boolean
  /** The store's revision afterwards. All writes of a transaction share one. */
  readonly revision: bigint
  /** What the `get`s of the branch found, in their order. */
  readonly found: readonly (Entry | undefined)[]
}

export interface Listing {
  readonly revision: bigint
  /** In no particular order. */
  readonly entries: readonly Entry[]
}

export type Change =
  | { readonly type: 'put'; readonly entry: Entry }
  | { readonly type: 'delete'; readonly key: string }

/** Neither method may throw. */
export interface Watcher {
  /** All the changes of one revision. Revisions come in order, and none is left out. */
  changed(revision: bigint, changes: readonly Change[]): void
  /** The watch has ended, since the next revision is compacted or the store was replaced. */
  lost(): void
}

export interface Lease {
  readonly id: LeaseId
  /** At least what was asked for. It counts from when the request was sent. */
  readonly ms: number
}

/** Only the node's lease and list-watch, in locks/, observe the store. */
export interface StoreObserver {
  /**
   * The store was replaced: its leases are void, its watches are lost, and its revisions start anew.
   * No earlier write is sent to the new store. The call comes before this node does anything that
   * lets another take the keys under those leases.
   */
  replaced(): void
  /** Called before this node does anything that lets the lease's expiry commit. */
  expiring(lease: LeaseId): void
}

export interface StoreStatus {
  readonly cluster: string | undefined
  /** The name of the node that leads, if this one knows of it. */
  readonly leader: string | undefined
  readonly voters: readonly string[]
}

export abstract class Store {
  abstract transact(transaction: Transaction, deadline: Deadline): Promise<TransactionResult>
  /** Every key with this prefix, at one revision. */
  abstract list(prefix: string, deadline: Deadline): Promise<Listing>
  /** Every change after `revision`, through any loss of connection. Returns a function to end it. */
  abstract watch(prefix: string, revision: bigint, watcher: Watcher): () => void

  abstract grant(ms: number, deadline: Deadline): Promise<Lease>
  /** Extends the lease. Resolves with `undefined` if it has expired or been revoked. */
  abstract renew(lease: LeaseId, deadline: Deadline): Promise<Lease | undefined>
  /** Deletes the lease's keys in one revision, as its expiry does. Harmless if it is gone. */
  abstract revoke(lease: LeaseId, deadline: Deadline): Promise<void>
  /**
   * The monotonic time until which every majority includes this node. Until then its leases cannot
   * expire unless `expiring` is called first. Infinity while no end is known.
   */
  abstract indispensableUntil(): number
  /** Returns a function to stop observing. */
  abstract observe(observer: StoreObserver): () => void

  /** Resolves once the store can commit. */
  abstract ready(deadline: Deadline): Promise<void>
  /** Resolves once this node and `node` commit to the same store, or at the deadline. */
  async untilSharedWith(_node: string, _deadline: Deadline): Promise<void> {}
  /**
   * Declares that this node keeps data outside the store, or is about to. From then on the node never
   * joins another cluster, nor do the other nodes once a majority has the mark. Never waits.
   */
  markHasData(): void {}
  /** Saves `markHasData` to disk, unless it is saved. Await it before the data is written. */
  persistHasData(): Promise<void> | undefined {
    return undefined
  }
  /** What this node's copy of the store takes in memory. Absent if nodes keep no copy. */
  memoryBytes(): number | undefined {
    return undefined
  }
  /** Never waits. */
  abstract status(): StoreStatus
  /** Whether this node reaches a majority, as far as it knows. Never waits. */
  abstract hasQuorum(): boolean
  /** Whether what is committed outlasts a restart of every node. Known once it is `ready`. */
  abstract durable(): boolean
  /** Gives up this node's vote for good. */
  abstract decommission(deadline: Deadline): Promise<void>
}

/** What `startNode` takes as its `coordinator`: a store that lives outside the cluster. */
export abstract class StoreProvider {
  declare readonly __coordinator: true
  /** Names the store in messages. Nodes whose descriptions differ refuse each other. */
  abstract readonly description: string
  /** Never waits for the store. */
  abstract open(runtime: Runtime): Store & { close(): void }
}

export function onlyReads({ apply, otherwise = [] }: Transaction): boolean {
  return apply.every(({ type }) => type === 'get') && otherwise.every(({ type }) => type === 'get')
}

/** Throws unless every store takes this transaction. */
export function checkTransaction({ when, apply, otherwise = [] }: Transaction): void {
  const count = Math.max(when.length, apply.length, otherwise.length)
  if (count > MAX_OPERATIONS) {
    const message = `a transaction may have ${MAX_OPERATIONS} operations, but has ${count}`
    throw new RookeryError('tooLarge', message)
  }
  let bytes = 0
  for (const { key } of when) bytes += Buffer.byteLength(key)
  for (const branch of [apply, otherwise]) {
    const written = new Set<string>()
    for (const operation of branch) {
      bytes += Buffer.byteLength(operation.key)
      if (operation.type === 'get') continue
      if (operation.type === 'put') bytes += operation.value.length
      if (written.size === written.add(operation.key).size) {
        throw new RookeryError('badArgument', 'a transaction may write a key only once')
      }
    }
  }
  if (bytes > MAX_TRANSACTION_BYTES) {
    const message = `a transaction may have ${MAX_TRANSACTION_BYTES} bytes, but has ${bytes}`
    throw new RookeryError('tooLarge', message)
  }
}
