// A leader's state in the store: a snapshot, and a log of the commits since. A commit is a list of
// records, one for each handler that changed or sent something.

import { splitLine } from '../coordination/claim-record.js'
import type { Entry, Listing } from '../coordination/store.js'
import type { Patch } from './drafts.js'
import type { Receipt, Receipts } from './receipts.js'

export type LogRecord = readonly [
  patches: readonly Patch[],
  broadcasts: readonly unknown[],
  receipt: Receipt | undefined,
  members: readonly string[] | undefined,
]

export interface Snapshot {
  readonly state: object
  /** The nodes that the state has been told of, by `memberUp` or as a leader's own. */
  readonly members: readonly string[]
  readonly receipts: Receipts
}

export class LogKeys {
  readonly prefix: string
  /** Its value is a line with the index of the last commit in it, and then the Snapshot. */
  readonly snapshot: string
  readonly #commits: string

  constructor(name: string) {
    this.prefix = `state/${JSON.stringify(name)}/`
    this.snapshot = `${this.prefix}snapshot`
    this.#commits = `${this.prefix}log/`
  }

  commit(index: number): string {
    return this.#commits + String(index).padStart(16, '0')
  }

  indexOf({ key, value }: Entry): number {
    return Number(key === this.snapshot ? splitLine(value)[0] : key.slice(this.#commits.length))
  }

  split({ entries }: Listing): { snapshot: Entry | undefined; commits: Entry[] } {
    return {
      snapshot: entries.find(({ key }) => key === this.snapshot),
      commits: entries.filter(({ key }) => key !== this.snapshot),
    }
  }
}
