// Writes one term's records to the log. One commit is under way at a time, and takes all the
// records that have gathered. Every write is conditional on the term's claim, so a deposed leader
// commits nothing, and on the key that it writes, so one that is sent twice applies once.

import type { Actor } from '../actor/actor.js'
import { encodeValue } from '../cluster/codec.js'
import { joinLine } from '../coordination/claim-record.js'
import { limitIn, recover } from '../coordination/limits.js'
import {
  type Comparison,
  type Listing,
  MAX_OPERATIONS,
  type Operation,
  Store,
} from '../coordination/store.js'
import type { LogKeys, LogRecord } from './log.js'
import { trimReceipts } from './receipts.js'
import type { Replica } from './replica.js'

/** What is left of a transaction is for the keys. */
export const LARGEST_COMMIT = 1.2 * 1024 * 1024
const COMMITS_PER_SNAPSHOT = 100
const BYTES_PER_SNAPSHOT = 4 * 1024 * 1024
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
  after: object
}

export class Journal {
  readonly #seat: Actor
  readonly #keys: LogKeys
  readonly #replica: Replica
  readonly #fence: Comparison
  /** Oldest first. Only the first may be under way. */
  readonly #commits: Commit[] = []
  /** The index of the oldest commit that no snapshot has replaced. */
  #oldest: number
  #loggedBytes = 0
  #backlog = 0
  #snapshotRevision: bigint
  #open: Commit | undefined = undefined
  #writing = false
  /** Of the last commit that is in the store. */
  index: number

  /** `listing` is the log as the term found it. */
  constructor(seat: Actor, keys: LogKeys, replica: Replica, fence: Comparison, listing: Listing) {
    const { snapshot, commits } = keys.split(listing)
    this.#seat = seat
    this.#keys = keys
    this.#replica = replica
    this.#fence = fence
    this.#snapshotRevision = snapshot?.modified ?? 0n
    this.index = Math.max(0, ...listing.entries.map((entry) => keys.indexOf(entry)))
    this.#oldest = this.index - commits.length + 1
  }

  /** Whether no leader has recorded anything yet. */
  get empty(): boolean {
    return this.index === 0 && this.#commits.length === 0
  }

  /** Whether as much waits for its commit as may. */
  get full(): boolean {
    return this.#backlog > LARGEST_BACKLOG
  }

  /** The record takes no more than `bytes`. */
  append(record: LogRecord, bytes: number, after: object): void {
    if (this.#open === undefined || this.#open.bytes + bytes > LARGEST_COMMIT) {
      const index = this.index + this.#commits.length + 1
      this.#open = { index, records: [], actions: [], bytes: 0, weight: 0, after }
      this.#commits.push(this.#open)
    }
    this.#open.records.push(record)
    this.#open.bytes += bytes
    this.#open.after = after
    this.#weigh(this.#open, bytes)
    if (!this.#writing) this.#write().catch((error) => this.#seat.crash(error))
  }

  /** Runs `action` once all records so far are committed, unless the term has ended by then. */
  whenCommitted(action: (index: number) => void, bytes = 0): void {
    const last = this.#commits.at(-1)
    if (last !== undefined) {
      last.actions.push(action)
      this.#weigh(last, bytes)
    } else if (this.#seat.acting()) action(this.index)
  }

  #weigh(commit: Commit, bytes: number): void {
    commit.weight += bytes + ITEM_BYTES
    this.#backlog += bytes + ITEM_BYTES
  }

  async #write(): Promise<void> {
    const seat = this.#seat
    this.#writing = true
    for (let commit = this.#commits[0]; commit !== undefined; commit = this.#commits[0]) {
      await new Promise<void>((turn) => seat.runtime.env.clock.nextTurn(turn))
      if (commit === this.#open) this.#open = undefined
      const key = this.#keys.commit(commit.index)
      const value = encodeValue(commit.records)
      this.#replica.foresee(commit.index, value, commit.after)
      if ((await this.#put(key, 0n, value, [])) === undefined) return
      this.index = commit.index
      this.#commits.shift()
      this.#backlog -= commit.weight
      for (const action of commit.actions) if (seat.acting()) action(commit.index)
      this.#loggedBytes += value.length
      const logged = this.#replica.index - this.#oldest + 1
      if (logged >= (this.#loggedBytes < BYTES_PER_SNAPSHOT ? COMMITS_PER_SNAPSHOT : 1)) {
        await this.#snapshot(logged)
      }
    }
    this.#writing = false
  }

  /** Of this instance's copy, which has the receipts too. It may be a commit or so behind. */
  async #snapshot(logged: number): Promise<void> {
    const { index, state, members, receipts } = this.#replica
    trimReceipts(receipts)
    const value = joinLine(String(index), encodeValue({ state, members, receipts }))
    const room = (LARGEST_COMMIT - value.length) / Buffer.byteLength(this.#keys.commit(index))
    const deletions = Array.from(
      { length: Math.min(logged, MAX_OPERATIONS - 1, room) },
      (): Operation => ({ type: 'delete', key: this.#keys.commit(this.#oldest++) }),
    )
    const revision = await this.#put(this.#keys.snapshot, this.#snapshotRevision, value, deletions)
    this.#snapshotRevision = revision ?? 0n
    this.#loggedBytes = 0
  }

  /** Resolves with the write's revision, or with nothing once the term is over. */
  async #put(
    key: string,
    revision: bigint,
    value: Uint8Array,
    more: readonly Operation[],
  ): Promise<bigint | undefined> {
    const seat = this.#seat
    const { runtime } = seat
    const fence = this.#fence
    const transaction = {
      when: [fence, { key, field: 'modified', revision }],
      apply: [{ type: 'put', key, value }, ...more],
      otherwise: [
        { type: 'get', key: fence.key },
        { type: 'get', key },
      ],
    } as const
    while (seat.acting()) {
      try {
        const outcome = await runtime.service(Store).transact(transaction, limitIn(runtime))
        if (outcome.applied) return outcome.revision
        // Nobody else writes while the claim stands, so that was an earlier try.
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
