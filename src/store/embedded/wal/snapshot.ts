// A snapshot is a head and then pieces, each a few thousand keys at most. It is taken at once, but
// encoded and read back a piece at a time, so that no node stalls on a large one. The same pieces
// go to the disk and over the wire.

import { damaged, packTokens, unpackTokens } from '../../../codec/tokens.js'
import type { Base } from '../../../raft/log.js'
import type { Entry, LeaseId } from '../../store.js'
import { snapshotRows } from '../schemas.js'
import { type Counters, StoreState } from '../state/state.js'

const PIECE_BYTES = 256 * 1024
/** What a key counts for in a piece, apart from its name and value. */
const KEY_BYTES = 64

export interface SnapshotHead extends Base, Counters {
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
  /** An entry is let go once it is in a piece, since the store may have replaced its value. */
  readonly #entries: (Entry | undefined)[]
  #next = 0

  constructor(base: Base, state: StoreState) {
    this.#entries = state.entries()
    this.head = { ...base, ...state.counters(), keys: this.#entries.length }
  }

  get done(): boolean {
    return this.#next === this.#entries.length
  }

  nextPiece(): Uint8Array {
    const rows: Row[] = []
    for (let bytes = 0; bytes < PIECE_BYTES && !this.done; ) {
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

  add(piece: Uint8Array): void {
    const rows = unpackTokens(piece) as Row[]
    if (rows.length > this.#missing || !snapshotRows(rows)) throw damaged('the keys of a snapshot')
    for (const [key, bytes, created, modified, lease] of rows) {
      const value = new Uint8Array(bytes)
      this.state.load({ key, value, created, modified, lease: lease ?? undefined })
      this.#missing--
    }
  }
}
