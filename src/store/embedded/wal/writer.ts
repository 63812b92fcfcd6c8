// Keeps a node's copy of the store on disk. Each write is one frame with all that has changed since
// the last, up to a limit (group commit). When the WAL has outgrown the snapshot, or the copy's
// state has been replaced, it writes a new snapshot beside the WAL and then switches the manifest.
//
// Entries that arrive during a snapshot stay in memory, and go to the new WAL too. To bound them,
// appends wait whenever the WAL has grown by over a quarter of what is written of the snapshot. The
// leader sends a follower only a window beyond what it has synced, so callers slow down too.
//
// Damage to the WAL's end looks like a torn write, so the WAL's length is recorded before a write
// counts. The length file is not synced. Therefore an idle or closing WAL is also sealed: it gets a
// last frame without entries, whose loss does no harm.
//
// A failed write is retried until it succeeds, and nothing counts as saved meanwhile.

import type { Runtime } from '../../../actor/runtime.js'
import { Condition } from '../../../actor/scheduling/condition.js'
import { deadlineIn, pause } from '../../../actor/scheduling/deadline.js'
import { inSlices, type Steps } from '../../../actor/scheduling/slices.js'
import type { Folder, LogFile } from '../../../env/env.js'
import type { Driver } from '../driver.js'
import type { ClusterInfo } from '../member-status.js'
import type { StoreState } from '../state/state.js'
import type { StoreCopy } from '../store-copy.js'
import { frame, textFrame } from './frame.js'
import {
  fileName,
  frameOf,
  MANIFEST,
  type Manifest,
  NUMBERED_FILE,
  type StoredWal,
  type WalRecord,
} from './reader.js'
import type { SnapshotWriter } from './snapshot.js'

const MIN_COMPACTED_BYTES = 8 * 1024 * 1024
/** A WAL frame ends with the entry, and a snapshot write with the chunk, that reaches this size. */
const WRITE_BYTES = 2 * 1024 * 1024
/** How far the log may grow for each byte that is written of a snapshot. */
const LOG_GROWTH_PER_SNAPSHOT_BYTE = 0.25
const RETRY_MS = 1000
/** How long the WAL is idle before it is sealed. Sooner would delay a caller's next write. */
const IDLE_MS = 100

/** The writer calls `wake` when a write has completed or failed. */
type WalSource = Pick<Driver, 'identity' | 'copy' | 'wake' | 'crash'>

/** A snapshot that is being written, or is written and not in the manifest yet. */
interface PendingSnapshot {
  readonly copy: StoreCopy
  readonly state: StoreState
  readonly cluster: ClusterInfo
  readonly number: number
  readonly index: number
  bytes: number
  /** While the snapshot is being written, appends wait once the log file is longer than this. */
  logLimit: number
  finished: boolean
}

class Closed extends Error {}

export class WalWriter {
  /** The error of the last write, until a write succeeds. */
  failure: Error | undefined
  readonly #runtime: Runtime
  readonly #folder: Folder
  readonly #source: WalSource
  #manifest: Manifest | undefined
  /** The state machine that the files belong to. Installing a leader's snapshot makes another. */
  #state: StoreState | undefined
  #file: LogFile | undefined
  #logBytes: number
  #snapshotBytes: number
  #pending: PendingSnapshot | undefined
  #snapshotting: Promise<void> | undefined
  #writing: Promise<void> | undefined
  #sealAt = Number.POSITIVE_INFINITY
  #closing = false
  readonly #closingBegan = new Condition()

  constructor(runtime: Runtime, folder: Folder, stored: StoredWal | undefined, source: WalSource) {
    this.#runtime = runtime
    this.#folder = folder
    this.#source = source
    this.#manifest = stored?.manifest
    this.#state = stored?.contents?.state
    this.#logBytes = stored?.logBytes ?? 0
    this.#snapshotBytes = stored?.snapshotBytes ?? 0
  }

  /** When `writeIfDue` is next needed, if nothing else happens. */
  get deadline(): number {
    const { copy } = this.#source
    const idle = this.#writing === undefined && copy !== undefined && this.#canAppend(copy)
    return idle && !this.#isThrottled() ? this.#sealAt : Number.POSITIVE_INFINITY
  }

  /** Starts the next write, if one is due and none is under way. */
  writeIfDue(): void {
    if (this.#writing !== undefined || this.#closing) return
    this.#writing = this.#next()?.then(
      () => {
        this.#writing = undefined
        this.#source.wake()
      },
      (error) => {
        if (!(error instanceof Closed)) this.#source.crash(error)
      },
    )
  }

