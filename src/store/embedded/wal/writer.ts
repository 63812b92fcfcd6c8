// Keeps a replica on disk. It writes what has changed since its last write in one frame, up to a
// limit, so a slow disk makes larger writes. When the log has outgrown the snapshot, or the
// replica's state is another, it writes a new snapshot beside the log and then switches over.
//
// The entries that come while a snapshot is written stay in memory, and go to the new log as well.
// To keep them few, appends wait whenever the log has grown by over a quarter of what the snapshot
// has. The leader sends a follower only a window beyond what it has synced, so writers wait too.
//
// Damage to the end of the log looks like a torn write. So the log's length is noted before a write
// counts. That note is not synced, so a log that has gone quiet, or is closed, is also sealed with
// a frame that has no entries and that nothing depends on.
//
// A write that fails is tried again until it succeeds, and nothing counts as saved meanwhile.

import type { Runtime } from '../../../actor/runtime.js'
import { pause } from '../../../actor/scheduling/deadline.js'
import { inSlices, type Steps } from '../../../actor/scheduling/slices.js'
import type { Folder, LogFile } from '../../../env/env.js'
import type { Raft } from '../../../raft/raft.js'
import type { Cluster, Identity } from '../member-status.js'
import type { Replica } from '../replica.js'
import type { StoreState } from '../state/state.js'
import { frame, textFrame } from './frame.js'
import {
  frameOf,
  type LogRecord,
  lengthFile,
  logFile,
  MANIFEST,
  type Manifest,
  NUMBERED_FILE,
  type StoredLog,
  snapshotFile,
} from './reader.js'
import type { SnapshotWriter } from './snapshot.js'

const SMALLEST_COMPACTED_BYTES = 8 * 1024 * 1024
/** A frame of the log, or a write of a snapshot's frames, ends with the item that reaches this. */
const WRITE_BYTES = 2 * 1024 * 1024
/** How far the log may grow for each byte that is written of a snapshot. */
const LOG_GROWTH_PER_SNAPSHOT_BYTE = 0.25
const RETRY_MS = 1000
/** Sealing sooner would hold up the next write of a caller that makes one after another. */
const QUIET_MS = 100

export interface Subject {
  readonly identity: Identity
  readonly replica: Replica | undefined
  /** Something has been saved, or the disk has failed. */
  wake(): void
  crash(error: unknown): void
}

/** A snapshot that is being written, or is written and not in the manifest yet. */
interface Draft {
  readonly replica: Replica
  readonly state: StoreState
  readonly cluster: Cluster
  readonly number: number
  readonly index: number
  bytes: number
  /** While the snapshot is being written, appends wait once the log file is longer than this. */
  logLimit: number
  finished: boolean
}

class Closed extends Error {}

export class Journal {
  /** Why the last write of the log failed, until one succeeds. */
  failure: Error | undefined
  readonly #runtime: Runtime
  readonly #folder: Folder
  readonly #subject: Subject
  #manifest: Manifest | undefined
  /** The state that the files lead to. */
  #state: StoreState | undefined
  #file: LogFile | undefined
  #logBytes: number
  #snapshotBytes: number
  #draft: Draft | undefined
  #drafting: Promise<void> | undefined
  #writing: Promise<void> | undefined
  #sealAt = Number.POSITIVE_INFINITY
  #closing = false
  #interrupt: (() => void) | undefined

  constructor(runtime: Runtime, folder: Folder, stored: StoredLog | undefined, subject: Subject) {
    this.#runtime = runtime
    this.#folder = folder
    this.#subject = subject
    this.#manifest = stored?.manifest
    this.#state = stored?.contents?.state
    this.#logBytes = stored?.logBytes ?? 0
    this.#snapshotBytes = stored?.snapshotBytes ?? 0
  }

  /** When `keep` is next needed, if nothing else happens. */
  get deadline(): number {
    const { replica } = this.#subject
    const idle = this.#writing === undefined && replica !== undefined && this.#isKept(replica)
    return idle && !this.#isThrottled() ? this.#sealAt : Number.POSITIVE_INFINITY
  }

  /** Starts the next write, if one is due and none is under way. */
  keep(): void {
    if (this.#writing !== undefined || this.#closing) return
    this.#writing = this.#next()?.then(
      () => {
        this.#writing = undefined
        this.#subject.wake()
      },
      (error) => {
        if (!(error instanceof Closed)) this.#subject.crash(error)
      },
    )
  }

