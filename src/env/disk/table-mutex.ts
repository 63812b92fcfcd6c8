import type { Table } from '../env.js'

/** A folder's tables. Each has one user at a time, so a successor sees its predecessor's last commit. */
export class TableMutex {
  readonly #free = new Map<string, Promise<void>>()
  readonly #open = new Set<Table>()

  /** The table that `opening` makes must call `closed` when it is. */
  async open(name: string, opening: (closed: () => void) => Promise<Table>): Promise<Table> {
    const earlier = this.#free.get(name)
    let pass!: () => void
    const passed = new Promise<void>((resolve) => {
      pass = resolve
    })
    this.#free.set(name, passed)
    await earlier
    try {
      const table = await opening(pass)
      this.#open.add(table)
      void passed.then(() => this.#open.delete(table))
      return table
    } catch (error) {
      pass()
      throw error
    }
  }

  async closeAll(): Promise<void> {
    await Promise.allSettled([...this.#open].map((table) => table.close()))
  }
}
