// Writes to a table, gathered into one commit for as long as the one before it takes. They can be
// read back at once. If a commit fails, so does the next, which may rest on it.

import type { Clock, Table } from '../../../kit/index.js'

const MOST_PENDING_BYTES = 256 * 2 ** 20

export interface Committer {
  /** The last chance to add to a commit. The commit waits for a promise, and fails with it. */
  beforeCommit(): Promise<void> | undefined
  /** Everything that was not on disk has been dropped. */
  failed(error: Error): void
}

class Batch {
  readonly changes = new Map<string, Buffer | undefined>()
  bytes = 0
  settle!: (stored: boolean) => void
  readonly stored = new Promise<boolean>((resolve) => {
    this.settle = resolve
  })
}

const NOTHING_PENDING = Promise.resolve(true)

export class GroupCommit {
  readonly #table: Table
  readonly #clock: Clock
  readonly #committer: Committer
  #open: Batch | undefined = undefined
  #sealed: Batch | undefined = undefined
  #closed = false

  constructor(table: Table, clock: Clock, committer: Committer) {
    this.#table = table
    this.#clock = clock
    this.#committer = committer
  }

  get congested(): boolean {
    return (this.#open?.bytes ?? 0) > MOST_PENDING_BYTES
  }

  get(row: string): Buffer | undefined {
    if (this.#open?.changes.has(row)) return this.#open.changes.get(row)
    if (this.#sealed?.changes.has(row)) return this.#sealed.changes.get(row)
    return this.#table.get(row)
  }

  /** Whether the row was set, and no commit has taken it yet. */
  isOpen(row: string): boolean {
    return this.#open?.changes.has(row) === true
  }

  set(row: string, value: Buffer | undefined): void {
    if (this.#open === undefined) {
      this.#open = new Batch()
      if (this.#sealed === undefined) this.#clock.setImmediate(this.#commit)
    }
    this.#open.changes.set(row, value)
    this.#open.bytes += row.length + (value?.length ?? 0)
  }

  /** Whether all that was set so far has reached the disk. Never settles once it is closed. */
  flushed(): Promise<boolean> {
    return (this.#open ?? this.#sealed)?.stored ?? NOTHING_PENDING
  }

  close(): void {
    this.#closed = true
    void this.#table.close()
  }

  readonly #commit = (): void => {
    const batch = this.#open
    if (batch === undefined || this.#closed) return
    const ready = this.#committer.beforeCommit()
    this.#open = undefined
    this.#sealed = batch
    const written = ready?.then(() => this.#write(batch)) ?? this.#write(batch)
    written.then(this.#committed, this.#failed)
  }

  #write({ changes }: Batch): Promise<void> {
    return this.#closed ? Promise.resolve() : this.#table.commit(changes)
  }

  readonly #committed = (): void => {
    if (this.#closed) return
    this.#sealed?.settle(true)
    this.#sealed = undefined
    if (this.#open !== undefined) this.#clock.setImmediate(this.#commit)
  }

  readonly #failed = (error: Error): void => {
    if (this.#closed) return
    this.#sealed?.settle(false)
    this.#open?.settle(false)
    this.#sealed = undefined
    this.#open = undefined
    this.#committer.failed(error)
  }
}
