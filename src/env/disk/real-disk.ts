// A dataDir on the real disk. Lock sockets and temporary files begin with a dot and are unlisted.

import * as fs from 'node:fs/promises'
import { hostname } from 'node:os'
import { join, resolve } from 'node:path'
import type { Folder, LogFile, Table, TextLog } from '../env.js'
import { printable, quote, RookeryError } from '../errors.js'
import { RotatingLog } from '../log/rotating-log.js'
import { alreadyClosed, diskFull, logTooShort } from './disk-errors.js'
import { type FolderLock, lockFolder } from './folder-lock.js'
import { makeFolder, OWNER_ONLY, syncFolder, systemCode, writeSynced } from './synced-files.js'
import { TableMutex } from './table-mutex.js'

const TEMP_PREFIX = '.draft-'
const READ_WRITE = fs.constants.O_RDWR | fs.constants.O_CREAT
/** O_DSYNC saves a trip to the thread pool, but only on Linux is it as durable as `datasync`. */
const SYNCED_WRITES = process.platform === 'linux' ? fs.constants.O_DSYNC : 0

export async function openFolder(given: string): Promise<Folder> {
  const path = resolve(given)
  try {
    await makeFolder(path)
    const { dev, ino } = await fs.stat(path, { bigint: true })
    return new RealFolder(path, `${hostname()} ${dev} ${ino}`, await lockFolder(path))
  } catch (error) {
    const code = systemCode(error)
    if (code !== 'EEXIST' && code !== 'ENOTDIR') throw explain(error, path)
    const message = `the dataDir ${quote(path)} must be a folder, but it is, or lies within, a file`
    throw new RookeryError('badArgument', message, { cause: error })
  }
}

/** Refuses anything but a regular file, since reading a pipe or a device might never end. */
export async function readIfThere(path: string): Promise<Uint8Array | undefined> {
  try {
    if (!(await fs.stat(path)).isFile()) throw new Error('it is no plain file')
    return await fs.readFile(path)
  } catch (error) {
    if (systemCode(error) === 'ENOENT') return undefined
    throw explain(error, path)
  }
}

class RealFolder implements Folder {
  readonly path: string
  readonly identity: string
  readonly #lock: FolderLock
  readonly #logs = new Set<fs.FileHandle>()
  readonly #overwrittenFiles = new Map<string, fs.FileHandle>()
  readonly #tables = new TableMutex()
  /** `close` keeps the lock until these settle, so that the next holder is the only writer. */
  readonly #pending = new Set<Promise<unknown>>()
  #cleaningUp: Promise<void> | undefined = undefined
  #closing: Promise<void> | undefined = undefined
  #tempCount = 0

  constructor(path: string, identity: string, lock: FolderLock) {
    this.path = path
    this.identity = identity
    this.#lock = lock
  }

