// A simulated disk. An operation takes some time and is synced when it resolves, so a crash affects
// only those in flight: each is applied, not applied or, if it is an append, torn.

import { posix } from 'node:path'
import { alreadyClosed, diskFull, folderInUse, logTooShort } from '../env/disk/disk-errors.js'
import { TableMutex } from '../env/disk/table-mutex.js'
import type { Disk, Folder, LogFile, Table, TextLog } from '../env/env.js'
import type { Random } from './random.js'
import type { VirtualClock } from './virtual-clock.js'
import { TableRows, VirtualTable } from './virtual-table.js'

/** Each file is the list of its writes. */
type Files = Map<string, Uint8Array[]>

/** The part of a machine's disk that survives a crash. */
export class StableStorage {
  readonly folders = new Map<string, Files>()
  /** By the path of their folder. Appending needs free space, but uses none up. */
  readonly textLogs = new Map<string, { lines: string[]; bytes: number }>()
  /** By path. */
  readonly tables = new Map<string, TableRows>()
  freeBytes = Number.POSITIVE_INFINITY
  delay: readonly [number, number] = [0, 2]

  /** Uses up `bytes` of the free space for the file at `path`, or throws if they do not fit. */
  allocate(path: string, bytes: number): void {
    if (bytes > this.freeBytes) throw diskFull(path)
    this.freeBytes -= bytes
  }

  wipe(): void {
    for (const files of this.folders.values()) {
      for (const bytes of [...files.values()].flat()) this.freeBytes += bytes.length
    }
    for (const rows of this.tables.values()) this.freeBytes += rows.bytes
    this.folders.clear()
    this.tables.clear()
    this.textLogs.clear()
  }
}

/** One incarnation's access to the disk. */
export class VirtualDisk implements Disk {
  readonly storage: StableStorage
  readonly rng: Random
  readonly #clock: VirtualClock
  readonly #locked = new Set<string>()
  /** For each operation in flight, the function that applies a crash to it. */
  readonly #inFlight = new Set<() => void>()
  running = true

  constructor(storage: StableStorage, clock: VirtualClock, rng: Random) {
    this.storage = storage
    this.#clock = clock
    this.rng = rng
  }

  open(given: string): Promise<Folder> {
    const path = posix.resolve('/', given)
    return this.perform(() => {
      if (this.#locked.has(path)) throw folderInUse(path)
      this.#locked.add(path)
      const files = this.storage.folders.get(path) ?? new Map()
      this.storage.folders.set(path, files)
      return new VirtualFolder(this, path, files, () => this.#locked.delete(path))
    })
  }

  /** By default, a crash leaves the operation either done or not done. */
  perform<T>(operation: () => T, interrupt?: () => void): Promise<T> {
    return new Promise((resolve, reject) => {
      if (!this.running) return
      const crash = interrupt ?? (() => this.rng.random() < 0.5 && operation())
      this.#inFlight.add(crash)
      this.#clock.after(this.rng.between(...this.storage.delay), () => {
        if (!this.#inFlight.delete(crash)) return
        try {
          resolve(operation())
        } catch (error) {
          reject(error)
        }
      })
    })
  }

  halt(): void {
    this.running = false
    for (const crash of this.#inFlight) {
      try {
        crash()
      } catch {
        // Nobody learns of a failure, since the node that asked for the operation has crashed.
      }
    }
    this.#inFlight.clear()
  }
}

class VirtualFolder implements Folder {
  readonly path: string
  /** Tells a folder from its copies. The path does that here: no simulated folder is copied. */
  readonly identity: string
  readonly #disk: VirtualDisk
  readonly #files: Files
  readonly #tables = new TableMutex()
  #unlock: (() => void) | undefined

  constructor(disk: VirtualDisk, path: string, files: Files, unlock: () => void) {
    this.#disk = disk
    this.path = path
    this.identity = path
    this.#files = files
    this.#unlock = unlock
  }

  list(): Promise<string[]> {
    return this.#perform(() => [...this.#files.keys()].sort())
  }

