// A node's copy of the keys under a prefix.
//
// A key's entry only moves forward in the key's history. Entries come from a list-watch, and from the
// answers to this node's own requests, which may be ahead of the watch: so a write is visible as soon
// as it is answered. While the store is unreachable or being listed again, the cache keeps what it
// has. A large listing or revision is applied in slices, so that the node does not stall.

import type { Runtime } from '../actor/runtime.js'
import { type Deadline, within } from '../actor/scheduling/deadline.js'
import type { Steps } from '../actor/scheduling/slices.js'
import { Budget } from '../store/budget.js'
import { blockedBy } from '../store/errors.js'
import { ENTRY_BYTES } from '../store/heap-size.js'
import { type Change, type Entry, MAX_OPERATIONS, type Store } from '../store/store.js'
import { CasBatcher, type CasResult, type CasValue } from './cas-batcher.js'
import { listWatch } from './list-watch.js'

/** Bounds `#absent`, which otherwise shrinks only when a key under the prefix changes. */
const MAX_ABSENT_KEYS = 4096

type WatchCacheListener = (key: string, entry: Entry | undefined, old: Entry | undefined) => void

export class WatchCache {
  readonly #runtime: Runtime
  readonly #store: Store
  readonly #budget: Budget
  readonly #listener: WatchCacheListener
  readonly #entries = new Map<string, Entry>()
  /** The keys that an answer has changed ahead of the watch, each with that answer's revision. */
  readonly #ahead = new Map<string, bigint>()
  /** As `#ahead`, for keys that the cache lacked and that an answer found absent. */
  readonly #absent = new Map<string, bigint>()
  /** The listing or revision that is being applied in slices, and the keys that are done. */
  #applying: { readonly revision: bigint; readonly keys: Set<string> } | undefined
  readonly #listed: Promise<void>
  #resolveListed!: () => void
  #revision = 0n
  /** Replaced with the store, in which a comparison with an old revision could succeed by chance. */
  #batcher: CasBatcher
  /** From when the store is replaced until it is listed: the keys read from the new store. */
  #fromNewStore: Set<string> | undefined
  /** Ends the watch. */
  readonly close: () => void

