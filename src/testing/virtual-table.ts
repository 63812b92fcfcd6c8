// A Table on a simulated disk. A commit is atomic, also if a crash interrupts it.

import { alreadyClosed } from '../env/disk/disk-errors.js'
import type { Table } from '../env/env.js'
import type { VirtualDisk } from './virtual-disk.js'

/** The part of a table that survives a crash. */
export class TableRows {
  readonly values = new Map<string, Buffer>()
  readonly sorted: string[] = []
  bytes = 0

  /** The index of the first key that is not less than `key`. */
  seek(key: string): number {
    let low = 0
    for (let high = this.sorted.length; low < high; ) {
      const middle = (low + high) >>> 1
      if ((this.sorted[middle] as string) < key) low = middle + 1
      else high = middle
    }
    return low
  }

  set(key: string, value: Buffer | undefined): void {
    const known = this.values.has(key)
    if (value !== undefined) {
      if (!known) this.sorted.splice(this.seek(key), 0, key)
      this.values.set(key, Buffer.from(value))
    } else if (this.values.delete(key)) this.sorted.splice(this.seek(key), 1)
  }
}

export class VirtualTable implements Table {
  readonly #disk: VirtualDisk
  readonly #path: string
  readonly #rows: TableRows
  readonly #closed: () => void
  #inFlight: Promise<void> | undefined = undefined
  #closing: Promise<void> | undefined = undefined

  constructor(disk: VirtualDisk, path: string, rows: TableRows, closed: () => void) {
    this.#disk = disk
    this.#path = path
    this.#rows = rows
    this.#closed = closed
  }

  get(key: string): Buffer | undefined {
    const value = this.#open().values.get(key)
    return value && Buffer.from(value)
  }

  keys(prefix: string, from: string, limit: number): string[] {
    const rows = this.#open()
    const keys: string[] = []
    for (let index = rows.seek(prefix + from); keys.length < limit; index++) {
      const key = rows.sorted[index]
      if (!key?.startsWith(prefix)) break
      keys.push(key.slice(prefix.length))
    }
    return keys
  }

  async commit(changes: ReadonlyMap<string, Buffer | undefined>): Promise<void> {
    const rows = this.#open()
    this.#inFlight = this.#disk.perform(() => {
      let growth = 0
      for (const [key, value] of changes) {
        growth += sizeOf(key, value) - sizeOf(key, rows.values.get(key))
      }
      this.#disk.storage.allocate(this.#path, growth)
      rows.bytes += growth
      for (const [key, value] of changes) rows.set(key, value)
    })
    await this.#inFlight
  }

  close(): Promise<void> {
    this.#closing ??= Promise.allSettled([this.#inFlight]).then(this.#closed)
    return this.#closing
  }

  #open(): TableRows {
    if (this.#closing !== undefined) throw alreadyClosed(this.#path)
    return this.#rows
  }
}

function sizeOf(key: string, value: Buffer | undefined): number {
  return value === undefined ? 0 : key.length + value.length
}
