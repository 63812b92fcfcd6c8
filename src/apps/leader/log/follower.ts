// An instance's copy of the committed state. It follows the log in the store, on the leader too.

import {
  type Actor,
  appContext,
  type Change,
  decodeValue,
  type Listing,
  type ListWatcher,
  listWatch,
  type ProcessId,
  type Steps,
} from '../../../kit/index.js'
import {
  keepReceipt,
  noReceipts,
  type Receipt,
  type Receipts,
  receiptsAfter,
  trimReceipts,
} from '../dedup-table.js'
import { applyPatches, frozen } from '../drafts.js'
import { BlindSpots } from '../immer-guards.js'
import { StateAccount } from '../state-budget.js'
import {
  hasBroadcasts,
  type LogKeys,
  type LogRecord,
  type Snapshot,
  type StoredCommit,
} from './keys.js'

export interface ReplicaEvents {
  broadcast(state: object, message: unknown): void
  /** It has fallen so far behind that some broadcasts have left the log. */
  missedBroadcasts(): void
  receipt(receipt: Receipt): void
  /** The courier whose receipts are wanted. */
  courier(): ProcessId
  /** Some of its receipts will never be read. */
  lostTrack(): void
}

interface Foreseen {
  readonly value: Uint8Array
  readonly records: readonly LogRecord[]
  readonly state: object | undefined
}

export class Replica implements ListWatcher, Snapshot {
  members: readonly string[] = []
  receipts: Receipts = noReceipts()
  /** Of the last commit in `state`. */
  index = 0
  readonly #instance: Actor
  readonly #keys: LogKeys
  readonly #initial: Uint8Array
  #state: object
  #blindSpots: BlindSpots
  readonly #events: ReplicaEvents
  readonly #account: StateAccount
  #waiting: { readonly index: number; readonly reached: () => void }[] = []
  /** Whether the log of the node's present cluster has been read. */
  #listed = false
  /**
   * The commits that this instance's own term is writing, with the states that they lead to. Such a
   * state builds on the commit before it, so it is void once another commit takes that one's place.
   */
  readonly #foreseen = new Map<number, Foreseen>()

  constructor(instance: Actor, keys: LogKeys, initial: Uint8Array, events: ReplicaEvents) {
    const { runtime } = instance
    this.#instance = instance
    this.#keys = keys
    this.#initial = initial
    this.#events = events
    this.#state = frozen(this.#decode<object>(initial))
    this.#blindSpots = new BlindSpots(this.#state)
    this.#account = new StateAccount(instance, this)
    instance.addExitHook({
      onExit: listWatch(runtime, appContext(runtime).store, keys.prefix, this),
    })
  }

  /** The committed state, whatever its earlier readers did to the binaries and errors in it. */
  get state(): object {
    this.undoChangesInPlace()
    return this.#state
  }

  undoChangesInPlace(): void {
    this.#blindSpots.restore()
  }

