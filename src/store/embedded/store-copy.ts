// One node's copy of one cluster's store: Raft, and the state machine to which it applies committed
// entries. Voters and learners both have one, so reads and watches are served locally.

import { forEach, type Steps } from '../../actor/scheduling/slices.js'
import type { Clock } from '../../env/env.js'
import type { Configuration } from '../../raft/configuration.js'
import { RaftLog, type SnapshotMetadata } from '../../raft/log.js'
import type { PersistentState, Raft } from '../../raft/raft.js'
import type { LocalClient } from './client/client.js'
import type { ClusterInfo } from './member-status.js'
import { type SnapshotMessage, StoreMsg } from './messages.js'
import { decodeCommands, type LogEntry, mayWriteData, type StorePayload } from './state/commands.js'
import { type CommandResult, StoreState } from './state/state.js'
import { SnapshotReader, SnapshotWriter } from './wal/snapshot.js'

/** One pass stops applying entries at this many bytes, or after this time, watchers included. */
const APPLY_BYTES = 256 * 1024
const APPLY_MS = 5
/** How much applied log is kept for members that reconnect, and at most for a lagging follower. */
const KEPT_BYTES = 4 * 1024 * 1024
const MAX_KEPT_BYTES = 64 * 1024 * 1024

/** The persistent state of a copy: what the WAL keeps, and what a copy starts from. */
export interface StoreContents extends PersistentState<StorePayload> {
  readonly cluster: ClusterInfo
  /** The state machine as of the log's base. */
  readonly state: StoreState
}

export type OnApplied = (index: number, entry: LogEntry, results: readonly CommandResult[]) => void

export function emptyContents(cluster: ClusterInfo): StoreContents {
  return {
    cluster,
    log: new RaftLog({ index: 0, term: 0, configuration: { voters: [] } }),
    state: new StoreState({ revision: 0n, lastLease: 0n, leases: [] }),
    hardState: { term: 0, vote: null },
    commit: 0,
  }
}

/** Spares `writesData` from decoding an entry twice. */
const writesDataCache = new WeakMap<LogEntry, boolean>()

function writesData(entry: LogEntry): boolean {
  if (entry.type !== 'batch') return false
  const writes = writesDataCache.get(entry) ?? decodeCommands(entry.commands).some(mayWriteData)
  writesDataCache.set(entry, writes)
  return writes
}

/** Fills `writesDataCache` at start-up, so that `mayHaveData` does not block the event loop. */
export function* scanForData({ log, state }: StoreContents): Steps {
  if (state.dataKeys === 0) yield* forEach(log.after(log.base.index), writesData)
}

function isDurable({ voters }: Configuration): boolean {
  return voters.length > 0 && voters.every(({ disk }) => disk)
}

export class StoreCopy {
  cluster: ClusterInfo
  readonly raft: Raft<StorePayload>
  state: StoreState
  applied: SnapshotMetadata
  /** The WAL writer still needs the entries after this index, so compaction keeps them. */
  pinned = Number.POSITIVE_INFINITY
  readonly #client: LocalClient
  /** The remaining steps of the entry after `applied`, while that is partly applied. */
  #applying: Steps<CommandResult[]> | undefined
  #incoming: SnapshotReader | undefined

  constructor(raft: Raft<StorePayload>, { cluster, state }: StoreContents, client: LocalClient) {
    this.cluster = cluster
    this.raft = raft
    this.state = state
    this.applied = raft.log.base
    this.#client = client
    if (!this.empty) client.restored(state)
  }

  /** The node has joined a cluster, and waits for its first snapshot. */
  get empty(): boolean {
    return this.applied.index === 0
  }

  /** Whether the node has the store's state, and the cluster's bootstrap is complete. */
  get serving(): boolean {
    return !this.empty && this.applied.configuration.founders === undefined
  }

  /** Whether the copy is serving, and has applied an entry of the current term. */
  get current(): boolean {
    return this.serving && this.applied.term === this.raft.term
  }

  /** Whether an entry is partly applied. Meanwhile no key may be read and no snapshot taken. */
  get midEntry(): boolean {
    return this.#applying !== undefined
  }

  get durable(): boolean {
    return isDurable(this.applied.configuration)
  }

  /** Whether the store has data on disk. Unapplied entries count too: they may be committed. */
  mayHaveData(): boolean {
    if (!this.durable && !isDurable(this.raft.log.configuration)) return false
    if (this.state.dataKeys > 0) return true
    const { log } = this.raft
    for (let index = this.applied.index + 1; index <= log.lastIndex; index++) {
      if (writesData(log.at(index))) return true
    }
    return false
  }

  snapshot(): SnapshotWriter {
    return new SnapshotWriter(this.applied, this.state)
  }

  /** Returns whether it applied anything. */
  apply(clock: Clock, onApplied: OnApplied): boolean {
    const { log, commit } = this.raft
    const start = this.applied.index
    let { index, term, configuration } = this.applied
    if (index >= commit) return false
    const deadline = clock.workTime() + APPLY_MS
    do {
      const entry = log.at(index + 1)
      this.#applying ??= this.state.apply(entry)
      const step = this.#applying.next()
      if (!step.done) continue
      this.#applying = undefined
      term = entry.term
      if (entry.type === 'voters') configuration = entry.configuration
      onApplied(++index, entry, step.value)
    } while (
      index < commit &&
      log.bytesBetween(start, index) < APPLY_BYTES &&
      clock.workTime() < deadline
    )
    this.applied = { index, term, configuration }
    return true
  }

  compact(): void {
    const { log, replication } = this.raft
    const end = this.applied.index
    if (log.bytesBetween(log.base.index, end) < 2 * KEPT_BYTES) return
    // A WAL that lags by more than `MAX_KEPT_BYTES` gets a snapshot, as a follower does.
    let needed = Math.min(end, log.written)
    for (const { sent } of replication?.followers.values() ?? []) needed = Math.min(needed, sent)
    const last = Math.min(end, this.pinned)
    let index = log.base.index
    const keptBytes = (): number => (index < needed ? KEPT_BYTES : MAX_KEPT_BYTES)
    while (index < last && log.bytesBetween(index, end) > keptBytes()) index++
    log.compact(index)
  }

  /** Takes a snapshot's head or its next chunk. Returns whether more chunks are wanted. */
  receiveSnapshot(message: SnapshotMessage): boolean {
    if (message.term !== this.raft.term) return false
    if (message.type === StoreMsg.InstallSnapshot) this.#incoming = new SnapshotReader(message.head)
    else this.#incoming?.add(message.piece)
    const reader = this.#incoming
    if (!reader?.done) return reader !== undefined
    this.#incoming = undefined
    if (!this.raft.restore(reader.head)) return false
    for (const lease of this.state.leases.keys()) {
      if (!reader.state.leases.has(lease)) this.#client.expiring(lease)
    }
    this.#applying = undefined
    this.state = reader.state
    this.applied = this.raft.log.base
    this.#client.restored(this.state)
    return false
  }
}
