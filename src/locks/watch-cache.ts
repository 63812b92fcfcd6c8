// A node's copy of the keys under a prefix.
//
// A key only ever moves forward in its history. It is fed by a watch, and by the answers to this
// node's own requests, which may be ahead of the watch: so a write is seen as soon as it is
// answered. While the store is out of reach, and while it is listed again, the copy stays as it is.
// A large listing or revision is taken in one key a step, so that the node does not stall.

import type { Runtime } from '../actor/runtime.js'
import { type Deadline, within } from '../actor/scheduling/deadline.js'
import type { Steps } from '../actor/scheduling/slices.js'
import { Budget } from '../store/budget.js'
import { blockedBy } from '../store/errors.js'
import { ENTRY_BYTES } from '../store/heap-size.js'
import {
  type Change,
  type Entry,
  type Listing,
  MAX_OPERATIONS,
  type Store,
} from '../store/store.js'
import { CasBatcher, type CasResult, type CasValue } from './cas-batcher.js'
import { type ListWatcher, listWatch } from './list-watch.js'

export type WatchCacheListener = (
  key: string,
  entry: Entry | undefined,
  old: Entry | undefined,
) => void

export class WatchCache {
  readonly #runtime: Runtime
  readonly #store: Store
  readonly #budget: Budget
  readonly #listener: WatchCacheListener
  readonly #entries = new Map<string, Entry>()
  /** The keys that are known as of a revision which the watch has not reached. */
  readonly #ahead = new Map<string, bigint>()
  /** The listing or revision that is being taken in, and the keys that have reached it. */
  #intake: { readonly revision: bigint; readonly keys: Set<string> } | undefined
  readonly #filled: Promise<void>
  #fill!: () => void
  #revision = 0n
  /** One for each cluster, since a revision of one may happen to be a revision of the next. */
  #swaps: CasBatcher
  /** From a move until the new cluster is listed: the keys whose entries are the new cluster's. */
  #native: Set<string> | undefined
  /** Ends the watch. */
  readonly close: () => void

