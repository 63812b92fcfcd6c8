// One node's copy of one cluster's store: the Raft core, and the state that its committed entries
// lead to. Every node has one, whether it votes or not, so reads and watches never leave the node.

import type { Steps } from '../../actor/scheduling/slices.js'
import type { Clock } from '../../env/env.js'
import { type Configuration, isDurable } from '../../raft/configuration.js'
import { type Base, Log, type LogEntry } from '../../raft/log.js'
import { type Ballot, Raft, type RaftOptions } from '../../raft/raft.js'
import type { Change, LeaseId } from '../store.js'
import type { Cluster } from './member-status.js'
import type { SnapshotMessage } from './messages.js'
import { decodeCommands, mayWriteLastingData, REVOKE } from './state/commands.js'
import { type Result, StoreState } from './state/state.js'
import { SnapshotReader, SnapshotWriter } from './wal/snapshot.js'

/** A turn applies entries until it has done this many bytes, or it and the watchers took this long. */
const APPLY_BYTES = 256 * 1024
const APPLY_MS = 5
/** How much applied log is kept for members that come back, and for connected ones that lag. */
const KEPT_BYTES = 4 * 1024 * 1024
const MOST_KEPT_BYTES = 64 * 1024 * 1024

/** All that a replica starts from, and all that a disk keeps of it. */
export interface Contents {
  readonly cluster: Cluster
  readonly log: Log
  /** At the log's base. */
  readonly state: StoreState
  readonly ballot: Ballot
  readonly commit: number
}

export interface ReplicaListener {
  changed(revision: bigint, changes: readonly Change[]): void
  applied(index: number, entry: LogEntry, results: readonly Result[]): void
  /** Comes before this node has stored or acknowledged the end of the lease. */
  expiring(lease: LeaseId): void
  /** The state has been replaced by a snapshot's. */
  restored(): void
}

export function emptyContents(cluster: Cluster): Contents {
  return {
    cluster,
    log: new Log({ index: 0, term: 0, configuration: { voters: [] } }),
    state: new StoreState({ revision: 0n, lastLease: 0n, leases: [] }),
    ballot: { term: 0, vote: null },
    commit: 0,
  }
}

/** Only the end of a lease takes more than one step. The state must not be read between steps. */
export function* applyEntry(state: StoreState, entry: LogEntry): Steps<Result[]> {
  const results: Result[] = []
  if (entry.type === 'batch') {
    for (const command of decodeCommands(entry.commands)) {
      if (command[0] === REVOKE) yield* state.revoke(command[1])
      results.push(command[0] === REVOKE ? undefined : state.execute(command))
    }
  }
  if (entry.type === 'expire') yield* state.revoke(entry.lease)
  if (entry.type === 'rebuild') state.rebuild(entry.revision)
  return results
}

/** What `writesLastingData` has found. An entry never changes. */
const examined = new WeakMap<LogEntry, boolean>()

function writesLastingData(entry: LogEntry): boolean {
  if (entry.type !== 'batch') return false
  const may = examined.get(entry) ?? decodeCommands(entry.commands).some(mayWriteLastingData)
  examined.set(entry, may)
  return may
}

/** Decodes a stored log ahead of `mayHaveLastingData`, which would do all of it in one turn. */
export function* examineLog({ log, state }: Contents): Steps {
  for (let index = log.base.index + 1; index <= log.lastIndex; index++) {
    if (state.lastingKeys > 0 || writesLastingData(log.at(index))) return
    yield
  }
}

export class Replica {
  cluster: Cluster
  readonly raft: Raft
  state: StoreState
  applied: Base
  /** The log after this index is still needed by the disk. */
  pinned = Number.POSITIVE_INFINITY
  readonly #listener: ReplicaListener
  /** The steps that are left of the entry after `applied`. */
  #applying: Steps<Result[]> | undefined
  #incoming: SnapshotReader | undefined

  constructor(contents: Contents, options: RaftOptions, listener: ReplicaListener, now: number) {
    const { cluster, log, state, ballot, commit } = contents
    this.cluster = cluster
    this.raft = new Raft(options, log, ballot, commit, now)
    this.state = state
    const configuration = log.configurationsFrom(log.base.index)[0] as Configuration
    this.applied = { ...log.base, configuration }
    this.#listener = listener
    state.changed = listener.changed
  }

  /** It has joined, and waits for its first snapshot. */
  get empty(): boolean {
    return this.applied.index === 0
  }

  /** Whether it has applied all that earlier leaders left, in a cluster that has been founded. */
  get current(): boolean {
    const { term, configuration } = this.applied
    return term === this.raft.term && !this.empty && configuration.founders === undefined
  }

  /** Whether `state` has a part of an entry. Its keys must not be read, nor a snapshot taken. */
  get midEntry(): boolean {
    return this.#applying !== undefined
  }

  get durable(): boolean {
    return isDurable(this.applied.configuration)
  }

  /** Also counts what is in the log and not applied yet: it may have been committed. */
  mayHaveLastingData(): boolean {
    if (!this.durable && !isDurable(this.raft.log.configuration)) return false
    if (this.state.lastingKeys > 0) return true
    const { log } = this.raft
    for (let index = this.applied.index + 1; index <= log.lastIndex; index++) {
      if (writesLastingData(log.at(index))) return true
    }
    return false
  }

  snapshot(): SnapshotWriter {
    return new SnapshotWriter(this.applied, this.state)
  }

  /** Returns whether it applied anything. */
  apply(clock: Clock): boolean {
    const { log, commit } = this.raft
    const start = this.applied.index
    let { index, term, configuration } = this.applied
    if (index >= commit) return false
    const deadline = clock.workTime() + APPLY_MS
    do {
      const entry = log.at(index + 1)
      this.#applying ??= applyEntry(this.state, entry)
      const step = this.#applying.next()
      if (!step.done) continue
      this.#applying = undefined
      term = entry.term
      if (entry.type === 'voters') configuration = entry.configuration
      this.#listener.applied(++index, entry, step.value)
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
    // A disk that is too far behind gets a snapshot, as a member does.
    let needed = Math.min(end, log.written)
    for (const { sent } of replication?.followers.values() ?? []) needed = Math.min(needed, sent)
    const last = Math.min(end, this.pinned)
    let index = log.base.index
    while (
      index < last &&
      log.bytesBetween(index, end) > (index < needed ? KEPT_BYTES : MOST_KEPT_BYTES)
    ) {
      index++
    }
    log.compact(index)
  }

  /** Returns whether the sender is to send more. */
  receiveSnapshot(message: SnapshotMessage & { type: 'snapshot' | 'piece' }): boolean {
    if (message.term !== this.raft.term) return false
    if (message.type === 'snapshot') this.#incoming = new SnapshotReader(message.head)
    else this.#incoming?.add(message.piece)
    const reader = this.#incoming
    if (!reader?.done) return reader !== undefined
    this.#incoming = undefined
    const { index, term, configuration } = reader.head
    if (!this.raft.restore({ index, term, configuration })) return false
    for (const lease of this.state.leases.keys()) {
      if (!reader.state.leases.has(lease)) this.#listener.expiring(lease)
    }
    this.#applying = undefined
    this.state = reader.state
    this.state.changed = this.#listener.changed
    this.applied = { index, term, configuration }
    this.#listener.restored()
    return false
  }
}
