// The leader's side of Raft, for one term. It streams entries to every connected member without
// waiting for answers, up to a window, and commits what a majority has synced. Heartbeats go to
// voters alone; each begins a round, and a round that a majority has echoed proves that there was
// no later leader when it began.

import { agreed, type MemberId, votes } from './configuration.js'
import type { Log } from './log.js'
import type { Accepted, Rejected, Send } from './messages.js'

const APPEND_BYTES = 512 * 1024
const WINDOW_BYTES = 8 * 1024 * 1024
/** Keeps rounds apart that begin at one reading of the clock. */
const ROUND_STEP_MS = 0.001

export interface Progress {
  mode: 'probing' | 'streaming' | 'snapshot'
  /** The last index that was sent: in a probe, the one asked about; in a snapshot, its own. */
  sent: number
  synced: number
  round: number
  toldCommit: number
  /** It is to get an append even if there is nothing new. */
  due: boolean
}

/** The part of the core that replication works on. */
interface Leader {
  readonly id: MemberId
  readonly term: number
  readonly beatMs: number
  readonly log: Log
  readonly send: Send
  commit: number
}

export class Replication {
  readonly followers = new Map<MemberId, Progress>()
  /** The index of the term's first entry. */
  readonly firstIndex: number
  /** Followers that the log cannot serve. Whoever takes one calls `sendingSnapshot`. */
  readonly needSnapshot = new Set<MemberId>()
  round: number
  /** The time between rounds. It begins as the leader's own `beatMs`. */
  heartbeatMs: number
  readonly #leader: Leader
  #confirmed = 0
  #roundWanted = false

  constructor(leader: Leader, members: Iterable<MemberId>, now: number) {
    this.#leader = leader
    this.firstIndex = leader.log.lastIndex + 1
    this.round = now + ROUND_STEP_MS
    this.heartbeatMs = leader.beatMs
    for (const id of members) this.add(id)
  }

  add(id: MemberId): void {
    const sent = this.#leader.log.lastIndex
    this.followers.set(id, { mode: 'probing', sent, synced: 0, round: 0, toldCommit: 0, due: true })
    // While this voter was missing, the others may have been told that nobody leads.
    if (!votes(this.#leader.log.configuration, id)) return
    for (const progress of this.followers.values()) progress.due = true
  }

  remove(id: MemberId): void {
    this.followers.delete(id)
    this.needSnapshot.delete(id)
  }

  /** The latest round that a majority has echoed. Infinity for a sole voter. */
  confirmed(): number {
    const round = agreed(this.#leader.log.configuration, this.#roundOf)
    if (round === Number.POSITIVE_INFINITY) return round
    this.#confirmed = Math.max(this.#confirmed, round)
    return this.#confirmed
  }

  wantRound(): void {
    this.#roundWanted = true
  }

  /** Tells the voters at once, since their election timeouts follow from the interval. */
  setHeartbeat(ms: number, now: number): void {
    if (ms === this.heartbeatMs) return
    this.heartbeatMs = ms
    this.wantRound()
    this.flush(now)
  }

  sendingSnapshot(id: MemberId, index: number): void {
    const progress = this.followers.get(id) as Progress
    progress.sent = index
    this.needSnapshot.delete(id)
  }

  accepted(from: MemberId, { round, matched, synced }: Accepted): void {
    const progress = this.followers.get(from)
    if (progress === undefined || matched > this.#leader.log.lastIndex) return
    progress.round = Math.max(progress.round, round)
    progress.synced = Math.max(progress.synced, synced)
    if (progress.mode === 'streaming' || matched < progress.sent) return
    progress.mode = 'streaming'
    progress.sent = matched
    this.needSnapshot.delete(from)
  }

  rejected(from: MemberId, { round, previousIndex, hint }: Rejected): void {
    const progress = this.followers.get(from)
    if (progress === undefined) return
    progress.round = Math.max(progress.round, round)
    if (progress.mode === 'snapshot') return
    if (progress.mode === 'probing' && previousIndex !== progress.sent) return
    progress.mode = 'probing'
    progress.sent = Math.min(hint, previousIndex - 1)
    progress.due = true
  }

  /** An entry of an earlier term commits only with one of this term: it could still be replaced. */
  advanceCommit(): void {
    const leader = this.#leader
    if (leader.commit === leader.log.lastIndex) return
    const index = agreed(leader.log.configuration, this.#syncedOf)
    if (index >= this.firstIndex && index > leader.commit) leader.commit = index
  }

  flush(now: number): void {
    const { log } = this.#leader
    const beat = this.#roundWanted || now >= this.round + this.heartbeatMs
    this.#roundWanted = false
    if (beat) this.round = Math.max(now, this.round + ROUND_STEP_MS)
    for (const [id, progress] of this.followers) {
      if (beat && votes(log.configuration, id)) progress.due = true
      this.#serve(id, progress)
    }
  }

  /** The connected voter, of those that `may` lead, that has the most of the log. */
  successor(may: (id: MemberId) => boolean): MemberId | undefined {
    return this.#leader.log.configuration.voters
      .map(({ id }) => id)
      .filter((id) => this.followers.get(id)?.mode === 'streaming' && may(id))
      .sort((a, b) => this.#syncedOf(b) - this.#syncedOf(a))[0]
  }

  #serve(id: MemberId, progress: Progress): void {
    const { log, commit } = this.#leader
    if (progress.mode !== 'snapshot' && progress.sent < log.base.index) {
      progress.mode = 'snapshot'
      progress.sent = log.base.index
      this.needSnapshot.add(id)
    }
    if (progress.mode === 'streaming') {
      while (
        progress.sent < log.lastIndex &&
        log.bytesBetween(progress.synced, progress.sent) < WINDOW_BYTES
      ) {
        this.#append(id, progress, APPEND_BYTES)
      }
      if (progress.toldCommit < Math.min(commit, progress.sent)) progress.due = true
    }
    if (progress.due) this.#append(id, progress, 0)
  }

  #append(id: MemberId, progress: Progress, bytes: number): void {
    const { log, term, commit, beatMs, send } = this.#leader
    const previousIndex = Math.max(progress.sent, log.base.index)
    const entries = log.after(previousIndex, bytes)
    send(id, {
      type: 'append',
      term,
      previousIndex,
      previousTerm: log.termAt(previousIndex) as number,
      entries,
      commit,
      round: this.round,
      beatMs,
      heartbeatMs: this.heartbeatMs,
      probe: progress.mode !== 'streaming',
    })
    progress.sent += entries.length
    progress.toldCommit = progress.mode === 'streaming' ? Math.min(commit, progress.sent) : 0
    progress.due = false
  }

  readonly #roundOf = (id: MemberId): number =>
    id === this.#leader.id ? Number.POSITIVE_INFINITY : (this.followers.get(id)?.round ?? 0)

  readonly #syncedOf = (id: MemberId): number =>
    id === this.#leader.id ? this.#leader.log.synced : (this.followers.get(id)?.synced ?? 0)
}
