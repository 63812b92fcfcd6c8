// Decides when a term writes a snapshot, and which commits leave the log with it. Those with
// broadcasts stay until newer ones need their room, and the snapshot names the last that has gone.

import { type Budget, encodeValue, MAX_OPERATIONS, Queue } from '../../../kit/index.js'
import { trimReceipts } from '../dedup-table.js'
import type { Replica } from './follower.js'
import { hasBroadcasts, type StoredCommit, type StoredLog, snapshotValue } from './keys.js'

export const KEPT_BROADCAST_BYTES = 8 * 1024 * 1024
const COMMITS_PER_SNAPSHOT = 100
const BYTES_PER_SNAPSHOT = 4 * 1024 * 1024
/** In place of BYTES_PER_SNAPSHOT while the memory budget is nearly used up. */
const BYTES_PER_EARLY_SNAPSHOT = 64 * 1024
/** What a commit costs the store, apart from its value. */
const KEY_BYTES = 400

interface Logged {
  readonly key: string
  readonly index: number
  readonly bytes: number
}

export class Compaction {
  readonly #replica: Replica
  readonly #budget: Budget
  readonly #kept = new Queue<Logged>()
  /** Those that go once a snapshot covers them. */
  readonly #spent = new Queue<Logged>()
  #keptBytes = 0
  #bytesSinceSnapshot = 0
  #snapshotIndex: number
  #forgotten: number

  constructor(replica: Replica, budget: Budget, { snapshot, commits }: StoredLog) {
    this.#replica = replica
    this.#budget = budget
    this.#snapshotIndex = snapshot.index
    this.#forgotten = snapshot.forgotten
    for (const commit of commits) this.add(commit)
  }

  /** In the order of the log, once it is in the store. */
  add({ key, index, value }: StoredCommit): void {
    const logged = { key, index, bytes: value.length + KEY_BYTES }
    if (index > this.#snapshotIndex) this.#bytesSinceSnapshot += value.length
    if (!hasBroadcasts(logged)) {
      this.#spent.push(logged)
      return
    }
    this.#kept.push(logged)
    this.#keptBytes += logged.bytes
    while (this.#keptBytes > KEPT_BROADCAST_BYTES) {
      const oldest = this.#kept.shift() as Logged
      this.#keptBytes -= oldest.bytes
      this.#spent.push(oldest)
    }
  }

  get due(): boolean {
    const behind = this.#spent.length > 2 * MAX_OPERATIONS
    const bytes = this.#bytesSinceSnapshot
    const early = bytes >= BYTES_PER_EARLY_SNAPSHOT && this.#budget.nearlyFull
    const pressed = behind || early || bytes >= BYTES_PER_SNAPSHOT
    return this.#replica.index - this.#snapshotIndex >= (pressed ? 1 : COMMITS_PER_SNAPSHOT)
  }

  /**
   * A snapshot of this instance's copy, which may be a commit or so behind, and the keys to delete
   * with it. Together they take about `room` bytes at most.
   */
  take(room: number): { value: Uint8Array; doomed: string[] } {
    const { index, state, members, receipts } = this.#replica
    const spent = this.#spent
    trimReceipts(receipts)
    const content = encodeValue({ state, members, receipts })
    const doomed: string[] = []
    let left = room - content.length
    while (spent.length > 0 && spent.at(0).index <= index) {
      left -= Buffer.byteLength(spent.at(0).key)
      if (left < 0 || doomed.length === MAX_OPERATIONS - 1) break
      const commit = spent.shift() as Logged
      if (hasBroadcasts(commit)) this.#forgotten = commit.index
      doomed.push(commit.key)
    }
    this.#snapshotIndex = index
    this.#bytesSinceSnapshot = 0
    return { value: snapshotValue({ index, forgotten: this.#forgotten }, content), doomed }
  }
}
