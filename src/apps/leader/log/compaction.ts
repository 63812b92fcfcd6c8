// Log compaction: decides when a term writes a snapshot, and which commits are deleted with it.
// Commits with broadcasts stay until newer ones need their room, and the snapshot names the last of
// them that has been deleted.

import {
  type Budget,
  encodeValue,
  MAX_OPERATIONS,
  Queue,
  trimReceipts,
} from '../../../kit/index.js'
import type { LogFollower } from './follower.js'
import { hasBroadcasts, type StoredCommit, type StoredLog, snapshotValue } from './keys.js'

export const KEPT_BROADCAST_BYTES = 8 * 1024 * 1024
const COMMITS_PER_SNAPSHOT = 100
const BYTES_PER_SNAPSHOT = 4 * 1024 * 1024
/** Replaces BYTES_PER_SNAPSHOT while the memory budget is nearly used up. */
const BYTES_PER_EARLY_SNAPSHOT = 64 * 1024
/** What a commit costs the store, apart from its value. */
const KEY_BYTES = 400

interface CommitSize {
  readonly key: string
  readonly index: number
  readonly bytes: number
}

export class Compaction {
  readonly #follower: LogFollower
  readonly #budget: Budget
  /** Commits with broadcasts, kept past a snapshot so that a lagging follower can deliver them. */
  readonly #kept = new Queue<CommitSize>()
  /** The commits to delete once a snapshot covers them. */
  readonly #deletable = new Queue<CommitSize>()
  #keptBytes = 0
  #bytesSinceSnapshot = 0
  #snapshotIndex: number
  #lastDeletedBroadcast: number

  constructor(follower: LogFollower, budget: Budget, { snapshot, commits }: StoredLog) {
    this.#follower = follower
    this.#budget = budget
    this.#snapshotIndex = snapshot.index
    this.#lastDeletedBroadcast = snapshot.lastDeletedBroadcast
    for (const commit of commits) this.add(commit)
  }

  /** Call it for each commit that is in the store, in the order of the log. */
  add({ key, index, value }: StoredCommit): void {
    const commit = { key, index, bytes: value.length + KEY_BYTES }
    if (index > this.#snapshotIndex) this.#bytesSinceSnapshot += value.length
    if (!hasBroadcasts(commit)) {
      this.#deletable.push(commit)
      return
    }
    this.#kept.push(commit)
    this.#keptBytes += commit.bytes
    while (this.#keptBytes > KEPT_BROADCAST_BYTES) {
      const oldest = this.#kept.shift() as CommitSize
      this.#keptBytes -= oldest.bytes
      this.#deletable.push(oldest)
    }
  }

  /** Whether to write a snapshot now. */
  get due(): boolean {
    const behind = this.#deletable.length > 2 * MAX_OPERATIONS
    const bytes = this.#bytesSinceSnapshot
    const early = bytes >= BYTES_PER_EARLY_SNAPSHOT && this.#budget.nearlyFull
    const urgent = behind || early || bytes >= BYTES_PER_SNAPSHOT
    return this.#follower.index - this.#snapshotIndex >= (urgent ? 1 : COMMITS_PER_SNAPSHOT)
  }

  /**
   * A snapshot of this instance's copy, which may be a commit or so behind, and the keys to delete
   * with it. Together they take about `room` bytes at most.
   */
  takeSnapshot(room: number): { value: Uint8Array; obsoleteKeys: string[] } {
    const { index, state, members, receipts } = this.#follower
    const deletable = this.#deletable
    trimReceipts(receipts)
    const content = encodeValue({ state, members, receipts })
    const obsoleteKeys: string[] = []
    let left = room - content.length
    while (deletable.length > 0 && deletable.at(0).index <= index) {
      left -= Buffer.byteLength(deletable.at(0).key)
      if (left < 0 || obsoleteKeys.length === MAX_OPERATIONS - 1) break
      const commit = deletable.shift() as CommitSize
      if (hasBroadcasts(commit)) this.#lastDeletedBroadcast = commit.index
      obsoleteKeys.push(commit.key)
    }
    this.#snapshotIndex = index
    this.#bytesSinceSnapshot = 0
    const header = { index, lastDeletedBroadcast: this.#lastDeletedBroadcast }
    return { value: snapshotValue(header, content), obsoleteKeys }
  }
}
