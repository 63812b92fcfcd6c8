// A Table on LMDB, whose memory map grows automatically. Every read ends within its call, so none
// keeps old pages from being reused. LMDB allows keys of 1,978 bytes, and 1 KiB of UTF-8 is at most
// 1,536 bytes of CESU-8.

import { closeSync, openSync, readSync, rmSync, statSync } from 'node:fs'
import { constants } from 'node:os'
import { open, type RootDatabase, type RootDatabaseOptionsWithPath } from 'lmdb'
import type { Table } from '../env.js'
import { printable, quote, RookeryError } from '../errors.js'
import { alreadyClosed, diskFull } from './disk-errors.js'
import { OWNER_ONLY } from './synced-files.js'

/** LMDB reports a write that was cut short as EIO. */
const FULL = (['ENOSPC', 'EDQUOT', 'EFBIG', 'EIO'] as const).map((name) => constants.errno[name])

/** MDB_VERSION_MISMATCH, MDB_INVALID, MDB_CORRUPTED and MDB_PAGE_NOTFOUND. */
const DAMAGED = [-30794, -30793, -30796, -30797]
/** LMDB's magic number, which is near the start of each of the two meta pages. */
const MAGIC = Buffer.from(Uint32Array.of(0xbeefc0de).buffer)
const META_BYTES = 64
const MIN_FILE_BYTES = 2 * 4096

type PageCounts = Record<'treeBranchPageCount' | 'treeLeafPageCount' | 'overflowPages', number>

export async function openTable(path: string, closed: () => void): Promise<Table> {
  const options = {
    path,
    noSubdir: true,
    encoding: 'binary',
    keyEncoder: { writeKey, readKey },
    // With overlapping syncs, a commit would resolve before it is synced.
    overlappingSync: false,
    // Each commit is one batch already.
    eventTurnBatching: false,
    txnStartThreshold: 1,
    permissionsMode: OWNER_ONLY,
  }
  let database: RootDatabase<Buffer, string> | undefined
  try {
    // A disk that fills while the meta pages are written leaves a short file with no rows.
    const size = statSync(path, { throwIfNoEntry: false })?.size ?? MIN_FILE_BYTES
    if (size < MIN_FILE_BYTES) rmSync(path)
    database = open<Buffer, string>(options as RootDatabaseOptionsWithPath)
    checkIntegrity(path, database)
    return new LmdbTable(path, database, closed)
  } catch (error) {
    await database?.close()
    throw explain(path, 'open', error)
  }
}

/**
 * Detects damage that LMDB does not: it silently rolls back one commit if its newer meta page is
 * lost, and gets SIGBUS for a page past the end of the file.
 */
function checkIntegrity(path: string, database: RootDatabase<Buffer, string>): void {
  const stats = database.getStats() as PageCounts & { pageSize: number; free: PageCounts }
  // Free pages at the end may never have been written, so only the used ones are counted.
  let pages = 2
  for (const tree of [stats, stats.free]) {
    pages += tree.treeBranchPageCount + tree.treeLeafPageCount + tree.overflowPages
  }
  const head = Buffer.alloc(META_BYTES)
  const file = openSync(path, 'r')
  try {
    readSync(file, head, 0, META_BYTES, stats.pageSize)
    if (!head.includes(MAGIC)) throw damaged(path, 'a head page is lost')
    if (statSync(path).size < pages * stats.pageSize) throw damaged(path, 'its end is missing')
  } finally {
    closeSync(file)
  }
}

function damaged(path: string, how: string): RookeryError {
  const remedy = 'move it away, and the node copies its share from the others'
  return new RookeryError('refused', `${quote(path)} is damaged (${how}); ${remedy}`)
}

function explain(path: string, action: string, error: unknown): RookeryError {
  if (error instanceof RookeryError) return error
  const cause = error as Error & { code: number }
  if (DAMAGED.includes(cause.code)) return damaged(path, printable(cause.message))
  if (action !== 'read' && FULL.includes(cause.code)) return diskFull(path, cause)
  const message = `cannot ${action} ${quote(path)}: ${printable(cause.message)}`
  return new RookeryError('refused', message, { cause })
}

class LmdbTable implements Table {
  readonly #path: string
  readonly #database: RootDatabase<Buffer, string>
  readonly #closed: () => void
  #committing: Promise<unknown> | undefined = undefined
  #closing: Promise<void> | undefined = undefined

  constructor(path: string, database: RootDatabase<Buffer, string>, closed: () => void) {
    this.#path = path
    this.#database = database
    this.#closed = closed
  }

  get(key: string): Buffer | undefined {
    try {
      // Copies the bytes, since lmdb reuses the buffer and overrides its `length`. lmdb's own
      // copying `getBinary` is slower.
      const bytes = this.#open().getBinaryFast(key)
      return bytes && Buffer.from(bytes.subarray(0, bytes.length))
    } catch (error) {
      throw explain(this.#path, 'read', error)
    }
  }

  keys(prefix: string, from: string, limit: number): string[] {
    const keys: string[] = []
    try {
      for (const key of this.#open().getKeys({ start: prefix + from, limit })) {
        if (!key.startsWith(prefix)) break
        keys.push(key.slice(prefix.length))
      }
    } catch (error) {
      throw explain(this.#path, 'read', error)
    }
    return keys
  }

  async commit(changes: ReadonlyMap<string, Buffer | undefined>): Promise<void> {
    const database = this.#open()
    this.#committing = database.batch(() => {
      for (const [key, value] of changes) {
        if (value === undefined) database.remove(key)
        else database.put(key, value)
      }
    })
    try {
      await this.#committing
    } catch (error) {
      // lmdb hands the cause over in a promise of its own, which must not go unhandled.
      const { commitError } = error as { commitError?: Promise<never> }
      const cause = await commitError?.catch((why) => why)
      throw explain(this.#path, 'write', cause ?? error)
    }
  }

  close(): Promise<void> {
    this.#closing ??= Promise.allSettled([this.#committing])
      .then(() => this.#database.close())
      .finally(this.#closed)
    return this.#closing
  }

  #open(): RootDatabase<Buffer, string> {
    if (this.#closing !== undefined) throw alreadyClosed(this.#path)
    return this.#database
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
