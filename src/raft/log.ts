// The part of the Raft log that is in memory: the entries after `base`, the last one in a snapshot.

import type { Configuration } from './configuration.js'

/** What an entry costs in memory and on disk, apart from its commands. */
const ENTRY_BYTES = 128

/** What the state machine has Raft replicate. Raft reads only the length of `commands`. */
export interface Payload {
  readonly type: string
  readonly commands?: Uint8Array
}

type ConfigurationChange = { readonly type: 'voters'; readonly configuration: Configuration }
/** The no-op entry with which a leader begins its term. */
type NoOp = { readonly type: 'elected'; readonly leader: string }

export type RaftProposal<P> = P | ConfigurationChange | NoOp
export type RaftEntry<P> = RaftProposal<P> & { readonly term: number }

export interface LogPosition {
  readonly index: number
  readonly term: number
}

export interface SnapshotMetadata extends LogPosition {
  readonly configuration: Configuration
}

/** Negative if the log that ends at `a` is less up to date than the log that ends at `b`. */
export function comparePositions(a: LogPosition, b: LogPosition): number {
  return a.term - b.term || a.index - b.index
}

export class RaftLog<P extends Payload> {
  base: SnapshotMetadata
  /** The last index that was handed to the disk, and the last that it has synced. */
  written = 0
  synced = 0
  readonly #entries: RaftEntry<P>[] = []
  /** The running total of bytes at the base and at each entry. */
  readonly #totals: number[] = [0]
  /** The configuration in force at the base, and each later one. */
  #configurations: { index: number; configuration: Configuration }[]

  constructor({ index, term, configuration }: SnapshotMetadata) {
    this.base = { index, term, configuration }
    this.#configurations = [{ index, configuration }]
  }

  get lastIndex(): number {
    return this.base.index + this.#entries.length
  }

  get last(): LogPosition {
    return { index: this.lastIndex, term: (this.#entries.at(-1) ?? this.base).term }
  }

  get configuration(): Configuration {
    return this.#configurations.at(-1)?.configuration as Configuration
  }

  get configurationIndex(): number {
    return this.#configurations.at(-1)?.index as number
  }

  /** The configuration in force at `index`, and each later one. */
  configurationsFrom(index: number): Configuration[] {
    return this.#configurations.slice(this.#inForceAt(index)).map((each) => each.configuration)
  }

  at(index: number): RaftEntry<P> {
    return this.#entries[index - this.base.index - 1] as RaftEntry<P>
  }

  termAt(index: number): number | undefined {
    if (index < this.base.index || index > this.lastIndex) return undefined
    return index === this.base.index ? this.base.term : this.at(index).term
  }

  /** The entries after `index`, ending with the first that reaches `bytes`. */
  after(index: number, bytes = Number.POSITIVE_INFINITY): RaftEntry<P>[] {
    let end = index
    while (end < this.lastIndex && this.bytesBetween(index, end) < bytes) end++
    return this.#entries.slice(index - this.base.index, end - this.base.index)
  }

  /** The size of the entries after `from` up to `to`. Compacted entries count as 0. */
  bytesBetween(from: number, to: number): number {
    return this.#totalAt(to) - this.#totalAt(from)
  }

  append(entry: RaftEntry<P>): void {
    const bytes = ENTRY_BYTES + ((entry as Payload).commands?.length ?? 0)
    this.#totals.push(this.#totalAt(this.lastIndex) + bytes)
    this.#entries.push(entry)
    if (entry.type === 'voters') {
      const { configuration } = entry as ConfigurationChange
      this.#configurations.push({ index: this.lastIndex, configuration })
    }
  }

  /** Drops the entries after `index`. */
  truncate(index: number): void {
    this.#entries.length = index - this.base.index
    this.#totals.length = this.#entries.length + 1
    this.#configurations.length = this.#inForceAt(index) + 1
    this.written = Math.min(this.written, index)
    this.synced = Math.min(this.synced, index)
  }

  /** Drops the entries up to `index`, which becomes the base. */
  compact(index: number): void {
    const count = index - this.base.index
    if (count <= 0) return
    const configuration = this.configurationsFrom(index)[0] as Configuration
    this.base = { index, term: this.at(index).term, configuration }
    this.#entries.splice(0, count)
    this.#totals.splice(0, count)
    this.#configurations = this.#configurations.slice(this.#inForceAt(index))
  }

  #totalAt(index: number): number {
    return this.#totals[Math.max(0, index - this.base.index)] as number
  }

  #inForceAt(index: number): number {
    return this.#configurations.findLastIndex((each) => each.index <= index)
  }
}