  /** With `flush`, it writes what is due and seals the log. */
  async close(flush: boolean): Promise<void> {
    this.#closing = true
    this.#closingBegan.notify()
    await Promise.all([this.#writing, this.#snapshotting])
    try {
      if (flush && this.failure === undefined) await this.#flush()
    } catch (error) {
      if (!(error instanceof Closed)) throw error
    } finally {
      await this.#file?.close()
    }
  }

  async #flush(): Promise<void> {
    await this.#next()
    const { copy } = this.#source
    for (let sealed = false; !sealed && this.#file !== undefined; ) {
      if (copy === undefined || !this.#canAppend(copy)) return
      sealed = isWritten(copy)
      await this.#append(copy)
    }
  }

  #next(): Promise<void> | undefined {
    const { copy, identity } = this.#source
    const pending = this.#pending
    if (pending?.finished) {
      this.#pending = undefined
      if (this.#isWanted(pending)) return this.#switchToSnapshot(pending)
      pending.copy.pinned = Number.POSITIVE_INFINITY
    }
    // The manifest is written first, so that a WAL without a manifest always means damage.
    if (this.#manifest === undefined || copy === undefined || copy.empty) {
      if (this.#manifest?.cluster === null) return undefined
      return this.#switchTo({ ...identity, cluster: null, number: this.#manifest?.number ?? 0 })
    }
    const appendable = this.#canAppend(copy)
    const outgrown = this.#logBytes > Math.max(MIN_COMPACTED_BYTES, this.#snapshotBytes)
    const maySnapshot = this.#pending === undefined && !this.#closing && !copy.midEntry
    if (maySnapshot && (!appendable || outgrown)) this.#snapshotting = this.#writeSnapshot(copy)
    const due = !isWritten(copy) || this.#runtime.env.clock.monotonic() >= this.#sealAt
    // An election must not wait for a snapshot.
    const waits = this.#isThrottled() && copy.raft.hardStateSaved
    return appendable && due && !waits ? this.#append(copy) : undefined
  }

  #isThrottled(): boolean {
    return this.#pending !== undefined && this.#logBytes > this.#pending.logLimit
  }

  /** Whether appending to the WAL can bring the files up to date. If not, it takes a snapshot. */
  #canAppend({ state, cluster, raft: { log } }: StoreCopy): boolean {
    const same = state === this.#state && cluster.id === this.#manifest?.cluster?.id
    return same && log.written >= log.base.index
  }

  #isWanted({ copy, state, cluster, index }: PendingSnapshot): boolean {
    const same = copy.state === state && copy.cluster === cluster
    return same && copy === this.#source.copy && index >= copy.raft.log.base.index
  }

