import type { Table } from '../env.js'

/** Lets each table be open once at a time, so its next user sees the last one's final commit. */
export class TableMutex {
  readonly #released = new Map<string, Promise<void>>()
  readonly #open = new Set<Table>()

  /** The table that `opening` returns must call `closed` once it has been closed. */
  async open(name: string, opening: (closed: () => void) => Promise<Table>): Promise<Table> {
    const earlier = this.#released.get(name)
    let release!: () => void
    const released = new Promise<void>((resolve) => {
      release = resolve
    })
    this.#released.set(name, released)
    await earlier
    try {
      const table = await opening(release)
      this.#open.add(table)
      void released.then(() => this.#open.delete(table))
      return table
    } catch (error) {
      release()
      throw error
    }
  }

  async closeAll(): Promise<void> {
    await Promise.allSettled([...this.#open].map((table) => table.close()))
  }
}