  list(): Promise<string[]> {
    return this.#perform('', async (path) => {
      const entries = await fs.readdir(path, { withFileTypes: true })
      const files = entries.filter((entry) => !entry.isDirectory() && !entry.name.startsWith('.'))
      return files.map((file) => file.name).sort()
    })
  }

  read(name: string): Promise<Uint8Array | undefined> {
    return this.#perform(name, readIfThere)
  }

  replace(name: string, bytes: Uint8Array): Promise<void> {
    return this.#change(name, async (path) => {
      const temp = join(this.path, TEMP_PREFIX + this.#tempCount++)
      try {
        await writeSynced(temp, bytes)
        await fs.rename(temp, path)
      } catch (error) {
        await fs.rm(temp, { force: true })
        throw error
      }
    })
  }

  overwrite(name: string, bytes: Uint8Array): Promise<void> {
    return this.#perform(name, async (path) => {
      const file = this.#overwrittenFiles.get(name) ?? (await fs.open(path, READ_WRITE, OWNER_ONLY))
      this.#overwrittenFiles.set(name, file)
      await file.write(bytes, 0, bytes.length, 0)
    })
  }

  remove(name: string): Promise<void> {
    return this.#change(name, async (path) => {
      await this.#overwrittenFiles.get(name)?.close()
      this.#overwrittenFiles.delete(name)
      await fs.rm(path, { force: true })
    })
  }

  openLog(name: string, length: number): Promise<LogFile> {
    return this.#change(name, async (path) => {
      const file = await fs.open(path, READ_WRITE | SYNCED_WRITES, OWNER_ONLY)
      try {
        const { size } = await file.stat()
        if (size < length) throw logTooShort(path, size, length)
        if (size > length) await file.truncate(length)
        // After a kill, the contents that the caller has read may be only in the page cache.
        await file.datasync()
      } catch (error) {
        await file.close()
        throw error
      }
      this.#logs.add(file)
      return this.#logFile(name, file, length)
    })
  }

  openTextLog(limitBytes: number): TextLog {
    return new RotatingLog(join(this.path, 'log'), limitBytes)
  }

  openTable(name: string): Promise<Table> {
    return this.#tables.open(name, (closed) =>
      this.#change(name, async (path) => (await import('./lmdb-table.js')).openTable(path, closed)),
    )
  }

  close(): Promise<void> {
    this.#closing ??= Promise.allSettled(this.#pending)
      .then(() => this.#tables.closeAll())
      .then(() => [...this.#logs, ...this.#overwrittenFiles.values()].map((file) => file.close()))
      .then((closings) => Promise.allSettled(closings))
      .then(() => this.#lock.release())
    return this.#closing
  }

  #logFile(name: string, file: fs.FileHandle, initialLength: number): LogFile {
    let length = initialLength
    return {
      append: (bytes) =>
        this.#perform(name, async (path) => {
          if (!this.#logs.has(file)) throw alreadyClosed(path)
          try {
            for (let done = 0; done < bytes.length; ) {
              done += (await file.write(bytes, done, undefined, length + done)).bytesWritten
            }
            if (!SYNCED_WRITES) await file.datasync()
            length += bytes.length
          } catch (error) {
            // A partial write must go, or the next append would leave it as corruption mid-log.
            await file.truncate(length)
            throw error
          }
        }),
      close: () => {
        this.#logs.delete(file)
        return file.close()
      },
    }
  }

  /**
   * Runs an operation that changes the folder's entries, and syncs the folder. The first one
   * removes the leftovers of a kill, so that a node whose start is refused changes nothing.
   */
  #change<T>(name: string, operation: (path: string) => Promise<T>): Promise<T> {
    return this.#perform(name, async (path) => {
      this.#cleaningUp ??= this.#removeLeftovers()
      await this.#cleaningUp
      const result = await operation(path)
      await syncFolder(this.path)
      return result
    })
  }

  async #removeLeftovers(): Promise<void> {
    const temps = (await fs.readdir(this.path)).filter((name) => name.startsWith(TEMP_PREFIX))
    const removals = temps.map((name) => fs.rm(join(this.path, name)))
    await Promise.allSettled([this.#lock.removeStaleSockets(), ...removals])
  }

  async #perform<T>(name: string, operation: (path: string) => Promise<T>): Promise<T> {
    const path = join(this.path, name)
    if (this.#closing !== undefined) throw alreadyClosed(this.path)
    const outcome = operation(path)
    this.#pending.add(outcome)
    try {
      return await outcome
    } catch (error) {
      throw explain(error, path)
    } finally {
      this.#pending.delete(outcome)
    }
  }
}

function explain(error: unknown, path: string): RookeryError {
  if (error instanceof RookeryError) return error
  const code = systemCode(error) ?? ''
  if (['ENOSPC', 'EDQUOT', 'EFBIG'].includes(code)) return diskFull(path, error)
  const problem = ['EACCES', 'EPERM', 'EROFS'].includes(code)
    ? `it is not readable and writable by this user (${code})`
    : printable((error as Error).message)
  return new RookeryError('refused', `cannot use ${quote(path)}: ${problem}`, { cause: error })
}
