// The store's files in a `dataDir`, and how they are read back. Reading changes nothing.
//
//   raft.manifest    one frame: the member's id, its cluster, and the number N
//   raft-N.snapshot  a frame with the head, then a frame for each chunk
//   raft-N.log       the WAL. A frame for each write: hard state, commit index and new entries
//   raft-N.length    one frame: the WAL's synced length, which tells lost data from a torn write
//
// The manifest is replaced atomically, once the files that it names are synced. Files with another
// number are leftovers. docs/internals/consensus.md has the format in full.

import { join } from 'node:path'
import { atOnce, type Steps } from '../../../actor/scheduling/slices.js'
import type { Shape } from '../../../codec/schema.js'
import { packTokens, unpackTokens } from '../../../codec/tokens.js'
import type { Folder } from '../../../env/env.js'
import { printable, RookeryError } from '../../../env/errors.js'
import { RaftLog } from '../../../raft/log.js'
import type { HardState, PersistentState } from '../../../raft/raft.js'
import type { ClusterInfo, MemberIdentity } from '../member-status.js'
import { isManifest, isSnapshotHead, isWalRecord } from '../schemas.js'
import type { LogEntry, StorePayload } from '../state/commands.js'
import type { StoreContents } from '../store-copy.js'
import { frame, readTextFrame, scanFrames } from './frame.js'
import { type SnapshotHead, SnapshotReader } from './snapshot.js'

export const MANIFEST = 'raft.manifest'
export const NUMBERED_FILE = /^raft-\d+\.(snapshot|log|length)$/

export interface Manifest extends MemberIdentity {
  /** Null while the node is in no cluster. There are no numbered files then. */
  readonly cluster: ClusterInfo | null
  readonly number: number
}

export interface WalRecord extends HardState {
  readonly commit: number
  /** `entries` replace all entries after this index. */
  readonly after: number
  readonly entries: readonly LogEntry[]
}

export interface StoredWal {
  readonly manifest: Manifest
  readonly contents: StoreContents | undefined
  readonly snapshotBytes: number
  /** The WAL's length, not counting a torn write at its end. */
  readonly logBytes: number
  readonly tornBytes: number
}

export type ReadableFolder = Pick<Folder, 'path' | 'list' | 'read'>

export function isStoreFile(name: string): boolean {
  return name === MANIFEST || NUMBERED_FILE.test(name)
}

export function fileName(number: number, kind: 'snapshot' | 'log' | 'length'): string {
  return `raft-${number}.${kind}`
}

export function frameOf(record: Manifest | SnapshotHead | WalRecord, offset: number): Uint8Array {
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

/** Undefined if the folder has never held a WAL. `run` runs the steps that decode each file. */
export async function readWal(
  folder: ReadableFolder,
  run: <T>(steps: Steps<T>) => T | Promise<T> = atOnce,
): Promise<StoredWal | undefined> {
  if (!(await folder.list()).some(isStoreFile)) return undefined
  const readFile = async <T>(file: string, parse: Parser<T>) => {
    const bytes = await folder.read(file)
    try {
      return await run(parseFile(bytes, file.endsWith('.log'), parse))
    } catch (error) {
      throw damagedFile(folder, file, printable((error as Error).message))
    }
  }
  const { value: manifest } = await readFile(MANIFEST, readManifest)
  const { cluster, number } = manifest
  if (cluster === null) {
    return { manifest, contents: undefined, snapshotBytes: 0, logBytes: 0, tornBytes: 0 }
  }
  const snapshot = await readFile(fileName(number, 'snapshot'), readSnapshot)
  const { head, state } = snapshot.value
  // Read before the WAL: a running node appends first, and records the new length afterwards. The
  // length file is not synced, so a power cut may leave an older length, or garbage.
  const synced = Number(readTextFrame(await folder.read(fileName(number, 'length'))) ?? 0)
  const log = await readFile(fileName(number, 'log'), (frames) => readLog(head, frames))
  if (log.length < synced) {
    const cause =
      `it is cut short or fails its checksum at byte ${log.length}, but ${synced} bytes were ` +
      `synced (to start without the rest, delete ${fileName(number, 'length')})`
    throw damagedFile(folder, fileName(number, 'log'), cause)
  }
  const sizes = { snapshotBytes: snapshot.length, logBytes: log.length, tornBytes: log.tornBytes }
  return { manifest, contents: { cluster, state, ...log.value }, ...sizes }
}

/** A parser throws an error whose message describes the damage. */
type Parser<T> = (payloads: Uint8Array[]) => Steps<T>

function* parseFile<T>(bytes: Uint8Array | undefined, mayBeTorn: boolean, parse: Parser<T>) {
  if (bytes === undefined) throw new Error('it is missing')
  const { payloads, length, rest } = yield* scanFrames(bytes)
  // A first frame was synced before the manifest named its file, so no power cut has torn it.
  if (payloads.length === 0 || rest === 'damaged' || (rest === 'torn' && !mayBeTorn)) {
    throw new Error(`the record at byte ${length} is cut short or fails its checksum`)
  }
  return { value: yield* parse(payloads), length, tornBytes: bytes.length - length }
}

function recordOf<T>(payload: Uint8Array | undefined, shape: Shape): T {
  const [record] = unpackTokens(payload as Uint8Array)
  if (!shape(record)) throw new Error('a record has a valid checksum, but is malformed')
  return record as T
}

function* readManifest([first]: Uint8Array[]): Steps<Manifest> {
  yield
  return recordOf(first, isManifest)
}

function* readSnapshot([head, ...chunks]: Uint8Array[]): Steps<SnapshotReader> {
  const reader = new SnapshotReader(recordOf(head, isSnapshotHead))
  for (const chunk of chunks) yield reader.add(chunk)
  if (!reader.done) throw new Error(`it does not have its ${reader.head.keys} keys`)
  return reader
}

function* readLog(head: SnapshotHead, frames: Uint8Array[]): Steps<PersistentState<StorePayload>> {
  const log = new RaftLog<StorePayload>(head)
  let hardState: HardState = { term: head.term, vote: null }
  let commit = head.index
  for (const payload of frames) {
    const { term, vote, after, entries, ...record } = recordOf<WalRecord>(payload, isWalRecord)
    if (term < hardState.term) throw new Error(`term ${term} follows term ${hardState.term}`)
    if (after > log.lastIndex) throw new Error(`index ${after + 1} follows ${log.lastIndex}`)
    if (after < commit) throw new Error(`the committed entry ${after + 1} is written again`)
    log.truncate(after)
    for (const entry of entries) {
      if (entry.term < log.last.term || entry.term > term) {
        throw new Error(`entry ${log.lastIndex + 1} has term ${entry.term}, which is out of order`)
      }
      log.append(entry)
    }
    if (record.commit > log.lastIndex) throw new Error(`entry ${record.commit} is missing`)
    hardState = { term, vote }
    commit = Math.max(commit, record.commit)
    yield
  }
  // `synced` stays 0 until the next write: a killed process may have left data in the page cache.
  log.written = log.lastIndex
  return { log, hardState, commit }
}
