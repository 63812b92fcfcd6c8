// An instance's copy of the committed state. It follows the log in the store with a list-watch, on
// the leader too, and passes each commit's broadcasts to `fromLeader` and its receipts to the client
// session, once and in order.

import { RookeryError } from '../../../api.js'
import {
  appContext,
  applyPatches,
  type Change,
  Condition,
  decodeValue,
  enqueueTask,
  frozen,
  keepReceipt,
  type Listing,
  type ListWatcher,
  listWatch,
  NO_DEADLINE,
  noReceipts,
  quote,
  type ReceiptTable,
  receiptsAfter,
  StateGuards,
  type Steps,
  trimReceipts,
} from '../../../kit/index.js'
import type { LeaderInstance } from '../instance.js'
import { StateCharge } from '../state-budget.js'
import { KEPT_BROADCAST_BYTES } from './compaction.js'
import { hasBroadcasts, type LeaderSnapshot, type LogRecord, type StoredCommit } from './keys.js'

interface OwnCommit {
  readonly value: Uint8Array
  readonly records: readonly LogRecord[]
  readonly state: object | undefined
}

export class LogFollower implements ListWatcher, LeaderSnapshot {
  members: readonly string[] = []
  receipts: ReceiptTable = noReceipts()
  /** The index of the last commit in `state`. */
  index = 0
  readonly #instance: LeaderInstance
  readonly #initial: Uint8Array
  #state: object
  #guards: StateGuards
  readonly #charge: StateCharge
  readonly #advanced = new Condition()
  /** How often the list-watch has started over with an unrelated log. */
  #resets = 0
  /** Whether the log has been listed since the last reset. */
  #listed = false
  /**
   * The commits that this instance's own term is writing, by index, which saves decoding and
   * applying them. Each builds on the one before it, so it is void once another commit takes that
   * one's index.
   */
  readonly #expected = new Map<number, OwnCommit>()

  constructor(instance: LeaderInstance, initial: Uint8Array) {
    const { actor, keys } = instance
    const { store } = appContext(actor.runtime)
    this.#instance = instance
    this.#initial = initial
    this.#state = frozen(this.#decode<object>(initial))
    this.#guards = new StateGuards(this.#state)
    this.#charge = new StateCharge(actor, this)
    actor.addExitHook({ onExit: listWatch(actor.runtime, store, keys.prefix, this) })
  }

  /** The committed state, whatever its earlier readers did to the binaries and errors in it. */
  get state(): object {
    this.#guards.restore()
    return this.#state
  }

  /** Whether that commit has been applied, and its broadcasts and receipts passed on. */
  hasRead(index: number): boolean {
    return this.#listed && index <= this.index
  }

  /** Resolves with true once that commit has been read, or with false after a reset. */
  async reach(index: number): Promise<boolean> {
    const resets = this.#resets
    const done = (): boolean => resets !== this.#resets || this.hasRead(index)
    await this.#advanced.until(this.#instance.actor.runtime, undefined, done, NO_DEADLINE)
    return resets === this.#resets
  }

  expect(index: number, commit: OwnCommit): void {
    this.#expected.set(index, commit)
    this.#expected.delete(index + 1)
  }