  /** Calls `reached` once the state has that commit, after the commit's events. */
  reach(index: number, reached: () => void): void {
    if (this.#listed && index <= this.index) reached()
    else this.#waiting.push({ index, reached })
  }

  foresee(index: number, commit: Foreseen): void {
    this.#foreseen.set(index, commit)
    this.#foreseen.delete(index + 1)
  }

  *listed(listing: Listing): Steps {
    const steps = this.#load(listing)
    for (let done = false; !done && this.#instance.ending === undefined; yield) {
      this.#guarded(() => {
        done = steps.next().done === true
      })
    }
  }

  changed(_revision: bigint, changes: readonly Change[]): void {
    this.#guarded(() => {
      for (const change of changes) {
        if (change.type !== 'put') continue
        const commit = this.#keys.readCommit(change.entry)
        if (commit !== undefined) this.#apply(commit, true)
        else if (change.entry.key === this.#keys.snapshot) trimReceipts(this.receipts)
      }
    })
  }

  reset(): void {
    this.#listed = false
    this.#waiting = []
    this.#foreseen.clear()
    this.#guarded(() => this.#events.lostTrack())
  }

  /** A log that cannot be read ends this instance, and not the store. */
  #guarded(read: () => void): void {
    try {
      read()
      const waiting = this.#waiting
      this.#waiting = []
      for (const { index, reached } of waiting) this.reach(index, reached)
    } catch (error) {
      this.#instance.crash(error)
    }
  }

  /** Applies one commit a step, since each may copy most of the state. */
  *#load(listing: Listing): Steps {
    const { snapshot, commits } = this.#keys.read(listing)
    const news = this.#listed
    const read = news ? this.index : 0
    let complete = true
    if (snapshot.index > read) {
      const skipped = commits.filter(({ index }) => news && index > read && index <= snapshot.index)
      const broadcasts = yield* this.#broadcastsIn(skipped)
      yield* this.#restore(this.#decode(snapshot.content), snapshot.index)
      if (news) complete = this.#tellOfSkipped(read, snapshot.forgotten, broadcasts)
    } else if (!news) {
      const state = this.#decode<object>(this.#initial)
      yield* this.#restore({ state, members: [], receipts: noReceipts() }, 0)
    }
    for (const commit of commits) {
      // A courier that lacks receipts must not act on `index` before it knows that.
      if (complete) yield
      this.#apply(commit, news)
    }
    if (!complete) this.#events.lostTrack()
    this.#listed = true
  }

  *#broadcastsIn(commits: readonly StoredCommit[]): Steps<unknown[]> {
    const messages: unknown[] = []
    for (const { value } of commits.filter(hasBroadcasts)) {
      for (const [, broadcasts] of this.#decode<LogRecord[]>(value)) {
        for (const message of broadcasts) messages.push(message)
      }
      yield
    }
    return messages
  }

  /** Tells of the commits after `read` in the snapshot. False if it lacks some of their receipts. */
  #tellOfSkipped(read: number, forgotten: number, broadcasts: readonly unknown[]): boolean {
    if (forgotten > read) this.#events.missedBroadcasts()
    for (const message of broadcasts) this.#events.broadcast(this.#state, message)
    const { receipts, complete } = receiptsAfter(this.receipts, this.#events.courier(), read)
    for (const receipt of receipts) this.#events.receipt(receipt)
    return complete
  }

  /** Each pass over the state is a step, and the copy changes only in the last. */
  *#restore({ state, members, receipts }: Snapshot, index: number): Steps {
    yield
    frozen(state)
    yield
    const blindSpots = new BlindSpots(state)
    yield
    this.#state = state
    this.#blindSpots = blindSpots
    this.members = members
    this.receipts = receipts
    this.index = index
    this.#foreseen.clear()
    this.#account.measure()
  }

  #decode<T>(bytes: Uint8Array): T {
    return decodeValue(bytes, this.#instance.runtime) as T
  }

  #apply({ key, index, value }: StoredCommit, news: boolean): void {
    if (index <= this.index) return
    if (index > this.index + 1) throw new Error(`${key} follows commit ${this.index}`)
    const foreseen = this.#foreseen.get(index)
    this.#foreseen.delete(index)
    const own = foreseen && Buffer.compare(foreseen.value, value) === 0 ? foreseen : undefined
    if (own === undefined) this.#foreseen.delete(index + 1)
    const records = own?.records.every(needsNoCopy) ? own.records : this.#decode<LogRecord[]>(value)
    const patches = records.flatMap((record) => record[0])
    if (own?.state !== undefined) this.#state = own.state
    else {
      this.#state = applyPatches(this.#state, patches)
      this.#blindSpots.noteChange(this.#state, patches)
    }
    this.#account.patched(patches)
    this.index = index
    for (const [, broadcasts, receipt, members] of records) {
      this.members = members ?? this.members
      if (receipt !== undefined) keepReceipt(this.receipts, index, receipt)
      if (!news) continue
      for (const message of broadcasts) this.#events.broadcast(this.#state, message)
      if (receipt !== undefined) this.#events.receipt(receipt)
    }
  }
}

/** Users get copies of results and broadcasts, on the leader too. */
function needsNoCopy([, broadcasts, receipt]: LogRecord): boolean {
  return broadcasts.length === 0 && typeof receipt?.[3] !== 'object'
}
