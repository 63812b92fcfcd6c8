// A machine's disk. An operation takes a little time and is synced when it resolves, so a crash
// harms only those that are under way: each is done, not done or, if it is an append, torn.

import { posix } from 'node:path'
import { alreadyClosed, diskFull, folderInUse, logTooShort } from '../env/disk/disk-errors.js'
import { TableMutex } from '../env/disk/table-mutex.js'
import type { Disk, Folder, LogFile, Table, TextLog } from '../env/env.js'
import type { Random } from './random.js'
import type { VirtualClock } from './virtual-clock.js'
import { Rows, VirtualTable } from './virtual-table.js'

/** A file is the pieces that were written to it. */
type Files = Map<string, Uint8Array[]>

/** What outlasts a crash. */
export class Platter {
  readonly folders = new Map<string, Files>()
  /** By the path of their folder. They need free space, but take none. */
  readonly textLogs = new Map<string, { lines: string[]; bytes: number }>()
  /** By path. */
  readonly tables = new Map<string, Rows>()
  freeBytes = Number.POSITIVE_INFINITY
  delay: readonly [number, number] = [0, 2]

  wipe(): void {
    for (const files of this.folders.values()) {
      for (const piece of [...files.values()].flat()) this.freeBytes += piece.length
    }
    for (const rows of this.tables.values()) this.freeBytes += rows.bytes
    this.folders.clear()
    this.tables.clear()
    this.textLogs.clear()
  }
}

/** The disk as one run of a node has it. */
export class VirtualDisk implements Disk {
  readonly platter: Platter
  readonly dice: Random
  readonly #clock: VirtualClock
  readonly #locked = new Set<string>()
  /** For each operation under way, what a crash makes of it. */
  readonly #underWay = new Set<() => void>()
  running = true

  constructor(platter: Platter, clock: VirtualClock, dice: Random) {
    this.platter = platter
    this.#clock = clock
    this.dice = dice
  }

  open(given: string): Promise<Folder> {
    const path = posix.resolve('/', given)
    return this.perform(() => {
      if (this.#locked.has(path)) throw folderInUse(path)
      this.#locked.add(path)
      const files = this.platter.folders.get(path) ?? new Map()
      this.platter.folders.set(path, files)
      return new VirtualFolder(this, path, files, () => this.#locked.delete(path))
    })
  }

  /** By default, a crash leaves the operation either done or not done. */
  perform<T>(operation: () => T, interrupt?: () => void): Promise<T> {
    return new Promise((resolve, reject) => {
      if (!this.running) return
      const crash = (): void => {
        if (interrupt !== undefined) interrupt()
        else if (this.dice.random() < 0.5) attempt(operation)
      }
      this.#underWay.add(crash)
      this.#clock.after(this.dice.between(...this.platter.delay), () => {
        if (!this.#underWay.delete(crash)) return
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
    for (const crash of this.#underWay) crash()
    this.#underWay.clear()
  }
}

/** Nobody is left to hear that it failed. */
function attempt(operation: () => unknown): void {
  try {
    operation()
  } catch {}
}

class VirtualFolder implements Folder {
  readonly path: string
  /** No folder is ever copied to another machine. */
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
      const pieces = this.#files.get(name)
      return pieces && Buffer.concat(pieces)
    })
  }

  replace(name: string, bytes: Uint8Array): Promise<void> {
    return this.#perform(() => {
      this.#occupy(name, bytes.length)
      this.#discard(name)
      this.#files.set(name, [Buffer.from(bytes)])
    })
  }

  async overwrite(name: string, bytes: Uint8Array): Promise<void> {
    if (!this.#disk.running) return
    this.#discard(name)
    this.#occupy(name, bytes.length)
    this.#files.set(name, [Buffer.from(bytes)])
  }

  remove(name: string): Promise<void> {
    return this.#perform(() => this.#discard(name))
  }

  openLog(name: string, length: number): Promise<LogFile> {
    return this.#perform(() => {
      const content = Buffer.concat(this.#files.get(name) ?? [])
      if (content.length < length) throw logTooShort(this.#pathOf(name), content.length, length)
      const pieces: Uint8Array[] = [content.subarray(0, length)]
      this.#disk.platter.freeBytes += content.length - length
      this.#files.set(name, pieces)
      return this.#log(name, pieces)
    })
  }

  openTextLog(limitBytes: number): TextLog {
    const { platter } = this.#disk
    const kept = platter.textLogs.get(this.path) ?? { lines: [], bytes: 0 }
    platter.textLogs.set(this.path, kept)
    return {
      append: (line) => {
        if (!this.#disk.running) return
        if (line.length > platter.freeBytes) throw diskFull(this.#pathOf('log'))
        kept.lines.push(line)
        kept.bytes += line.length
        while (kept.bytes > limitBytes) kept.bytes -= (kept.lines.shift() as string).length
      },
      parts: () => [{ text: kept.lines.join('') }],
      close() {},
    }
  }

  openTable(name: string): Promise<Table> {
    const { tables } = this.#disk.platter
    const path = this.#pathOf(name)
    return this.#tables.open(name, (closed) =>
      this.#perform(() => {
        const rows = tables.get(path) ?? new Rows()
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

  #log(name: string, pieces: Uint8Array[]): LogFile {
    let open = true
    const write = (bytes: Uint8Array): void => {
      this.#occupy(name, bytes.length)
      pieces.push(Buffer.from(bytes))
    }
    return {
      append: (bytes) => {
        if (!open) return Promise.reject(alreadyClosed(this.#pathOf(name)))
        const tear = (): void => attempt(() => write(torn(bytes, this.#disk.dice)))
        return this.#perform(() => write(bytes), tear)
      },
      close: async () => {
        open = false
      },
    }
  }

  #perform<T>(operation: () => T, interrupt?: () => void): Promise<T> {
    if (this.#unlock === undefined) return Promise.reject(alreadyClosed(this.path))
    return this.#disk.perform(operation, interrupt)
  }

  #occupy(name: string, bytes: number): void {
    const { platter } = this.#disk
    if (bytes > platter.freeBytes) throw diskFull(this.#pathOf(name))
    platter.freeBytes -= bytes
  }

  #discard(name: string): void {
    for (const piece of this.#files.get(name) ?? []) this.#disk.platter.freeBytes += piece.length
    this.#files.delete(name)
  }

  #pathOf(name: string): string {
    return posix.join(this.path, name)
  }
}

/** Nothing, everything, a start, or everything with a stretch of zeros or noise in it. */
function torn(bytes: Uint8Array, dice: Random): Uint8Array {
  const from = dice.between(0, bytes.length)
  const to = dice.random() < 0.5 ? bytes.length : dice.between(from, bytes.length)
  switch (dice.between(0, 4)) {
    case 0:
      return bytes.subarray(0, 0)
    case 1:
      return bytes
    case 2:
      return bytes.subarray(0, from)
    case 3:
      return Buffer.from(bytes).fill(0, from, to)
    default:
      return bytes.map((byte, index) => (index >= from && index < to ? dice.between(0, 255) : byte))
  }
}
