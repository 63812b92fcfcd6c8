// A Bench whose cores belong to whole members, which apply the log, take reads and writes, send
// snapshots and change the voters. A member sees another's card as soon as it changes.

import { setImmediate as nextTurn } from 'node:timers/promises'
import { Aborts } from '../../dist/actor/scheduling/aborts.js'
import { atOnce } from '../../dist/actor/scheduling/slices.js'
import { Log } from '../../dist/raft/log.js'
import { Client } from '../../dist/store/embedded/client/client.js'
import { Member } from '../../dist/store/embedded/member.js'
import { blankCard } from '../../dist/store/embedded/member-status.js'
import { Roster } from '../../dist/store/embedded/peer-table.js'
import { emptyContents, Replica } from '../../dist/store/embedded/replica.js'
import { commandOf, encodeCommands } from '../../dist/store/embedded/state/commands.js'
import { BEAT_MS, Bench, raftOptions, votersOf } from './raft-bench.js'

export const CLUSTER = { id: 'cluster', origin: 'cluster', rebuilds: 0, founded: 1 }

const putCommand = (key, value = '') =>
  commandOf({ when: [], apply: [{ type: 'put', key, value: Buffer.from(value) }] })

/** Resolves with the request's result, its error's code, or 'pending'. */
export const outcomeOf = (request) => Promise.race([request, nextTurn('pending')])

export class MemberBench extends Bench {
  createCore(id, log, send, random) {
    const runtime = {
      env: { clock: { monotonic: () => this.now, workTime: () => 0 }, random },
      origin: { incarnation: id },
      log: { info() {} },
      aborts: new Aborts(),
    }
    const card = { ...blankCard({ member: id, former: [] }, true), cluster: CLUSTER }
    const roster = new Roster({ peer: { name: id, address: id, hidden: false }, card })
    const client = new Client(runtime)
    const member = new Member(
      { ...emptyContents(CLUSTER), log, commit: 1 },
      {
        runtime,
        peers: { seeds: () => new Map() },
        roster,
        client,
        leaseMs: 10 * BEAT_MS,
        post: (to, message) => send(to.card.member, message),
      },
    )
    // The constructor of Bench calls this method before a field of this class would be set.
    this.nodes ??= {}
    this.nodes[id] = { member, roster, client, replica: member.replica }
    return member.replica.raft
  }

  connect(core, other) {
    const { roster } = this.nodes[core.id]
    roster.members.set(other, { ...this.nodes[other].roster.own })
    roster.version++
    super.connect(core, other)
  }

  disconnect({ id }, other) {
    const { roster, member } = this.nodes[id]
    roster.members.delete(other)
    roster.version++
    member.disconnect(other, this.now)
  }

  receive({ id }, from, message) {
    this.nodes[id].member.receive(from, message, this.now)
  }

  flush({ id }) {
    const { roster, member } = this.nodes[id]
    member.run(this.now)
    roster.own.card.standing = member.standing()
  }

  /** Resolves with the write's outcome, or its error's code. */
  write(id, key, { value, signal } = {}) {
    const { proposals } = this.nodes[id].client
    const limit = { at: Infinity, signal }
    return proposals.add(putCommand(key, value), limit).catch(({ code }) => code)
  }

  /** Resolves with all the keys, by a linearizable read. */
  read(id) {
    const { questions } = this.nodes[id].client
    return questions.add({ about: 'index' }, { at: Infinity }, keysOf)
  }

  /** The keys that the member has applied, in order, and how many writes that took. */
  applied(id) {
    const { state } = this.nodes[id].replica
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

/** The replica of 'a', one of the voters 'abc', which has applied `entries` up to `commit`. */
export function replicaOf(entries, commit = entries.length) {
  const log = new Log({ index: 0, term: 0, configuration: { voters: votersOf('abc') } })
  for (const entry of entries) log.append(entry)
  const ballot = { term: log.last.term, vote: null }
  const contents = { ...emptyContents(CLUSTER), log, ballot, commit }
  const listener = { changed() {}, applied() {}, expiring() {}, restored() {} }
  const replica = new Replica(contents, raftOptions('a'), listener, 0)
  while (replica.applied.index < commit) replica.apply({ workTime: () => 0 })
  return replica
}

/** The messages in which the leader of `term` sends a snapshot of `replica`. */
export function snapshotMessages(replica, term) {
  const snapshot = replica.snapshot()
  const messages = [{ type: 'snapshot', term, head: snapshot.head }]
  while (!snapshot.done) messages.push({ type: 'piece', term, piece: snapshot.nextPiece() })
  return messages
}

/** Has `replica` receive a snapshot of `source`, from the leader of its own term. */
export function installSnapshot(replica, source) {
  for (const message of snapshotMessages(source, replica.raft.term))
    replica.receiveSnapshot(message)
}
