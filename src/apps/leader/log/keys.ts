// A leader's state in the store: a snapshot, and a log of the commits since. A commit is a list of
// records, one for each handler that changed or sent something. Commits with broadcasts stay in the
// log for a while after a snapshot has replaced them, for the instances that have yet to read them.

import {
  bookkeepingKey,
  type Entry,
  joinLine,
  type Listing,
  type Patch,
  type Receipt,
  type ReceiptTable,
  splitLine,
} from '../../../kit/index.js'

/** Ends the key of a commit with broadcasts. */
const BROADCASTS_MARK = '!'

export type LogRecord = readonly [
  patches: readonly Patch[],
  broadcasts: readonly unknown[],
  receipt: Receipt | undefined,
  /** Present if the members have changed. */
  members: readonly string[] | undefined,
]

export interface LeaderSnapshot {
  readonly state: object
  /** The nodes for which `memberUp` has run, or that have led, and no `memberDown` since. */
  readonly members: readonly string[]
  readonly receipts: ReceiptTable
}

interface SnapshotHeader {
  /** The index of the last commit in the snapshot. */
  readonly index: number
  /** The index of the last commit with broadcasts that has been deleted from the log. */
  readonly lastDeletedBroadcast: number
}

export interface StoredCommit {
  readonly key: string
  readonly index: number
  readonly value: Uint8Array
}

export interface StoredLog {
  readonly snapshot: SnapshotHeader & { readonly revision: bigint; readonly content: Uint8Array }
  /** Oldest first. */
  readonly commits: readonly StoredCommit[]
}

const NO_SNAPSHOT = { index: 0, lastDeletedBroadcast: 0, revision: 0n, content: new Uint8Array() }

export class LogKeys {
  readonly prefix: string
  readonly snapshot: string
  /** True for Rookery's own leaders, whose states are not data and are exempt from the budget. */
  readonly bookkeeping: boolean
  readonly #commits: string

  constructor(name: string, bookkeeping: boolean) {
    const prefix = `state/${JSON.stringify(name)}/`
    this.prefix = bookkeeping ? bookkeepingKey(prefix) : prefix
    this.bookkeeping = bookkeeping
    this.snapshot = `${this.prefix}snapshot`
    this.#commits = `${this.prefix}log/`
  }

  commit(index: number, broadcasts: boolean): string {
    return this.#commits + String(index).padStart(16, '0') + (broadcasts ? BROADCASTS_MARK : '')
  }

  /** While it exists, the commit with this index cannot be written. */
  barrier(index: number): string {
    return `${this.prefix}gate/${index}`
  }

  /** `undefined` if the entry is not a commit. */
  readCommit({ key, value }: Entry): StoredCommit | undefined {
    if (!key.startsWith(this.#commits)) return undefined
    return { key, index: Number.parseInt(key.slice(this.#commits.length), 10), value }
  }

  read({ entries }: Listing): StoredLog {
    const commits = entries.flatMap((entry) => this.readCommit(entry) ?? [])
    commits.sort((one, other) => one.index - other.index)
    const entry = entries.find(({ key }) => key === this.snapshot)
    if (entry === undefined) return { snapshot: NO_SNAPSHOT, commits }
    const [line, content] = splitLine(entry.value)
    const [index = 0, lastDeletedBroadcast = 0] = line.split(' ').map(Number)
    return { snapshot: { index, lastDeletedBroadcast, revision: entry.modified, content }, commits }
  }
}

export function hasBroadcasts({ key }: { key: string }): boolean {
  return key.endsWith(BROADCASTS_MARK)
}

export function snapshotValue(header: SnapshotHeader, content: Uint8Array): Uint8Array {
  return joinLine(`${header.index} ${header.lastDeletedBroadcast}`, content)
}
