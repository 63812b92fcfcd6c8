// The leader's side of Raft, for one term. It pipelines entries to every connected member, up to a
// window, and commits what a majority has synced. Heartbeats go only to voters. Each heartbeat
// begins a round, and a round that a majority has echoed is confirmed: there was no later leader
// when it began. ReadIndex and the leader lease both depend on confirmed rounds.

import { type MemberId, quorumValue, votes } from './configuration.js'
import type { Payload } from './log.js'
import { type AppendRejection, type AppendResponse, Msg } from './messages.js'
import type { Raft } from './raft.js'

const APPEND_BYTES = 512 * 1024
const WINDOW_BYTES = 8 * 1024 * 1024
/** Gives different ids to rounds that begin at the same reading of the clock. */
const ROUND_STEP_MS = 0.001

/** What the leader knows of one follower. */
interface Progress {
  mode: 'probing' | 'streaming' | 'snapshot'
  /** The last index sent: in a probe its `previousIndex`, and in a snapshot its last index. */
  sent: number
  synced: number
  round: number
  sentCommit: number
  /** The follower gets an AppendEntries at the next flush, even an empty one. */
  due: boolean
}

export class RaftReplication<P extends Payload> {
  readonly followers = new Map<MemberId, Progress>()
  /** The index of the term's first entry. */
  readonly firstIndex: number
  /** The followers that need a snapshot. Whoever starts to send one calls `sendingSnapshot`. */
  readonly needSnapshot = new Set<MemberId>()
  round: number
  /** The time between rounds. It starts as the leader's `baseHeartbeatMs`. */
  heartbeatMs: number
  readonly #leader: Raft<P>
  #confirmed = 0
  #roundWanted = false

  constructor(leader: Raft<P>, members: Iterable<MemberId>, now: number) {
    this.#leader = leader
    this.firstIndex = leader.log.lastIndex + 1
    this.round = now + ROUND_STEP_MS
    this.heartbeatMs = leader.baseHeartbeatMs
    for (const id of members) this.add(id)
  }

  add(id: MemberId): void {
    const sent = this.#leader.log.lastIndex
    this.followers.set(id, { mode: 'probing', sent, synced: 0, round: 0, sentCommit: 0, due: true })
    // While this voter was away, followers may have dropped a leader that had no majority.
    if (!votes(this.#leader.log.configuration, id)) return
    for (const progress of this.followers.values()) progress.due = true
  }

  remove(id: MemberId): void {
    this.followers.delete(id)
    this.needSnapshot.delete(id)
  }

  /** The latest round that a majority has echoed. Infinity for a sole voter. */
  confirmed(): number {
    const round = quorumValue(this.#leader.log.configuration, this.#roundOf)
    if (round === Number.POSITIVE_INFINITY) return round
    this.#confirmed = Math.max(this.#confirmed, round)
    return this.#confirmed
  }

  requestRound(): void {
    this.#roundWanted = true
  }

  /** Begins a round at once, since the voters derive their election timeouts from the interval. */
  setHeartbeat(ms: number, now: number): void {
    if (ms === this.heartbeatMs) return
    this.heartbeatMs = ms
    this.requestRound()
    this.flush(now)
  }

  sendingSnapshot(id: MemberId, index: number): void {
    const progress = this.followers.get(id) as Progress
    progress.sent = index
    this.needSnapshot.delete(id)
  }

  accepted(from: MemberId, { round, matched, synced }: AppendResponse): void {
    const progress = this.followers.get(from)
    if (progress === undefined || matched > this.#leader.log.lastIndex) return
    progress.round = Math.max(progress.round, round)
    progress.synced = Math.max(progress.synced, synced)
    if (progress.mode === 'streaming' || matched < progress.sent) return
    progress.mode = 'streaming'
    progress.sent = matched
    this.needSnapshot.delete(from)
  }

  rejected(from: MemberId, { round, previousIndex, hint }: AppendRejection): void {
    const progress = this.followers.get(from)
    if (progress === undefined) return
    progress.round = Math.max(progress.round, round)
    if (progress.mode === 'snapshot') return
    if (progress.mode === 'probing' && previousIndex !== progress.sent) return
    progress.mode = 'probing'
    progress.sent = Math.min(hint, previousIndex - 1)
    progress.due = true
  }

  /** An entry of an earlier term commits only through one of this term (Raft paper, figure 8). */
  advanceCommit(): void {
    const leader = this.#leader
    if (leader.commit === leader.log.lastIndex) return
    const index = quorumValue(leader.log.configuration, this.#syncedOf)
    if (index >= this.firstIndex && index > leader.commit) leader.commit = index
  }

  flush(now: number): void {
    const { log } = this.#leader
    const heartbeatDue = this.#roundWanted || now >= this.round + this.heartbeatMs
    this.#roundWanted = false
    if (heartbeatDue) this.round = Math.max(now, this.round + ROUND_STEP_MS)
    for (const [id, progress] of this.followers) {
      if (heartbeatDue && votes(log.configuration, id)) progress.due = true
      this.#replicateTo(id, progress)
    }
  }

  /** The target of a leadership transfer: the eligible, connected voter with the longest log. */
  successor(eligible: (id: MemberId) => boolean): MemberId | undefined {
    return this.#leader.log.configuration.voters
      .map(({ id }) => id)
      .filter((id) => this.followers.get(id)?.mode === 'streaming' && eligible(id))
      .sort((a, b) => this.#syncedOf(b) - this.#syncedOf(a))[0]
  }

  #replicateTo(id: MemberId, progress: Progress): void {
    const { log, commit } = this.#leader
    if (progress.mode !== 'snapshot' && progress.sent < log.base.index) {
      progress.mode = 'snapshot'
      progress.sent = log.base.index
      this.needSnapshot.add(id)
    }
    if (progress.mode === 'streaming') {
      while (progress.sent < log.lastIndex) {
        if (log.bytesBetween(progress.synced, progress.sent) >= WINDOW_BYTES) break
        this.#sendAppend(id, progress, APPEND_BYTES)
      }
      if (progress.sentCommit < Math.min(commit, progress.sent)) progress.due = true
    }
    if (progress.due) this.#sendAppend(id, progress, 0)
  }

  #sendAppend(id: MemberId, progress: Progress, bytes: number): void {
    const { log, term, commit, baseHeartbeatMs, send } = this.#leader
    const previousIndex = Math.max(progress.sent, log.base.index)
    const entries = log.after(previousIndex, bytes)
    send(id, {
      type: Msg.AppendEntries,
      term,
      previousIndex,
      previousTerm: log.termAt(previousIndex) as number,
      entries,
      commit,
      round: this.round,
      beatMs: baseHeartbeatMs,
      heartbeatMs: this.heartbeatMs,
      probe: progress.mode !== 'streaming',
    })
    progress.sent += entries.length
    progress.sentCommit = progress.mode === 'streaming' ? Math.min(commit, progress.sent) : 0
    progress.due = false
  }

  readonly #roundOf = (id: MemberId): number =>
    id === this.#leader.id ? Number.POSITIVE_INFINITY : (this.followers.get(id)?.round ?? 0)

  readonly #syncedOf = (id: MemberId): number =>
    id === this.#leader.id ? this.#leader.log.synced : (this.followers.get(id)?.synced ?? 0)
}