  /** `listener` is called once for each change, and never from within this constructor. */
  constructor(runtime: Runtime, store: Store, prefix: string, listener: WatchCacheListener) {
    this.#runtime = runtime
    this.#store = store
    this.#budget = runtime.service(Budget)
    this.#listener = listener
    this.#batcher = this.#newBatcher()
    this.#listed = new Promise((resolve) => {
      this.#resolveListed = resolve
    })
    this.close = listWatch(runtime, store, prefix, {
      listed: ({ revision, entries }) => this.#replace(revision, entries),
      changed: (revision, changes) => this.#advance(revision, changes),
      reset: () => {
        this.#batcher.abandoned = true
        this.#batcher = this.#newBatcher()
        this.#fromNewStore = new Set()
        this.#revision = 0n
        this.#ahead.clear()
        this.#absent.clear()
        this.#applying = undefined
      },
    })
  }

  get(key: string): Entry | undefined {
    return this.#entries.get(key)
  }

  keys(): Iterable<string> {
    return this.#entries.keys()
  }

  /** Resolves once the prefix has been listed for the first time. */
  untilListed(deadline: Deadline): Promise<void> {
    return within(this.#runtime, deadline, this.#listed, () =>
      blockedBy(this.#runtime, "the node is still loading the cluster's keys"),
    )
  }

  /** Makes `get(key)` current, by a linearizable read. */
  async fetch(key: string, deadline: Deadline): Promise<void> {
    const batcher = this.#batcher
    const apply = [{ type: 'get', key } as const]
    const { found, revision } = await this.#store.transact({ when: [], apply }, deadline)
    if (batcher.abandoned) return this.fetch(key, deadline)
    this.#applyAnswer(key, found[0], revision)
  }

  /**
   * Writes the key, or without `next` deletes it, if the store still has it as `expected`. The
   * caller makes one swap of a key at a time. Afterwards, `get` is at least as new as the result.
   */
  compareAndSwap(
    key: string,
    expected: Entry | undefined,
    next: CasValue | undefined,
    deadline: Deadline,
  ): Promise<CasResult> {
    if (expected === undefined || !this.#isFromOldStore(key)) {
      return this.#batcher.add(key, expected, next, deadline)
    }
    return this.fetch(key, deadline).then(() => 'refused')
  }

  #newBatcher(): CasBatcher {
    return new CasBatcher(this.#runtime, this.#store, (...answer) => this.#applyAnswer(...answer))
  }

  #applyAnswer(key: string, entry: Entry | undefined, revision: bigint): void {
    if (revision <= this.#revision || this.#isKnownAt(key, revision)) return
    if (this.#applying !== undefined || !this.#isSame(this.get(key), entry)) {
      this.#ahead.delete(key)
      this.#ahead.set(key, revision)
      this.#set(key, entry)
    } else if (entry === undefined) {
      // The watch may yet deliver a put of the key that is older than this answer.
      this.#absent.delete(key)
      this.#absent.set(key, revision)
      if (this.#absent.size > MAX_ABSENT_KEYS)
        this.#absent.delete(this.#absent.keys().next().value as string)
    }
  }

  #isSame(old: Entry | undefined, entry: Entry | undefined): boolean {
    if (old === undefined || entry === undefined) return old === entry
    return old.modified === entry.modified && !this.#isFromOldStore(old.key)
  }

  /** Whether the key's entry is still from a store that has been replaced. */
  #isFromOldStore(key: string): boolean {
    return this.#fromNewStore?.has(key) === false && this.#entries.has(key)
  }

  /** Whether the key is known as of `revision` or later, though the whole cache may not be. */
  #isKnownAt(key: string, revision: bigint): boolean {
    const applying = this.#applying
    if (applying !== undefined && applying.revision >= revision && applying.keys.has(key))
      return true
    return (this.#ahead.get(key) ?? 0n) >= revision || (this.#absent.get(key) ?? 0n) >= revision
  }

  #advance(revision: bigint, changes: readonly Change[]): Steps | undefined {
    if (changes.length > MAX_OPERATIONS) return this.#advanceInSteps(revision, changes)
    for (const change of changes) this.#applyChange(change, revision)
    this.#reach(revision)
    return undefined
  }

  *#advanceInSteps(revision: bigint, changes: readonly Change[]): Steps {
    this.#applying = { revision, keys: new Set() }
    for (const change of changes) yield this.#applyChange(change, revision)
    this.#reach(revision)
  }

  *#replace(revision: bigint, entries: readonly Entry[]): Steps {
    this.#applying = { revision, keys: new Set() }
    for (const entry of entries) yield this.#apply(entry.key, entry, revision)
    for (const key of this.#entries.keys()) yield this.#apply(key, undefined, revision)
    this.#fromNewStore = undefined
    this.#reach(revision)
  }

  #applyChange(change: Change, revision: bigint): void {
    if (change.type === 'put') this.#apply(change.entry.key, change.entry, revision)
    else this.#apply(change.key, undefined, revision)
  }

  #apply(key: string, entry: Entry | undefined, revision: bigint): void {
    if (this.#isKnownAt(key, revision)) return
    this.#applying?.keys.add(key)
    this.#set(key, entry)
  }

  /** Every key is now known as of `revision`. */
  #reach(revision: bigint): void {
    this.#revision = revision
    this.#applying = undefined
    deleteUpTo(this.#ahead, revision)
    deleteUpTo(this.#absent, revision)
    if (revision > 0n) this.#resolveListed()
  }

  /** A store that keeps a copy on this node has charged the value to the budget already. */
  #bytesOf(entry: Entry | undefined): number {
    if (entry === undefined) return 0
    const counted = this.#store.memoryBytes() !== undefined
    return ENTRY_BYTES + entry.key.length + (counted ? 0 : entry.value.length)
  }

  #set(key: string, entry: Entry | undefined): void {
    const old = this.#entries.get(key)
    if (this.#isSame(old, entry)) return
    this.#fromNewStore?.add(key)
    if (entry === undefined) this.#entries.delete(key)
    else this.#entries.set(key, entry)
    this.#budget.charge(this.#bytesOf(entry) - this.#bytesOf(old))
    try {
      this.#listener(key, entry, old)
    } catch (error) {
      // The other keys of the revision, and the requests that wait for them, must go on.
      this.#runtime.log.error({ err: error, key }, 'a change in the store could not be applied')
    }
  }
}

/** Answers arrive nearly in the order of their revisions, so this stops at the first later one. */
function deleteUpTo(revisions: Map<string, bigint>, revision: bigint): void {
  for (const [key, known] of revisions) {
    if (known > revision) return
    revisions.delete(key)
  }
}
