// Group commit: the writes to a table that are made while one commit runs all go into the next.
// They can be read back at once. If a commit fails, the next fails too, since it may depend on it.

import type { Clock, Table } from '../../../kit/index.js'

const MOST_PENDING_BYTES = 256 * 2 ** 20

export interface GroupCommitHooks {
  /** The last chance to add rows. The commit waits for a returned promise, and fails with it. */
  beforeCommit(): Promise<void> | undefined
  /** A commit has failed, and every write that was not on disk has been dropped. */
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
  readonly #hooks: GroupCommitHooks
  #open: Batch | undefined = undefined
  #sealed: Batch | undefined = undefined
  #closed = false

  constructor(table: Table, clock: Clock, hooks: GroupCommitHooks) {
    this.#table = table
    this.#clock = clock
    this.#hooks = hooks
  }

  get congested(): boolean {
    return (this.#open?.bytes ?? 0) > MOST_PENDING_BYTES
  }

  get(row: string): Buffer | undefined {
    if (this.#open?.changes.has(row)) return this.#open.changes.get(row)
    if (this.#sealed?.changes.has(row)) return this.#sealed.changes.get(row)
    return this.#table.get(row)
  }

  /** Whether the row has been set since the last commit began. */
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

  /** Resolves with whether all writes so far have reached the disk. Never settles after `close`. */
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
    const ready = this.#hooks.beforeCommit()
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
    this.#hooks.failed(error)
  }
}
