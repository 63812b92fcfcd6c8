// The part of the Raft log that is in memory: everything after a base, for which a snapshot stands.

import type { Configuration } from './configuration.js'

/** What an entry costs in memory and on disk, apart from its commands. */
const ENTRY_BYTES = 128

/** The commands that one node was given in one turn, encoded. */
export interface Batch {
  readonly type: 'batch'
  /** The incarnation of the node that proposed it. */
  readonly from: string
  readonly sequence: number
  readonly commands: Uint8Array
}

export type Proposal =
  | Batch
  | { readonly type: 'elected'; readonly leader: string }
  | { readonly type: 'voters'; readonly configuration: Configuration }
  | { readonly type: 'expire'; readonly lease: bigint }
  | { readonly type: 'rebuild'; readonly revision: bigint }

export type LogEntry = Proposal & { readonly term: number }

export interface Position {
  readonly index: number
  readonly term: number
}

export interface Base extends Position {
  readonly configuration: Configuration
}

/** Negative if `a` is the end of the less advanced log. */
export function comparePositions(a: Position, b: Position): number {
  return a.term - b.term || a.index - b.index
}

export class Log {
  base: Position
  /** What has been handed to the disk, and what the disk has synced. Cutting lowers both. */
  written = 0
  synced = 0
  readonly #entries: LogEntry[] = []
  /** The running total of bytes at the base and at each entry. */
  readonly #totals: number[] = [0]
  /** The one in force at the base, and each later one. */
  #configurations: { index: number; configuration: Configuration }[]

  constructor({ index, term, configuration }: Base) {
    this.base = { index, term }
    this.#configurations = [{ index, configuration }]
  }

  get lastIndex(): number {
    return this.base.index + this.#entries.length
  }

  get last(): Position {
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

  at(index: number): LogEntry {
    return this.#entries[index - this.base.index - 1] as LogEntry
  }

  termAt(index: number): number | undefined {
    if (index < this.base.index || index > this.lastIndex) return undefined
    return index === this.base.index ? this.base.term : this.at(index).term
  }

  /** The entries after `index`, ending with the first that reaches `bytes`. */
  after(index: number, bytes = Number.POSITIVE_INFINITY): LogEntry[] {
    let end = index
    while (end < this.lastIndex && this.bytesBetween(index, end) < bytes) end++
    return this.#entries.slice(index - this.base.index, end - this.base.index)
  }

  /** Of the entries after `from` up to `to` that are still here. */
  bytesBetween(from: number, to: number): number {
    return this.#totalAt(to) - this.#totalAt(from)
  }

  append(entry: LogEntry): void {
    const bytes = ENTRY_BYTES + (entry.type === 'batch' ? entry.commands.length : 0)
    this.#totals.push(this.#totalAt(this.lastIndex) + bytes)
    this.#entries.push(entry)
    if (entry.type === 'voters') {
      this.#configurations.push({ index: this.lastIndex, configuration: entry.configuration })
    }
  }

  /** Drops the entries after `index`. */
  cut(index: number): void {
    this.#entries.length = index - this.base.index
    this.#totals.length = this.#entries.length + 1
    this.#configurations.length = this.#inForceAt(index) + 1
    this.written = Math.min(this.written, index)
    this.synced = Math.min(this.synced, index)
  }

  /** Makes `index` the base. */
  compact(index: number): void {
    const count = index - this.base.index
    if (count <= 0) return
    this.base = { index, term: this.at(index).term }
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
