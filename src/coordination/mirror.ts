// A node's copy of the keys under a prefix.
//
// A key only ever moves forward in its history. It is fed by a watch, and by the answers to this
// node's own requests, which may be ahead of the watch: so a write is seen as soon as it is
// answered. While the store is out of reach, and while it is listed again, the copy stays as it is.
// A large listing or revision is taken in over several turns, so that the node does not stall.

import type { Runtime } from '../actor/runtime.js'
import { type Follower, follow } from './follow.js'
import { within } from './limits.js'
import type { Change, Entry, Limit, Listing, Store } from './store.js'
import { type Content, Swaps, type Verdict } from './swaps.js'

const CHANGES_A_TURN = 500

export type MirrorListener = (key: string, entry: Entry | undefined, old: Entry | undefined) => void

export class Mirror {
  readonly #runtime: Runtime
  readonly #store: Store
  readonly #listener: MirrorListener
  readonly #entries = new Map<string, Entry>()
  /** The keys that are known as of a revision which the watch has not reached. */
  readonly #ahead = new Map<string, bigint>()
  /** What the watch has brought and a later turn is to take in. */
  readonly #backlog = new Map<string, Entry | undefined>()
  readonly #filled: Promise<void>
  #fill!: () => void
  #revision = 0n
  /** One for each cluster, since a revision of one may happen to be a revision of the next. */
  #swaps: Swaps
  /** The keys whose entries are still those of a cluster that the node has left. */
  #foreign = new Set<string>()
  /** Ends the watch. */
  readonly close: () => void

  /** `listener` is called once for each change, and never from within this constructor. */
  constructor(runtime: Runtime, store: Store, prefix: string, listener: MirrorListener) {
    this.#runtime = runtime
    this.#store = store
    this.#listener = listener
    this.#swaps = this.#openSwaps()
    this.#filled = new Promise((resolve) => {
      this.#fill = resolve
    })
    const follower: Follower = {
      listed: (listing) => this.#replace(listing),
      changed: (revision, changes) => this.#advance(revision, changes),
      moved: () => {
        this.#swaps.abandoned = true
        this.#swaps = this.#openSwaps()
        this.#foreign = new Set(this.#entries.keys())
        this.#revision = 0n
        this.#ahead.clear()
        this.#backlog.clear()
      },
    }
    this.close = follow(runtime, store, prefix, follower)
  }

  get(key: string): Entry | undefined {
    return this.#entries.get(key)
  }

  keys(): Iterable<string> {
    return this.#entries.keys()
  }

  /** Resolves once the prefix has been listed for the first time. */
  filled(limit: Limit): Promise<void> {
    return within(this.#runtime, limit, this.#filled)
  }

  /** Brings one key up to the store's present. */
  async fetch(key: string, limit: Limit): Promise<void> {
    const swaps = this.#swaps
    const apply = [{ type: 'get', key } as const]
    const { found, revision } = await this.#store.transact({ when: [], apply }, limit)
    if (!swaps.abandoned) this.#learn(key, found[0], revision)
  }

  /**
   * Writes the key, or without `content` deletes it, if the store still has it as `expected`. One
   * swap of a key at a time. When it resolves, `get` is at least as new as the verdict.
   */
  swap(
    key: string,
    expected: Entry | undefined,
    content: Content | undefined,
    limit: Limit,
  ): Promise<Verdict> {
    if (expected === undefined || !this.#foreign.has(key)) {
      return this.#swaps.add(key, expected, content, limit)
    }
    return this.fetch(key, limit).then(() => 'refused')
  }

  #openSwaps(): Swaps {
    return new Swaps(this.#runtime, this.#store, (...answer) => this.#learn(...answer))
  }

  #learn(key: string, entry: Entry | undefined, revision: bigint): void {
    if (this.#backlog.has(key)) this.#takeIn(key)
    if (revision <= this.#revision || this.#knows(key, revision)) return
    if (this.#isKnown(this.get(key), entry)) return
    this.#ahead.delete(key)
    this.#ahead.set(key, revision)
    this.#set(key, entry)
  }

  #isKnown(old: Entry | undefined, entry: Entry | undefined): boolean {
    if (old === undefined || entry === undefined) return old === entry
    return old.modified === entry.modified && !this.#foreign.has(old.key)
  }

  #knows(key: string, revision: bigint): boolean {
    return this.#ahead.size > 0 && (this.#ahead.get(key) ?? 0n) >= revision
  }

  #advance(revision: bigint, changes: readonly Change[]): void {
    this.#revision = revision
    const backlog = this.#backlog
    const behind = backlog.size > 0
    let room = behind ? 0 : CHANGES_A_TURN
    for (const change of changes) {
      const entry = change.type === 'put' ? change.entry : undefined
      const key = change.type === 'put' ? change.entry.key : change.key
      if (this.#knows(key, revision)) continue
      if (room-- > 0) this.#set(key, entry)
      else backlog.set(key, entry)
    }
    for (const [key, known] of this.#ahead) {
      if (known > revision) break
      this.#ahead.delete(key)
    }
    if (!behind) this.#goOn()
  }

  #goOn(): void {
    if (this.#backlog.size > 0) this.#runtime.env.clock.nextTurn(() => this.#catchUp())
    else if (this.#revision > 0n) this.#fill()
  }

  #catchUp(): void {
    let room = CHANGES_A_TURN
    for (const key of this.#backlog.keys()) {
      if (room-- === 0) break
      this.#takeIn(key)
    }
    this.#goOn()
  }

  #takeIn(key: string): void {
    const entry = this.#backlog.get(key)
    this.#backlog.delete(key)
    this.#set(key, entry)
  }

  #replace({ revision, entries }: Listing): void {
    const gone = new Set([...this.#entries.keys(), ...this.#backlog.keys()])
    const changes: Change[] = []
    for (const entry of entries) {
      gone.delete(entry.key)
      changes.push({ type: 'put', entry })
    }
    for (const key of gone) changes.push({ type: 'delete', key })
    this.#advance(revision, changes)
  }

  #set(key: string, entry: Entry | undefined): void {
    const old = this.#entries.get(key)
    if (this.#isKnown(old, entry)) return
    if (old !== undefined) this.#foreign.delete(key)
    if (entry === undefined) this.#entries.delete(key)
    else this.#entries.set(key, entry)
    try {
      this.#listener(key, entry, old)
    } catch (error) {
      // The other keys of the revision, and the requests that wait for them, must go on.
      this.#runtime.log.error({ err: error, key }, 'a change in the store could not be taken in')
    }
  }
}
