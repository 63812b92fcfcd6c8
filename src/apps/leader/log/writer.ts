// Writes one term's records to the log. A commit takes all the records that have gathered, and two
// commits may be in flight. Every write is fenced by the term's lock, so a deposed leader commits
// nothing, and is conditional on the key that it writes, so a write that is sent twice applies
// once.
//
// The log has no gaps, in whatever order the store takes the writes: commit n creates the barrier
// of n + 2 and deletes that of n + 1, and a commit that is sent before its predecessor is done
// applies only if it has no barrier. The log that a term finds may lack barriers, so the term's
// first commit is sent alone.

import {
  type Actor,
  appContext,
  type Comparison,
  coalesce,
  encodeValue,
  type Lock,
  NO_PAYLOAD,
  runAs,
  type StoreOperation,
  unchanged,
  type Writes,
} from '../../../kit/index.js'
import { Compaction } from './compaction.js'
import type { LogFollower } from './follower.js'
import type { LogKeys, LogRecord, StoredLog } from './keys.js'

/** Leaves room for the keys within the store's limit on a transaction. */
export const MAX_COMMIT_BYTES = 1.2 * 1024 * 1024
/** In a cluster of two voters, a leader keeps its lock through any partition, but cannot commit. */
const MAX_BACKLOG_BYTES = 256 * 1024 * 1024
/** What a record or an action costs in memory, apart from its values. */
const ITEM_BYTES = 256

interface PendingCommit {
  readonly index: number
  readonly records: LogRecord[]
  readonly actions: ((index: number) => void)[]
  /** An upper bound on the size of the records. */
  bytes: number
  backlogBytes: number
  /** The state after the records, if the follower may share it. */
  state: object | undefined
}

export class LogWriter {
  /** The index of the last commit that is in the store. */
  index: number
  readonly #lock: Lock
  readonly #holder: Actor
  readonly #keys: LogKeys
  readonly #follower: LogFollower
  readonly #compaction: Compaction
  /** The commits that are not in the store yet. The first `#inFlight` of them have been sent. */
  readonly #commits: PendingCommit[] = []
  #inFlight = 0
  #maxInFlight = 1
  /** Resolves when the last commit that was sent has been applied or given up. */
  #lastWrite: Promise<void> = Promise.resolve()
  #backlogBytes = 0
  /** Absent while a snapshot is being written. */
  #snapshotRevision: bigint | undefined
  readonly #sendNextTick = coalesce(
    (task) => this.#holder.runtime.env.clock.setImmediate(task),
    () => this.#send(),
  )

  /** `log` is as the term found it. */
  constructor(lock: Lock, keys: LogKeys, follower: LogFollower, log: StoredLog) {
    this.#lock = lock
    this.#holder = lock.holder
    this.#keys = keys
    this.#follower = follower
    this.#compaction = new Compaction(follower, appContext(lock.holder.runtime).budget, log)
    this.#snapshotRevision = log.snapshot.revision
    this.index = Math.max(log.snapshot.index, log.commits.at(-1)?.index ?? 0)
  }

  /** Whether no leader has recorded anything yet. */
  get empty(): boolean {
    return this.index === 0 && this.#commits.length === 0
  }

  /** Whether the uncommitted backlog has reached its limit. */
  get full(): boolean {
    return this.#backlogBytes > MAX_BACKLOG_BYTES
  }

  /** The record takes at most `bytes`. `state` is the new state, if the follower may share it. */
  append(record: LogRecord, bytes: number, state: object | undefined): void {
    const commits = this.#commits
    let open = commits.length > this.#inFlight ? commits.at(-1) : undefined
    if (open === undefined || open.bytes + bytes > MAX_COMMIT_BYTES) {
      const index = this.index + commits.length + 1
      open = { index, records: [], actions: [], bytes: 0, backlogBytes: 0, state }
      commits.push(open)
      this.#sendNextTick()
    }
    open.records.push(record)
    open.bytes += bytes
    open.state = state
    this.#addToBacklog(open, bytes)
  }

  /** Runs `action` once all records so far are committed, unless the term has ended by then. */
  whenCommitted(action: (index: number) => void, bytes = 0): void {
    const last = this.#commits.at(-1)
    if (last !== undefined) {
      last.actions.push(action)
      this.#addToBacklog(last, bytes)
    } else if (this.#holder.isLive()) action(this.index)
  }

  #addToBacklog(commit: PendingCommit, bytes: number): void {
    commit.backlogBytes += bytes + ITEM_BYTES
    this.#backlogBytes += bytes + ITEM_BYTES
  }

  #send(): void {
    while (this.#inFlight < Math.min(this.#maxInFlight, this.#commits.length)) {
      const commit = this.#commits[this.#inFlight++] as PendingCommit
      if (!this.#holder.isLive()) return
      const write = this.#write(commit, this.#lastWrite)
      this.#lastWrite = write.catch((error) => this.#holder.crash(error))
    }
  }

  async #write(commit: PendingCommit, previous: Promise<void>): Promise<void> {
    const holder = this.#holder
    const keys = this.#keys
    const { index, records, state } = commit
    const broadcasts = records.some(([, messages]) => messages.length > 0)
    const key = keys.commit(index, broadcasts)
    const value = encodeValue(records)
    const apply = [
      { type: 'put', key, value },
      { type: 'delete', key: keys.barrier(index + 1) },
      { type: 'put', key: keys.barrier(index + 2), value: NO_PAYLOAD },
    ] as const
    this.#follower.expect(index, { value, records, state })
    let revision = await this.#transact([unchanged(key), unchanged(keys.barrier(index))], apply)
    await previous
    // The previous commit is in the store now, so the barrier no longer counts. It may even remain:
    // a delayed try of commit n - 2 creates it again if that commit has been compacted away.
    revision ??= await this.#transact([unchanged(key)], apply)
    if (!holder.isLive()) return
    if (revision === undefined)
      throw new Error(`the store refused ${key}, which is next in the log`)
    this.index = index
    this.#commits.shift()
    this.#inFlight--
    this.#maxInFlight = 2
    this.#backlogBytes -= commit.backlogBytes
    if (this.#commits.length > this.#inFlight) this.#sendNextTick()
    for (const action of commit.actions) if (holder.isLive()) action(index)
    this.#compaction.add({ key, index, value })
    runAs(holder, () => this.#compact())
  }

  async #compact(): Promise<void> {
    const revision = this.#snapshotRevision
    if (revision === undefined || !this.#compaction.due) return
    const key = this.#keys.snapshot
    const { value, obsoleteKeys } = this.#compaction.takeSnapshot(MAX_COMMIT_BYTES)
    const deletions = obsoleteKeys.map((key): StoreOperation => ({ type: 'delete', key }))
    this.#snapshotRevision = undefined
    const apply = [{ type: 'put', key, value }, ...deletions] as const
    this.#snapshotRevision = await this.#transact([unchanged(key, revision)], apply)
  }

  /** Resolves with the revision of the write, if it applied. A lost lock ends the term. */
  async #transact(when: readonly Comparison[], apply: Writes): Promise<bigint | undefined> {
    const result = await this.#lock.transact(when, apply)
    if (result === 'lost') this.#holder.end('nameLost')
    return typeof result === 'bigint' ? result : undefined
  }
}
