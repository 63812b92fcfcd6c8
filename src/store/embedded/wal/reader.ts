// The store's files in a `dataDir`, and how they are read back. Reading changes nothing.
//
//   raft.manifest    one frame: who this member is, its cluster, and the number N
//   raft-N.snapshot  a frame with the head, then a frame for each piece
//   raft-N.log       a frame for each write: the ballot, the commit index and the new entries
//   raft-N.length    one frame: how much of the log was synced, which tells a lost end from a torn one
//
// The manifest is replaced in one step, once the files that it names are synced. Files with another
// number are left over, and mean nothing. docs/consensus.md has the format in full.

import { join } from 'node:path'
import { atOnce, type Steps } from '../../../actor/scheduling/slices.js'
import * as shapes from '../../../codec/schema.js'
import { packTokens, unpackTokens } from '../../../codec/tokens.js'
import type { Folder } from '../../../env/env.js'
import { printable, RookeryError } from '../../../env/errors.js'
import { Log, type LogEntry } from '../../../raft/log.js'
import type { Ballot } from '../../../raft/raft.js'
import type { Cluster, Identity } from '../member-status.js'
import type { Contents } from '../replica.js'
import * as schemas from '../schemas.js'
import { frame, readTextFrame, scanFrames } from './frame.js'
import { type SnapshotHead, SnapshotReader } from './snapshot.js'

export const MANIFEST = 'raft.manifest'
export const NUMBERED_FILE = /^raft-\d+\.(snapshot|log|length)$/

export interface Manifest extends Identity {
  /** Without one, there are no other files. */
  readonly cluster: Cluster | null
  readonly number: number
}

export interface LogRecord extends Ballot {
  readonly commit: number
  /** The entries take the place of all that follow this index. */
  readonly after: number
  readonly entries: readonly LogEntry[]
}

const { isCount: count, objectOf: having, valueOr: or, isString: text } = shapes
const manifestShape = having({
  member: text,
  former: shapes.arrayOf(text),
  cluster: or(null, schemas.cluster),
  number: count,
})
const recordShape = having({
  term: count,
  vote: or(null, text),
  commit: count,
  after: count,
  entries: schemas.entries,
})

export interface StoredLog {
  readonly manifest: Manifest
  readonly contents: Contents | undefined
  readonly snapshotBytes: number
  /** Without a torn end. */
  readonly logBytes: number
  readonly tornBytes: number
}

export type ReadableFolder = Pick<Folder, 'path' | 'list' | 'read'>

export function isStoreFile(name: string): boolean {
  return name === MANIFEST || NUMBERED_FILE.test(name)
}

export function snapshotFile(number: number): string {
  return `raft-${number}.snapshot`
}

export function logFile(number: number): string {
  return `raft-${number}.log`
}

export function lengthFile(number: number): string {
  return `raft-${number}.length`
}

export function frameOf(record: Manifest | SnapshotHead | LogRecord, offset: number): Uint8Array {
  return frame(packTokens([record]), offset)
}

export function damagedFile(folder: ReadableFolder, file: string, cause: string): RookeryError {
  return new RookeryError(
    'refused',
    `${printable(join(folder.path, file))} is damaged: ${cause}. Nothing was changed. If the ` +
      'other nodes have a majority, move the folder away and start this node with an empty one; ' +
      'else restore it from a backup',
  )
}

