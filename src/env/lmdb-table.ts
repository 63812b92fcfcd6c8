// A Table on LMDB.

import { constants } from 'node:os'
import { open, type RootDatabase, type RootDatabaseOptionsWithPath } from 'lmdb'
import { alreadyClosed, diskFull } from './disk-errors.js'
import type { Table } from './env.js'
import { printable, quote, RookeryError } from './errors.js'
import { OWNER_ONLY } from './synced-files.js'

/** LMDB reports a write that was cut short as EIO. */
const FULL = (['ENOSPC', 'EDQUOT', 'EFBIG', 'EIO'] as const).map((name) => constants.errno[name])

export function openTable(path: string, closed: () => void): Table {
  const options = {
    path,
    noSubdir: true,
    encoding: 'binary',
    keyEncoder: { writeKey, readKey },
    // With it, a commit would resolve before it is synced.
    overlappingSync: false,
    // Each commit is one batch already.
    eventTurnBatching: false,
    txnStartThreshold: 1,
    permissionsMode: OWNER_ONLY,
  }
  return new LmdbTable(path, open<Buffer, string>(options as RootDatabaseOptionsWithPath), closed)
}

class LmdbTable implements Table {
  readonly #path: string
  readonly #database: RootDatabase<Buffer, string>
  readonly #closed: () => void
  #underWay: Promise<unknown> | undefined = undefined
  #closing: Promise<void> | undefined = undefined

  constructor(path: string, database: RootDatabase<Buffer, string>, closed: () => void) {
    this.#path = path
    this.#database = database
    this.#closed = closed
  }

  get(key: string): Buffer | undefined {
    // lmdb reuses these bytes and gives them a false `length`. Its own copy is slower than the read.
    const bytes = this.#open().getBinaryFast(key)
    return bytes && Buffer.from(bytes.subarray(0, bytes.length))
  }

  keys(prefix: string, from: string, limit: number): string[] {
    const keys: string[] = []
    for (const key of this.#open().getKeys({ start: prefix + from, limit })) {
      if (!key.startsWith(prefix)) break
      keys.push(key.slice(prefix.length))
    }
    return keys
  }

  async commit(changes: ReadonlyMap<string, Buffer | undefined>): Promise<void> {
    const database = this.#open()
    this.#underWay = database.batch(() => {
      for (const [key, value] of changes) {
        if (value === undefined) database.remove(key)
        else database.put(key, value)
      }
    })
    try {
      await this.#underWay
    } catch (error) {
      throw await this.#explain(error as Error)
    }
  }

  close(): Promise<void> {
    this.#closing ??= Promise.allSettled([this.#underWay])
      .then(() => this.#database.close())
      .finally(this.#closed)
    return this.#closing
  }

  #open(): RootDatabase<Buffer, string> {
    if (this.#closing !== undefined) throw alreadyClosed(this.#path)
    return this.#database
  }

  /** lmdb hands the cause over in a promise of its own, which must not go unhandled. */
  async #explain(error: Error & { commitError?: Promise<never> }): Promise<RookeryError> {
    const cause: Error & { code?: number } = (await error.commitError?.catch((why) => why)) ?? error
    if (FULL.includes(cause.code as number)) return diskFull(this.#path, cause)
    const message = `cannot write ${quote(this.#path)}: ${printable(cause.message)}`
    return new RookeryError('refused', message, { cause })
  }
}

// Keys are CESU-8: UTF-8, but of each UTF-16 unit on its own. Unlike UTF-8 and lmdb's own encoding,
// it keeps every string apart, lone surrogates and NULs too, and sorts as JavaScript does.

function writeKey(key: string, target: Uint8Array, start: number): number {
  let end = start
  for (let index = 0; index < key.length; index++) {
    const unit = key.charCodeAt(index)
    if (unit < 0x80) target[end++] = unit
    else {
      if (unit < 0x800) target[end++] = 0xc0 | (unit >> 6)
      else {
        target[end++] = 0xe0 | (unit >> 12)
        target[end++] = 0x80 | ((unit >> 6) & 0x3f)
      }
      target[end++] = 0x80 | (unit & 0x3f)
    }
  }
  return end
}

function readKey(source: Uint8Array, start: number, end: number): string {
  const units: number[] = []
  for (let index = start; index < end; index++) {
    const byte = source[index] as number
    if (byte < 0x80) units.push(byte)
    else if (byte >= 0xc0) units.push(byte & (byte < 0xe0 ? 0x1f : 0x0f))
    else units.push(((units.pop() as number) << 6) | (byte & 0x3f))
  }
  return String.fromCharCode(...units)
}