  async #append(copy: StoreCopy): Promise<void> {
    const seals = isWritten(copy)
    const { raft } = copy
    const { log, hardState } = raft
    const record = takeRecord(raft)
    const last = { index: log.written, term: log.termAt(log.written) as number }
    await this.#writeRecord((this.#manifest as Manifest).number, record)
    if (seals) this.#sealAt = Number.POSITIVE_INFINITY
    else await this.#recordLength()
    raft.saved(hardState, last)
  }

  async #writeRecord(number: number, record: WalRecord): Promise<void> {
    const name = fileName(number, 'log')
    const bytes = frameOf(record, this.#logBytes)
    await this.#retryWrite(name, async () => {
      this.#file ??= await this.#folder.openLog(name, this.#logBytes)
      await this.#file.append(bytes)
    })
    this.#logBytes += bytes.length
  }

  async #recordLength(): Promise<void> {
    const name = fileName((this.#manifest as Manifest).number, 'length')
    await this.#retryWrite(name, () => this.#folder.overwrite(name, textFrame(`${this.#logBytes}`)))
    this.#sealAt = this.#runtime.env.clock.monotonic() + IDLE_MS
  }

  async #writeSnapshot(copy: StoreCopy): Promise<void> {
    const { state, cluster } = copy
    const snapshot = copy.snapshot()
    const { index } = snapshot.head
    const number = (this.#manifest as Manifest).number + 1
    const logLimit = this.#logBytes + MIN_COMPACTED_BYTES
    const pending = { copy, state, cluster, number, index, bytes: 0, logLimit, finished: false }
    const name = fileName(number, 'snapshot')
    this.#pending = pending
    copy.pinned = index
    try {
      const file = await this.#folder.openLog(name, 0)
      try {
        for (let bytes = frameOf(snapshot.head, 0); !this.#closing; ) {
          await file.append(bytes)
          pending.bytes += bytes.length
          pending.logLimit += bytes.length * LOG_GROWTH_PER_SNAPSHOT_BYTE
          if (snapshot.done || !this.#isWanted(pending)) break
          this.#source.wake()
          bytes = await inSlices(this.#runtime, nextFrames(snapshot, pending.bytes))
        }
      } finally {
        await file.close()
      }
      pending.finished = !this.#closing
    } catch (error) {
      this.#logFailure(name, error)
      copy.pinned = Number.POSITIVE_INFINITY
      // On a full disk, half a snapshot takes the room that the log needs.
      await this.#folder.remove(name).catch((cause) => this.#logFailure(name, cause))
      void pause(this.#runtime, RETRY_MS).then(() => {
        this.#pending = undefined
        this.#source.wake()
      })
    }
    pending.logLimit = Number.POSITIVE_INFINITY
    this.#source.wake()
  }

  async #switchToSnapshot(snapshot: PendingSnapshot): Promise<void> {
    const { copy, cluster, number } = snapshot
    const manifest = { ...this.#source.identity, cluster, number }
    const { raft } = copy
    const { log, hardState } = raft
    const { last } = log
    // All records are built now: the log in memory may be truncated or compacted between writes.
    log.written = snapshot.index
    const records = [takeRecord(raft)]
    while (log.written < last.index) records.push(takeRecord(raft))
    copy.pinned = Number.POSITIVE_INFINITY
    await this.#retryWrite(fileName(number, 'log'), () => this.#closeFile())
    this.#logBytes = 0
    this.#snapshotBytes = snapshot.bytes
    while (records.length > 0) await this.#writeRecord(number, records.shift() as WalRecord)
    await this.#switchTo(manifest, snapshot.state)
    await this.#recordLength()
    raft.saved(hardState, last)
  }

  async #switchTo(manifest: Manifest, state?: StoreState): Promise<void> {
    const folder = this.#folder
    await this.#retryWrite(MANIFEST, async () => {
      if (state === undefined) await this.#closeFile()
      await folder.replace(MANIFEST, frameOf(manifest, 0))
      const { number } = manifest
      const needed = state ? [fileName(number, 'snapshot'), fileName(number, 'log')] : []
      if (this.#pending !== undefined) needed.push(fileName(this.#pending.number, 'snapshot'))
      for (const name of await folder.list()) {
        if (NUMBERED_FILE.test(name) && !needed.includes(name)) await folder.remove(name)
      }
    })
    this.#manifest = manifest
    this.#state = state
  }

  async #retryWrite(name: string, write: () => Promise<void>): Promise<void> {
    for (;;) {
      try {
        await write()
        if (this.failure !== undefined) this.#runtime.log.warn({}, 'the disk takes writes again')
        this.failure = undefined
        return
      } catch (error) {
        if (this.failure === undefined) this.#logFailure(name, error)
        this.failure = error as Error
        // Compaction of the log in memory must not wait for a disk that may stay full.
        if (this.#pending !== undefined) this.#pending.copy.pinned = Number.POSITIVE_INFINITY
        this.#source.wake()
      }
      // Reopening the file truncates what the failed write left behind.
      await this.#closeFile().catch((cause) => this.#logFailure(name, cause))
      if (this.#closing) throw new Closed()
      const retryAt = deadlineIn(this.#runtime, RETRY_MS)
      await this.#closingBegan.until(this.#runtime, undefined, () => this.#closing, retryAt)
    }
  }

  async #closeFile(): Promise<void> {
    const file = this.#file
    this.#file = undefined
    await file?.close()
  }

  #logFailure(file: string, error: unknown): void {
    const message = 'cannot write to the dataDir; this node confirms nothing until it can'
    this.#runtime.log.error({ dataDir: this.#folder.path, file, err: error }, message)
  }
}

function isWritten({ raft: { log, hardStateSaved } }: StoreCopy): boolean {
  return log.written === log.lastIndex && hardStateSaved
}

/** The record of the next frame. Its entries count as written from now on. */
function takeRecord({ log, hardState, commit }: StoreCopy['raft']): WalRecord {
  const after = log.written
  const entries = log.after(after, WRITE_BYTES)
  log.written += entries.length
  return { ...hardState, commit: Math.min(commit, log.written), after, entries }
}

/** The bytes of a snapshot's next write, which begins at `offset` in its file. */
function* nextFrames(snapshot: SnapshotWriter, offset: number): Steps<Uint8Array> {
  const frames: Uint8Array[] = []
  for (let bytes = 0; bytes < WRITE_BYTES && !snapshot.done; yield) {
    const next = frame(snapshot.nextChunk(), offset + bytes)
    frames.push(next)
    bytes += next.length
  }
  return Buffer.concat(frames)
}