  /** With `flush`, it writes what is due and seals the log. */
  async close(flush: boolean): Promise<void> {
    this.#closing = true
    this.#interrupt?.()
    await Promise.all([this.#writing, this.#drafting])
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
    const { replica } = this.#subject
    for (let sealed = false; !sealed && this.#file !== undefined; ) {
      if (replica === undefined || !this.#isKept(replica)) return
      sealed = isWritten(replica)
      await this.#append(replica)
    }
  }

  #next(): Promise<void> | undefined {
    const { replica, identity } = this.#subject
    const draft = this.#draft
    if (draft?.finished) {
      this.#draft = undefined
      if (this.#isWanted(draft)) return this.#adopt(draft)
      draft.replica.pinned = Number.POSITIVE_INFINITY
    }
    // The manifest comes first, so that a log without one is always damage.
    if (this.#manifest === undefined || replica === undefined || replica.empty) {
      const manifest = { ...identity, cluster: null, number: this.#manifest?.number ?? 0 }
      if (this.#manifest?.cluster !== null) return this.#switchTo(manifest, undefined)
      return undefined
    }
    const kept = this.#isKept(replica)
    const outgrown = this.#logBytes > Math.max(SMALLEST_COMPACTED_BYTES, this.#snapshotBytes)
    if ((!kept || outgrown) && this.#draft === undefined && !this.#closing && !replica.midEntry) {
      this.#drafting = this.#writeDraft(replica)
    }
    const due = !isWritten(replica) || this.#runtime.env.clock.monotonic() >= this.#sealAt
    // An election must not wait for a snapshot.
    const waits = this.#isThrottled() && replica.raft.ballotSaved
    return kept && due && !waits ? this.#append(replica) : undefined
  }

  #isThrottled(): boolean {
    return this.#draft !== undefined && this.#logBytes > this.#draft.logLimit
  }

  /** Whether appending to the files can bring them up to date. */
  #isKept({ state, cluster, raft: { log } }: Replica): boolean {
    const same = state === this.#state && cluster.id === this.#manifest?.cluster?.id
    return same && log.written >= log.base.index
  }

  #isWanted({ replica, state, cluster, index }: Draft): boolean {
    const same = replica.state === state && replica.cluster === cluster
    return same && replica === this.#subject.replica && index >= replica.raft.log.base.index
  }

  async #append(replica: Replica): Promise<void> {
    const seals = isWritten(replica)
    const { raft } = replica
    const { log, ballot } = raft
    const record = recordAfter(raft, log.written)
    log.written += record.entries.length
    const last = { index: log.written, term: log.termAt(log.written) as number }
    await this.#writeRecord((this.#manifest as Manifest).number, record)
    if (seals) this.#sealAt = Number.POSITIVE_INFINITY
    else await this.#noteLength()
    raft.saved(ballot, last)
  }

  async #writeRecord(number: number, record: LogRecord): Promise<void> {
    const name = logFile(number)
    const bytes = frameOf(record, this.#logBytes)
    await this.#insist(name, async () => {
      this.#file ??= await this.#folder.openLog(name, this.#logBytes)
      await this.#file.append(bytes)
    })
    this.#logBytes += bytes.length
  }

  async #noteLength(): Promise<void> {
    const name = lengthFile((this.#manifest as Manifest).number)
    await this.#insist(name, () => this.#folder.overwrite(name, textFrame(`${this.#logBytes}`)))
    this.#sealAt = this.#runtime.env.clock.monotonic() + QUIET_MS
  }

  async #writeDraft(replica: Replica): Promise<void> {
    const { state, cluster } = replica
    const snapshot = replica.snapshot()
    const { index } = snapshot.head
    const number = (this.#manifest as Manifest).number + 1
    const logLimit = this.#logBytes + SMALLEST_COMPACTED_BYTES
    const draft = { replica, state, cluster, number, index, bytes: 0, logLimit, finished: false }
    const name = snapshotFile(number)
    this.#draft = draft
    replica.pinned = index
    try {
      const file = await this.#folder.openLog(name, 0)
      try {
        for (let bytes = frameOf(snapshot.head, 0); !this.#closing; ) {
          await file.append(bytes)
          draft.bytes += bytes.length
          draft.logLimit += bytes.length * LOG_GROWTH_PER_SNAPSHOT_BYTE
          if (snapshot.done || !this.#isWanted(draft)) break
          this.#subject.wake()
          bytes = await inSlices(this.#runtime, nextFrames(snapshot, draft.bytes))
        }
      } finally {
        await file.close()
      }
      draft.finished = !this.#closing
    } catch (error) {
      this.#complain(name, error)
      replica.pinned = Number.POSITIVE_INFINITY
      // On a full disk, half a snapshot takes the room that the log needs.
      await this.#folder.remove(name).catch((cause) => this.#complain(name, cause))
      void pause(this.#runtime, RETRY_MS).then(() => {
        this.#draft = undefined
        this.#subject.wake()
      })
    }
    draft.logLimit = Number.POSITIVE_INFINITY
    this.#subject.wake()
  }

  async #adopt({ replica, state, cluster, number, index, bytes: size }: Draft): Promise<void> {
    const manifest = { ...this.#subject.identity, cluster, number }
    const { raft } = replica
    const { log, ballot } = raft
    const { last } = log
    // All are taken now, since the log in memory may be cut or compacted between two writes.
    const records: LogRecord[] = []
    log.written = index
    do {
      const record = recordAfter(raft, log.written)
      records.push(record)
      log.written += record.entries.length
    } while (log.written < last.index)
    replica.pinned = Number.POSITIVE_INFINITY
    await this.#insist(logFile(number), () => this.#closeFile())
    this.#logBytes = 0
    this.#snapshotBytes = size
    while (records.length > 0) await this.#writeRecord(number, records.shift() as LogRecord)
    await this.#switchTo(manifest, state)
    await this.#noteLength()
    raft.saved(ballot, last)
  }

  async #switchTo(manifest: Manifest, state: StoreState | undefined): Promise<void> {
    const folder = this.#folder
    await this.#insist(MANIFEST, async () => {
      if (state === undefined) await this.#closeFile()
      await folder.replace(MANIFEST, frameOf(manifest, 0))
      const { number } = manifest
      const needed = state === undefined ? [] : [snapshotFile(number), logFile(number)]
      if (this.#draft !== undefined) needed.push(snapshotFile(this.#draft.number))
      for (const name of await folder.list()) {
        if (NUMBERED_FILE.test(name) && !needed.includes(name)) await folder.remove(name)
      }
    })
    this.#manifest = manifest
    this.#state = state
  }

  async #insist(name: string, write: () => Promise<void>): Promise<void> {
    for (;;) {
      try {
        await write()
        if (this.failure !== undefined) this.#runtime.log.warn({}, 'the disk takes writes again')
        this.failure = undefined
        return
      } catch (error) {
        if (this.failure === undefined) this.#complain(name, error)
        this.failure = error as Error
        // The log in memory must not wait for a disk that may stay full.
        if (this.#draft !== undefined) this.#draft.replica.pinned = Number.POSITIVE_INFINITY
        this.#subject.wake()
      }
      // Opening it again cuts off what the failed write left behind.
      await this.#closeFile().catch((cause) => this.#complain(name, cause))
      if (this.#closing) throw new Closed()
      await new Promise<void>((resume) => {
        this.#interrupt = resume
        void pause(this.#runtime, RETRY_MS).then(resume)
      })
    }
  }

  async #closeFile(): Promise<void> {
    const file = this.#file
    this.#file = undefined
    await file?.close()
  }

  #complain(file: string, error: unknown): void {
    const message = 'cannot write to the dataDir; this node confirms nothing until it can'
    this.#runtime.log.error({ dataDir: this.#folder.path, file, err: error }, message)
  }
}

function isWritten({ raft: { log, ballotSaved } }: Replica): boolean {
  return log.written === log.lastIndex && ballotSaved
}

/** The record of one frame, with the entries that follow index `after`. */
function recordAfter({ log, ballot: { term, vote }, commit }: Raft, after: number): LogRecord {
  const entries = log.after(after, WRITE_BYTES)
  return { term, vote, commit: Math.min(commit, after + entries.length), after, entries }
}

/** The bytes of a snapshot's next write, which begins at `offset` in its file. */
function* nextFrames(snapshot: SnapshotWriter, offset: number): Steps<Uint8Array> {
  const frames: Uint8Array[] = []
  for (let bytes = 0; bytes < WRITE_BYTES && !snapshot.done; yield) {
    const next = frame(snapshot.nextPiece(), offset + bytes)
    frames.push(next)
    bytes += next.length
  }
  return Buffer.concat(frames)
}