  /** `listener` is called once for each change, and never from within this constructor. */
  constructor(runtime: Runtime, store: Store, prefix: string, listener: WatchCacheListener) {
    this.#runtime = runtime
    this.#store = store
    this.#budget = runtime.service(Budget)
    this.#listener = listener
    this.#swaps = this.#openSwaps()
    this.#filled = new Promise((resolve) => {
      this.#fill = resolve
    })
    const follower: ListWatcher = {
      listed: (listing) => this.#replace(listing),
      changed: (revision, changes) => this.#advance(revision, changes),
      reset: () => {
        this.#swaps.abandoned = true
        this.#swaps = this.#openSwaps()
        this.#native = new Set()
        this.#revision = 0n
        this.#ahead.clear()
        this.#intake = undefined
      },
    }
    this.close = listWatch(runtime, store, prefix, follower)
  }

  get(key: string): Entry | undefined {
    return this.#entries.get(key)
  }

  keys(): Iterable<string> {
    return this.#entries.keys()
  }

  /** Resolves once the prefix has been listed for the first time. */
  untilListed(limit: Deadline): Promise<void> {
    return within(this.#runtime, limit, this.#filled, () =>
      blockedBy(this.#runtime, "the node is still loading the cluster's keys"),
    )
  }

  /** Brings one key up to the store's present. */
  async fetch(key: string, limit: Deadline): Promise<void> {
    const swaps = this.#swaps
    const apply = [{ type: 'get', key } as const]
    const { found, revision } = await this.#store.transact({ when: [], apply }, limit)
    if (swaps.abandoned) return this.fetch(key, limit)
    this.#learn(key, found[0], revision)
  }

  /**
   * Writes the key, or without `content` deletes it, if the store still has it as `expected`. One
   * swap of a key at a time. When it resolves, `get` is at least as new as the verdict.
   */
  compareAndSwap(
    key: string,
    expected: Entry | undefined,
    content: CasValue | undefined,
    limit: Deadline,
  ): Promise<CasResult> {
    if (expected === undefined || !this.#isForeign(key)) {
      return this.#swaps.add(key, expected, content, limit)
    }
    return this.fetch(key, limit).then(() => 'refused')
  }

  #openSwaps(): CasBatcher {
    return new CasBatcher(this.#runtime, this.#store, (...answer) => this.#learn(...answer))
  }

  #learn(key: string, entry: Entry | undefined, revision: bigint): void {
    if (revision <= this.#revision || this.#knows(key, revision)) return
    // An absent key may yet come with what is being taken in, which is older than this answer.
    if (this.#intake === undefined && this.#isKnown(this.get(key), entry)) return
    this.#ahead.delete(key)
    this.#ahead.set(key, revision)
    this.#set(key, entry)
  }

  #isKnown(old: Entry | undefined, entry: Entry | undefined): boolean {
    if (old === undefined || entry === undefined) return old === entry
    return old.modified === entry.modified && !this.#isForeign(old.key)
  }

  /** Whether the key's entry is still that of a cluster which the node has left. */
  #isForeign(key: string): boolean {
    return this.#native?.has(key) === false && this.#entries.has(key)
  }

  /** Whether the key is known as of `revision` or later, though the mirror as a whole may not be. */
  #knows(key: string, revision: bigint): boolean {
    const intake = this.#intake
    if (intake !== undefined && intake.revision >= revision && intake.keys.has(key)) return true
    return this.#ahead.size > 0 && (this.#ahead.get(key) ?? 0n) >= revision
  }

  #advance(revision: bigint, changes: readonly Change[]): Steps | undefined {
    if (changes.length > MAX_OPERATIONS) return this.#advanceInSteps(revision, changes)
    for (const change of changes) this.#takeChange(change, revision)
    this.#reach(revision)
    return undefined
  }

  *#advanceInSteps(revision: bigint, changes: readonly Change[]): Steps {
    this.#intake = { revision, keys: new Set() }
    for (const change of changes) yield this.#takeChange(change, revision)
    this.#reach(revision)
  }

  *#replace({ revision, entries }: Listing): Steps {
    this.#intake = { revision, keys: new Set() }
    for (const entry of entries) yield this.#take(entry.key, entry, revision)
    for (const key of this.#entries.keys()) yield this.#take(key, undefined, revision)
    this.#native = undefined
    this.#reach(revision)
  }

  #takeChange(change: Change, revision: bigint): void {
    if (change.type === 'put') this.#take(change.entry.key, change.entry, revision)
    else this.#take(change.key, undefined, revision)
  }

  #take(key: string, entry: Entry | undefined, revision: bigint): void {
    if (this.#knows(key, revision)) return
    this.#intake?.keys.add(key)
    this.#set(key, entry)
  }

  /** Every key is now known as of `revision`. */
  #reach(revision: bigint): void {
    this.#revision = revision
    this.#intake = undefined
    for (const [key, known] of this.#ahead) {
      if (known > revision) break
      this.#ahead.delete(key)
    }
    if (revision > 0n) this.#fill()
  }

  /** A store that keeps a copy on this node has counted the value already. */
  #bytesOf(entry: Entry | undefined): number {
    if (entry === undefined) return 0
    const counted = this.#store.memoryBytes() !== undefined
    return ENTRY_BYTES + entry.key.length + (counted ? 0 : entry.value.length)
  }

  #set(key: string, entry: Entry | undefined): void {
    const old = this.#entries.get(key)
    if (this.#isKnown(old, entry)) return
    this.#native?.add(key)
    if (entry === undefined) this.#entries.delete(key)
    else this.#entries.set(key, entry)
    this.#budget.charge(this.#bytesOf(entry) - this.#bytesOf(old))
    try {
      this.#listener(key, entry, old)
    } catch (error) {
      // The other keys of the revision, and the requests that wait for them, must go on.
      this.#runtime.log.error({ err: error, key }, 'a change in the store could not be taken in')
    }
  }
}