/** Nothing, if the folder has never held a log. `run` runs the steps that check and decode a file. */
export async function readStoredLog(
  folder: ReadableFolder,
  run: <T>(steps: Steps<T>) => T | Promise<T> = atOnce,
): Promise<StoredLog | undefined> {
  if (!(await folder.list()).some(isStoreFile)) return undefined
  const readFile = async <T>(file: string, mayBeTorn: boolean, parse: Parser<T>) =>
    run(parseFile(folder, file, await folder.read(file), mayBeTorn, parse))
  const { value: manifest } = await readFile(MANIFEST, false, readManifest)
  const { cluster, number } = manifest
  if (cluster === null) {
    return { manifest, contents: undefined, snapshotBytes: 0, logBytes: 0, tornBytes: 0 }
  }
  const snapshot = await readFile(snapshotFile(number), false, readSnapshot)
  const { head, state } = snapshot.value
  // Before the log, which a running node writes first. A power cut may leave less, or garbage.
  const synced = Number(readTextFrame(await folder.read(lengthFile(number))) ?? 0)
  const log = await readFile(logFile(number), true, (frames) => readLog(head, frames))
  if (log.length < synced) {
    const cause =
      `it is cut short or fails its checksum at byte ${log.length}, but ${synced} bytes were ` +
      `synced (to start without the rest, delete ${lengthFile(number)})`
    throw damagedFile(folder, logFile(number), cause)
  }
  return {
    manifest,
    contents: { cluster, state, ...log.value },
    snapshotBytes: snapshot.length,
    logBytes: log.length,
    tornBytes: log.tornBytes,
  }
}

/** What it throws is the cause of the damage. */
type Parser<T> = (payloads: Uint8Array[]) => Steps<T>

function* parseFile<T>(
  folder: ReadableFolder,
  file: string,
  bytes: Uint8Array | undefined,
  mayBeTorn: boolean,
  parse: Parser<T>,
): Steps<{ value: T; length: number; tornBytes: number }> {
  if (bytes === undefined) throw damagedFile(folder, file, 'it is missing')
  const { payloads, length, rest } = yield* scanFrames(bytes)
  // A first frame was synced before the manifest named its file, so no power cut has torn it.
  if (payloads.length === 0 || rest === 'damaged' || (rest === 'torn' && !mayBeTorn)) {
    throw damagedFile(
      folder,
      file,
      `the record at byte ${length} is cut short or fails its checksum`,
    )
  }
  try {
    return { value: yield* parse(payloads), length, tornBytes: bytes.length - length }
  } catch (error) {
    throw damagedFile(folder, file, printable((error as Error).message))
  }
}

function recordOf<T>(payload: Uint8Array | undefined, shape: shapes.Shape): T {
  const [record] = unpackTokens(payload as Uint8Array)
  if (!shape(record)) throw new Error('a record has a sound checksum, but is malformed')
  return record as T
}

function* readManifest([first]: Uint8Array[]): Steps<Manifest> {
  yield
  return recordOf(first, manifestShape)
}

function* readSnapshot([head, ...pieces]: Uint8Array[]): Steps<SnapshotReader> {
  const reader = new SnapshotReader(recordOf(head, schemas.snapshotHead))
  for (const piece of pieces) yield reader.add(piece)
  if (!reader.done) throw new Error(`it does not have its ${reader.head.keys} keys`)
  return reader
}

function* readLog(
  head: SnapshotHead,
  payloads: Uint8Array[],
): Steps<Pick<Contents, 'log' | 'ballot' | 'commit'>> {
  const log = new Log(head)
  let ballot: Ballot = { term: head.term, vote: null }
  let commit = head.index
  for (const payload of payloads) {
    const { term, vote, after, entries, ...record } = recordOf<LogRecord>(payload, recordShape)
    if (term < ballot.term) throw new Error(`term ${term} follows term ${ballot.term}`)
    if (after > log.lastIndex) throw new Error(`index ${after + 1} follows ${log.lastIndex}`)
    if (after < commit) throw new Error(`the committed entry ${after + 1} is written again`)
    log.cut(after)
    for (const entry of entries) {
      if (entry.term < log.last.term || entry.term > term) {
        throw new Error(`entry ${log.lastIndex + 1} has term ${entry.term}, which is out of order`)
      }
      log.append(entry)
    }
    if (record.commit > log.lastIndex) throw new Error(`entry ${record.commit} is missing`)
    ballot = { term, vote }
    commit = Math.max(commit, record.commit)
    yield
  }
  // It counts as synced only after the next write: what a kill left may be in the page cache alone.
  log.written = log.lastIndex
  return { log, ballot, commit }
}