  *listed(listing: Listing): Steps {
    const steps = this.#load(listing)
    for (let done = false; !done && this.#instance.actor.ending === undefined; yield) {
      this.#advance(() => {
        done = steps.next().done === true
      })
    }
  }

  changed(_revision: bigint, changes: readonly Change[]): void {
    const { keys } = this.#instance
    this.#advance(() => {
      for (const change of changes) {
        if (change.type !== 'put') continue
        const commit = keys.readCommit(change.entry)
        if (commit !== undefined) this.#apply(commit, true)
        else if (change.entry.key === keys.snapshot) trimReceipts(this.receipts)
      }
    })
  }

  reset(): void {
    this.#listed = false
    this.#resets++
    this.#expected.clear()
    this.#advance(() => this.#instance.session.lostReceipts())
  }

  /** Runs `read`, then wakes the waiters. A throw crashes this instance, not the list-watch. */
  #advance(read: () => void): void {
    try {
      read()
      this.#advanced.notify()
    } catch (error) {
      this.#instance.actor.crash(error)
    }
  }

  /** Applies one commit a step, since each may copy most of the state. */
  *#load(listing: Listing): Steps {
    const { keys, session } = this.#instance
    const { snapshot, commits } = keys.read(listing)
    // Commits in the first listing are history: their broadcasts and receipts go to nobody.
    const notify = this.#listed
    const read = notify ? this.index : 0
    let complete = true
    if (snapshot.index > read) {
      const skipped = commits.filter(({ index }) => index > read && index <= snapshot.index)
      const broadcasts = notify ? yield* this.#broadcastsIn(skipped) : []
      yield* this.#restore(this.#decode(snapshot.content), snapshot.index)
      if (notify) {
        if (snapshot.lastDeletedBroadcast > read) this.#missedBroadcasts()
        for (const message of broadcasts) this.#deliver(message)
        const unread = receiptsAfter(this.receipts, session.pid, read)
        for (const receipt of unread.receipts) session.settleFromReceipt(receipt)
        complete = unread.complete
      }
    } else if (!notify) {
      const state = this.#decode<object>(this.#initial)
      yield* this.#restore({ state, members: [], receipts: noReceipts() }, 0)
    }
    for (const commit of commits) {
      // If receipts were lost, no waiter may wake before the session has been told: it would take
      // a call without a receipt for one that was never applied.
      if (complete) yield
      this.#apply(commit, notify)
    }
    if (!complete) session.lostReceipts()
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

  /** Queues `fromLeader`, with the state as it is now. */
  #deliver(message: unknown): void {
    const { actor, definition } = this.#instance
    const { fromLeader } = definition
    if (fromLeader === undefined) return
    const state = this.#state
    enqueueTask(actor, () => {
      this.#guards.restore()
      return fromLeader(state, message, actor.self)
    })
  }

  /** Crashes an instance that listens to broadcasts, since some that it has not read are deleted. */
  #missedBroadcasts(): void {
    const { name, fromLeader } = this.#instance.definition
    if (fromLeader === undefined) return
    const message = `this instance of ${quote(name)} fell more than ${KEPT_BROADCAST_BYTES} bytes of broadcasts behind, and would miss some; start it again`
    throw new RookeryError('overloaded', message)
  }

  /** Each pass over the state is a step. The follower changes only in the last step. */
  *#restore({ state, members, receipts }: LeaderSnapshot, index: number): Steps {
    yield
    frozen(state)
    yield
    const guards = new StateGuards(state)
    yield
    this.#state = state
    this.#guards = guards
    this.members = members
    this.receipts = receipts
    this.index = index
    this.#expected.clear()
    this.#charge.measure()
  }

  #decode<T>(bytes: Uint8Array): T {
    return decodeValue(bytes, this.#instance.actor.runtime) as T
  }

  #apply({ key, index, value }: StoredCommit, notify: boolean): void {
    if (index <= this.index) return
    if (index > this.index + 1) throw new Error(`${key} follows commit ${this.index}`)
    const expected = this.#expected.get(index)
    this.#expected.delete(index)
    const own = expected && Buffer.compare(expected.value, value) === 0 ? expected : undefined
    if (own === undefined) this.#expected.delete(index + 1)
    const records = own?.records.every(needsNoCopy) ? own.records : this.#decode<LogRecord[]>(value)
    const patches = records.flatMap((record) => record[0])
    if (own?.state !== undefined) this.#state = own.state
    else {
      this.#state = applyPatches(this.#state, patches)
      this.#guards.noteChange(this.#state, patches)
    }
    this.#charge.notePatches(patches)
    this.index = index
    for (const [, broadcasts, receipt, members] of records) {
      this.members = members ?? this.members
      if (receipt !== undefined) keepReceipt(this.receipts, index, receipt)
      if (!notify) continue
      for (const message of broadcasts) this.#deliver(message)
      if (receipt !== undefined) this.#instance.session.settleFromReceipt(receipt)
    }
  }
}

/** Whether the record has no object for user code, which gets copies on the leader too. */
function needsNoCopy([, broadcasts, receipt]: LogRecord): boolean {
  return broadcasts.length === 0 && typeof receipt?.[3] !== 'object'
}
