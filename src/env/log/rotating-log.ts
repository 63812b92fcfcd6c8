// A node's log on the real disk: numbered files in one folder, of which the newest is written.
// A file is never renamed, so a search that is under way reads each line once. Writes are
// synchronous and not synced: a line survives a kill of the process, though not a power cut.

import * as fs from 'node:fs'
import { join } from 'node:path'
import { OWNER_ONLY, systemCode } from '../disk/synced-files.js'
import type { TextLog } from '../env.js'

const FILES = 8
/** Matches exactly the names that `#pathOf` gives. */
const NAME = /^(?:\d{6}|[1-9]\d{6,14})\.jsonl$/
const NEWLINE = 10

interface OpenFile {
  readonly descriptor: number
  readonly number: number
  size: number
}

export class RotatingLog implements TextLog {
  readonly #folder: string
  readonly #limitBytes: number
  #file: OpenFile | undefined

  constructor(folder: string, limitBytes: number) {
    this.#folder = folder
    this.#limitBytes = limitBytes
  }

  append(line: string): void {
    const bytes = Buffer.from(line)
    let file = this.#file ?? this.#open(this.#numbers().at(-1) ?? 1)
    if (file.size + bytes.length > this.#limitBytes / FILES) file = this.#open(file.number + 1)
    this.#write(file, bytes)
  }

  parts(): { path: string }[] {
    return this.#numbers().map((number) => ({ path: this.#pathOf(number) }))
  }

  close(): void {
    const file = this.#file
    this.#file = undefined
    if (file !== undefined) fs.closeSync(file.descriptor)
  }

  #write(file: OpenFile, bytes: Uint8Array): void {
    try {
      fs.writeFileSync(file.descriptor, bytes)
      file.size += bytes.length
    } catch (error) {
      fs.ftruncateSync(file.descriptor, file.size)
      throw error
    }
  }

  #open(number: number): OpenFile {
    this.close()
    fs.mkdirSync(this.#folder, { recursive: true, mode: 0o700 })
    this.#makeRoomFor(number)
    const descriptor = fs.openSync(this.#pathOf(number), 'a+', OWNER_ONLY)
    const file = { descriptor, number, size: fs.fstatSync(descriptor).size }
    this.#file = file
    // Ends a line that a power cut has torn, so that the next line is not joined to it.
    const last = Buffer.of(NEWLINE)
    if (file.size > 0) fs.readSync(descriptor, last, 0, 1, file.size - 1)
    if (last[0] !== NEWLINE) this.#write(file, Buffer.of(NEWLINE))
    return file
  }

  #makeRoomFor(newest: number): void {
    let bytes = this.#limitBytes / FILES
    for (const number of this.#numbers().reverse()) {
      if (number === newest) continue
      bytes += fs.statSync(this.#pathOf(number)).size
      if (bytes > this.#limitBytes) fs.rmSync(this.#pathOf(number))
    }
  }

  /** The numbers of the log's files, oldest first. Symbolic links are ignored. */
  #numbers(): number[] {
    try {
      return fs
        .readdirSync(this.#folder, { withFileTypes: true })
        .filter((entry) => entry.isFile() && NAME.test(entry.name))
        .map((entry) => Number.parseInt(entry.name, 10))
        .sort((a, b) => a - b)
    } catch (error) {
      if (systemCode(error) === 'ENOENT' || systemCode(error) === 'ENOTDIR') return []
      throw error
    }
  }

  #pathOf(number: number): string {
    return join(this.#folder, `${String(number).padStart(6, '0')}.jsonl`)
  }
}
