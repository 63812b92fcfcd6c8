// A snapshot is a head followed by chunks of at most a few thousand keys. It is taken in one step,
// but encoded and decoded a chunk at a time, so that a large one blocks no node's event loop. The
// same chunks go to the disk and over the wire.

import { damaged, packTokens, unpackTokens } from '../../../codec/tokens.js'
import type { SnapshotMetadata } from '../../../raft/log.js'
import type { Entry, LeaseId } from '../../store.js'
import { isSnapshotRows } from '../schemas.js'
import { type StateMetadata, StoreState } from '../state/state.js'

const CHUNK_BYTES = 256 * 1024
/** What a key adds to the size of a chunk, apart from its name and value. */
const KEY_BYTES = 64

export interface SnapshotHead extends SnapshotMetadata, StateMetadata {
  readonly keys: number
}

type Row = [
  key: string,
  value: Uint8Array,
  created: bigint,
  modified: bigint,
  lease: LeaseId | null,
]

export class SnapshotWriter {
  readonly head: SnapshotHead
  /** Each entry is dropped once encoded, so that a value the store has replaced can be freed. */
  readonly #entries: (Entry | undefined)[]
  #next = 0

  constructor(base: SnapshotMetadata, state: StoreState) {
    this.#entries = state.entries()
    this.head = { ...base, ...state.metadata(), keys: this.#entries.length }
  }

  get done(): boolean {
    return this.#next === this.#entries.length
  }

  nextChunk(): Uint8Array {
    const rows: Row[] = []
    for (let bytes = 0; bytes < CHUNK_BYTES && !this.done; ) {
      const { key, value, created, modified, lease } = this.#entries[this.#next] as Entry
      this.#entries[this.#next++] = undefined
      rows.push([key, value, created, modified, lease ?? null])
      bytes += KEY_BYTES + key.length + value.length
    }
    return packTokens(rows)
  }
}

export class SnapshotReader {
  readonly head: SnapshotHead
  readonly state: StoreState
  #missing: number

  constructor(head: SnapshotHead) {
    this.head = head
    this.state = new StoreState(head)
    this.#missing = head.keys
  }

  get done(): boolean {
    return this.#missing === 0
  }

  add(chunk: Uint8Array): void {
    const rows = unpackTokens(chunk) as Row[]
    const valid = rows.length <= this.#missing && isSnapshotRows(rows)
    if (!valid) throw damaged('the keys of a snapshot')
    for (const [key, bytes, created, modified, lease] of rows) {
      const value = new Uint8Array(bytes)
      this.state.load({ key, value, created, modified, lease: lease ?? undefined })
      this.#missing--
    }
  }
}