  read(name: string): Promise<Uint8Array | undefined> {
    return this.#perform(() => {
      const writes = this.#files.get(name)
      return writes && Buffer.concat(writes)
    })
  }

  replace(name: string, bytes: Uint8Array): Promise<void> {
    return this.#perform(() => {
      this.#disk.storage.allocate(this.#pathOf(name), bytes.length)
      this.#discard(name)
      this.#files.set(name, [Buffer.from(bytes)])
    })
  }

  async overwrite(name: string, bytes: Uint8Array): Promise<void> {
    if (!this.#disk.running) return
    this.#discard(name)
    this.#disk.storage.allocate(this.#pathOf(name), bytes.length)
    this.#files.set(name, [Buffer.from(bytes)])
  }

  remove(name: string): Promise<void> {
    return this.#perform(() => this.#discard(name))
  }

  openLog(name: string, length: number): Promise<LogFile> {
    return this.#perform(() => {
      const content = Buffer.concat(this.#files.get(name) ?? [])
      if (content.length < length) throw logTooShort(this.#pathOf(name), content.length, length)
      const writes: Uint8Array[] = [content.subarray(0, length)]
      this.#disk.storage.freeBytes += content.length - length
      this.#files.set(name, writes)
      let open = true
      const write = (bytes: Uint8Array): void => {
        this.#disk.storage.allocate(this.#pathOf(name), bytes.length)
        writes.push(Buffer.from(bytes))
      }
      const append = (bytes: Uint8Array): Promise<void> => {
        if (!open) return Promise.reject(alreadyClosed(this.#pathOf(name)))
        const tear = (): void => write(torn(bytes, this.#disk.rng))
        return this.#perform(() => write(bytes), tear)
      }
      const close = async (): Promise<void> => {
        open = false
      }
      return { append, close }
    })
  }

  openTextLog(limitBytes: number): TextLog {
    const { storage } = this.#disk
    const kept = storage.textLogs.get(this.path) ?? { lines: [], bytes: 0 }
    storage.textLogs.set(this.path, kept)
    return {
      append: (line) => {
        if (!this.#disk.running) return
        if (line.length > storage.freeBytes) throw diskFull(this.#pathOf('log'))
        kept.lines.push(line)
        kept.bytes += line.length
        while (kept.bytes > limitBytes) kept.bytes -= (kept.lines.shift() as string).length
      },
      parts: () => [{ text: kept.lines.join('') }],
      close() {},
    }
  }

  openTable(name: string): Promise<Table> {
    const { tables } = this.#disk.storage
    const path = this.#pathOf(name)
    return this.#tables.open(name, (closed) =>
      this.#perform(() => {
        const rows = tables.get(path) ?? new TableRows()
        tables.set(path, rows)
        return new VirtualTable(this.#disk, path, rows, closed)
      }),
    )
  }

  async close(): Promise<void> {
    await this.#tables.closeAll()
    this.#unlock?.()
    this.#unlock = undefined
  }

  #perform<T>(operation: () => T, interrupt?: () => void): Promise<T> {
    if (this.#unlock === undefined) return Promise.reject(alreadyClosed(this.path))
    return this.#disk.perform(operation, interrupt)
  }

  #discard(name: string): void {
    for (const bytes of this.#files.get(name) ?? []) this.#disk.storage.freeBytes += bytes.length
    this.#files.delete(name)
  }

  #pathOf(name: string): string {
    return posix.join(this.path, name)
  }
}

/** A torn write: nothing, everything, a prefix, or everything with a span of zeros or noise. */
function torn(bytes: Uint8Array, rng: Random): Uint8Array {
  const from = rng.between(0, bytes.length)
  const to = rng.random() < 0.5 ? bytes.length : rng.between(from, bytes.length)
  switch (rng.between(0, 4)) {
    case 0:
      return bytes.subarray(0, 0)
    case 1:
      return bytes
    case 2:
      return bytes.subarray(0, from)
    case 3:
      return Buffer.from(bytes).fill(0, from, to)
    default:
      return bytes.map((byte, index) => (index >= from && index < to ? rng.between(0, 255) : byte))
  }
}
