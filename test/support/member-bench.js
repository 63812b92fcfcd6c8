// A Bench whose cores belong to whole members, which apply the log, take reads and writes, send
// snapshots and change the voters. A member sees another's status as soon as it changes.

import { setImmediate as nextTick } from 'node:timers/promises'
import { Aborts } from '../../dist/actor/scheduling/aborts.js'
import { atOnce } from '../../dist/actor/scheduling/slices.js'
import { RaftLog } from '../../dist/raft/log.js'
import { Raft } from '../../dist/raft/raft.js'
import { LocalClient } from '../../dist/store/embedded/client/client.js'
import { RaftMember } from '../../dist/store/embedded/member.js'
import { initialStatus } from '../../dist/store/embedded/member-status.js'
import { PeerTable } from '../../dist/store/embedded/peer-table.js'
import { commandOf, encodeCommands } from '../../dist/store/embedded/state/commands.js'
import { emptyContents, StoreCopy } from '../../dist/store/embedded/store-copy.js'
import { Bench, HEARTBEAT_MS, raftOptions, votersOf } from './raft-bench.js'

export const CLUSTER = { id: 'cluster', origin: 'cluster', rebuilds: 0, founded: 1 }

const putCommand = (key, value = '') =>
  commandOf({ when: [], apply: [{ type: 'put', key, value: Buffer.from(value) }] })

/** Resolves with the request's result, its error's code, or 'pending'. */
export const outcomeOf = (request) => Promise.race([request, nextTick('pending')])

export class MemberBench extends Bench {
  createCore(id, log, send, random) {
    const runtime = {
      env: { clock: { monotonic: () => this.now, workTime: () => 0 }, random },
      origin: { incarnation: id },
      log: { info() {} },
      aborts: new Aborts(),
    }
    const status = { ...initialStatus({ member: id, former: [] }, true), cluster: CLUSTER }
    const peerTable = new PeerTable({ peer: { name: id, address: id, hidden: false }, status })
    const client = new LocalClient(runtime)
    const member = new RaftMember(
      { ...emptyContents(CLUSTER), log, commit: 1 },
      {
        runtime,
        peers: { seeds: () => new Map() },
        peerTable,
        client,
        options: { leaseMs: 10 * HEARTBEAT_MS },
        post: (to, message) => send(to.name, message),
      },
    )
    // The constructor of Bench calls this method before a field of this class would be set.
    this.nodes ??= {}
    this.nodes[id] = { member, peerTable, client, copy: member.copy }
    return member.copy.raft
  }

  connect(core, other) {
    const { peerTable } = this.nodes[core.id]
    peerTable.members.set(other, { ...this.nodes[other].peerTable.own })
    peerTable.version++
    super.connect(core, other)
  }

  disconnect({ id }, other) {
    const { peerTable, member } = this.nodes[id]
    peerTable.members.delete(other)
    peerTable.version++
    member.disconnect(other, this.now)
  }

  receive({ id }, from, message) {
    this.nodes[id].member.receive(from, message, this.now)
  }

  flush({ id }) {
    const { peerTable, member } = this.nodes[id]
    member.run(this.now)
    peerTable.own.status.standing = member.role()
  }

  /** Resolves with the write's outcome, or its error's code. */
  write(id, key, { value, signal } = {}) {
    const { proposals } = this.nodes[id].client
    const limit = { at: Infinity, signal }
    return proposals.add(putCommand(key, value), limit).catch(({ code }) => code)
  }

  /** Resolves with all the keys, by a linearizable read. */
  read(id) {
    const { queries } = this.nodes[id].client
    return queries.add({ about: 'index' }, { at: Infinity }, keysOf)
  }

  /** The keys that the member has applied, in order, and how many writes that took. */
  applied(id) {
    const { state } = this.nodes[id].copy
    return { keys: keysOf(state), writes: Number(state.revision) }
  }
}

export function keysOf(state) {
  return atOnce(state.list('')).entries.map(({ key }) => key)
}

/** A log entry that puts `key`. */
export function putEntry(term, key, value) {
  const commands = encodeCommands([putCommand(key, value)])
  return { type: 'batch', term, from: 'a', sequence: 1, commands }
}

/** One pass of applying entries. */
export function applyCommitted(copy) {
  return copy.apply({ workTime: () => 0 }, () => {})
}

/** The copy of 'a', one of the voters 'abc', which has applied `entries` up to `commit`. */
export function copyOf(entries, commit = entries.length) {
  const log = new RaftLog({ index: 0, term: 0, configuration: { voters: votersOf('abc') } })
  for (const entry of entries) log.append(entry)
  const hardState = { term: log.last.term, vote: null }
  const contents = { ...emptyContents(CLUSTER), log, hardState, commit }
  const client = { expiring() {}, restored() {} }
  const copy = new StoreCopy(new Raft(raftOptions('a'), contents, 0), contents, client)
  while (copy.applied.index < commit) applyCommitted(copy)
  return copy
}

/** The messages in which the leader of `term` sends a snapshot of `copy`. */
export function snapshotMessages(copy, term) {
  const snapshot = copy.snapshot()
  const messages = [{ type: 'snapshot', term, head: snapshot.head }]
  while (!snapshot.done) messages.push({ type: 'piece', term, piece: snapshot.nextChunk() })
  return messages
}

/** Has `copy` receive a snapshot of `source`, from the leader of its own term. */
export function installSnapshot(copy, source) {
  for (const message of snapshotMessages(source, copy.raft.term)) copy.receiveSnapshot(message)
}
