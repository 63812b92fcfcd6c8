// Writes one term's records to the log. A commit takes all the records that have gathered, and two
// commits may be under way. Every write is conditional on the term's claim, so a deposed leader
// commits nothing, and on the key that it writes, so one that is sent twice applies once.
//
// The log has no gaps, in whatever order the store takes the writes: commit n puts up the gate of
// n + 2 and takes down that of n + 1, and a commit that is sent before its turn applies only if
// its gate is down. The log that a term finds may have no gate, so its first commit goes alone.

import {
  type Actor,
  appContext,
  type Comparison,
  deadlineIn,
  encodeValue,
  NO_PAYLOAD,
  recover,
  type StoreOperation,
  unchanged,
} from '../../../kit/index.js'
import { Compaction } from './compaction.js'
import type { Replica } from './follower.js'
import type { LogKeys, LogRecord, StoredLog } from './keys.js'

/** What is left of a transaction is for the keys. */
export const LARGEST_COMMIT = 1.2 * 1024 * 1024
/** Either of two voters goes on leading through a split, however long, and commits nothing. */
const LARGEST_BACKLOG = 256 * 1024 * 1024
/** What a record or an action costs in memory, apart from its values. */
const ITEM_BYTES = 256

interface Commit {
  readonly index: number
  readonly records: LogRecord[]
  readonly actions: ((index: number) => void)[]
  bytes: number
  /** Its share of the backlog. */
  weight: number
  after: object | undefined
}

export class Journal {
  readonly #seat: Actor
  readonly #keys: LogKeys
  readonly #replica: Replica
  readonly #fence: Comparison
  readonly #compaction: Compaction
  /** Those that are not in the store yet, oldest first. */
  readonly #commits: Commit[] = []
  #underWay = 0
  #mostUnderWay = 1
  /** Resolves when the last commit that was sent is done with. */
  #lastWrite: Promise<void> = Promise.resolve()
  #turnPending = false
  #backlog = 0
  /** Absent while a snapshot is under way. */
  #snapshotRevision: bigint | undefined
  /** Of the last commit that is in the store. */
  index: number

  /** `log` is as the term found it. */
  constructor(seat: Actor, keys: LogKeys, replica: Replica, fence: Comparison, log: StoredLog) {
    this.#seat = seat
    this.#keys = keys
    this.#replica = replica
    this.#fence = fence
    this.#compaction = new Compaction(replica, appContext(seat.runtime).budget, log)
    this.#snapshotRevision = log.snapshot.revision
    this.index = Math.max(log.snapshot.index, log.commits.at(-1)?.index ?? 0)
  }

  /** Whether no leader has recorded anything yet. */
  get empty(): boolean {
    return this.index === 0 && this.#commits.length === 0
  }

  /** Whether as much waits for its commit as may. */
  get full(): boolean {
    return this.#backlog > LARGEST_BACKLOG
  }

  /** The record takes no more than `bytes`. `after` is the new state, if the replica may share it. */
  append(record: LogRecord, bytes: number, after: object | undefined): void {
    const commits = this.#commits
    let open = commits.length > this.#underWay ? commits.at(-1) : undefined
    if (open === undefined || open.bytes + bytes > LARGEST_COMMIT) {
      const index = this.index + commits.length + 1
      open = { index, records: [], actions: [], bytes: 0, weight: 0, after }
      commits.push(open)
      this.#sendNextTurn()
    }
    open.records.push(record)
    open.bytes += bytes
    open.after = after
    this.#weigh(open, bytes)
  }

  /** Runs `action` once all records so far are committed, unless the term has ended by then. */
  whenCommitted(action: (index: number) => void, bytes = 0): void {
    const last = this.#commits.at(-1)
    if (last !== undefined) {
      last.actions.push(action)
      this.#weigh(last, bytes)
    } else if (this.#seat.isLive()) action(this.index)
  }

  #weigh(commit: Commit, bytes: number): void {
    commit.weight += bytes + ITEM_BYTES
    this.#backlog += bytes + ITEM_BYTES
  }

  #sendNextTurn(): void {
    if (this.#turnPending || this.#commits.length === this.#underWay) return
    this.#turnPending = true
    this.#seat.runtime.env.clock.setImmediate(this.#send)
  }

  readonly #send = (): void => {
    this.#turnPending = false
    while (this.#underWay < Math.min(this.#mostUnderWay, this.#commits.length)) {
      const commit = this.#commits[this.#underWay++] as Commit
      this.#lastWrite = this.#write(commit, this.#lastWrite).catch(this.#crash)
    }
  }

  readonly #crash = (error: unknown): void => this.#seat.crash(error)

  async #write(commit: Commit, previous: Promise<void>): Promise<void> {
    const seat = this.#seat
    const keys = this.#keys
    const { index, records } = commit
    if (!seat.isLive()) return
    const broadcasts = records.some(([, messages]) => messages.length > 0)
    const key = keys.commit(index, broadcasts)
    const value = encodeValue(records)
    const apply: StoreOperation[] = [
      { type: 'put', key, value },
      { type: 'delete', key: keys.gate(index + 1) },
      { type: 'put', key: keys.gate(index + 2), value: NO_PAYLOAD },
    ]
    this.#replica.foresee(index, { value, records, state: commit.after })
    let revision = await this.#transact(key, [unchanged(key), unchanged(keys.gate(index))], apply)
    await previous
    // A try that came after its commit had left the log may have put this gate up again.
    revision ??= await this.#transact(key, [unchanged(key)], apply)
    if (!seat.isLive()) return
    if (revision === undefined) throw new Error(`${key} is barred, though its turn has come`)
    this.index = index
    this.#commits.shift()
    this.#underWay--
    this.#mostUnderWay = 2
    this.#backlog -= commit.weight
    this.#sendNextTurn()
    for (const action of commit.actions) if (seat.isLive()) action(index)
    this.#compaction.add({ key, index, value })
    this.#compact().catch(this.#crash)
  }

  async #compact(): Promise<void> {
    const revision = this.#snapshotRevision
    if (revision === undefined || !this.#compaction.due) return
    const key = this.#keys.snapshot
    const { value, doomed } = this.#compaction.take(LARGEST_COMMIT)
    const deletions = doomed.map((key): StoreOperation => ({ type: 'delete', key }))
    this.#snapshotRevision = undefined
    this.#snapshotRevision = await this.#transact(
      key,
      [unchanged(key, revision)],
      [{ type: 'put', key, value }, ...deletions],
    )
  }

  /** Resolves with the revision that wrote `key`; with nothing if it is barred or the term is over. */
  async #transact(
    key: string,
    when: readonly Comparison[],
    apply: readonly StoreOperation[],
  ): Promise<bigint | undefined> {
    const seat = this.#seat
    const { runtime } = seat
    const fence = this.#fence
    const otherwise = [fence.key, key].map((key): StoreOperation => ({ type: 'get', key }))
    const transaction = { when: [fence, ...when], apply, otherwise }
    while (seat.isLive()) {
      try {
        const outcome = await appContext(runtime).store.transact(transaction, deadlineIn(runtime))
        if (outcome.applied) return outcome.revision
        // Nobody else writes while the claim stands, so what is there came from an earlier try.
        const [claim, written] = outcome.found
        if (claim?.modified === fence.revision) return written?.modified
        seat.end('nameLost')
      } catch (error) {
        await recover(runtime, error)
      }
    }
    return undefined
  }
}
