// Raft for one member of one cluster: at most one leader a term, and a committed entry never
// changes. It is synchronous. Messages, connections and the time go in; messages come out through
// `send`, and the caller reads what to save and apply from `hardState`, `log` and `commit`.
//
// PreVote: a member raises its term only after a majority has said that it would vote for it, and a
// member that has a leader does not say so. CheckQuorum: a leader that no majority answers steps
// down. No vote is sent, and no entry counts as stored, before `saved` reports it synced.

import { allVoters, type Configuration, isMajority, type MemberId, votes } from './configuration.js'
import { MAX_LEADER_LEASE_MS } from './leader-lease.js'
import {
  comparePositions,
  type LogPosition,
  type Payload,
  RaftLog,
  type RaftProposal,
  type SnapshotMetadata,
} from './log.js'
import {
  type AppendEntries,
  Msg,
  type RaftMessage,
  type RequestVote,
  type SendMessage,
  type VoteResponse,
} from './messages.js'
import { RaftReplication } from './replication.js'

/** In heartbeats: how long a follower waits for its leader, and a leader for a majority. */
const ELECTION_TIMEOUT_HEARTBEATS = 3
const CHECK_QUORUM_HEARTBEATS = 4
/** Staggers the campaigns of voters that lose their leader at the same moment. */
const JITTER_MS = 100

/** What must be synced before a member acts on it. Each change makes a new object. */
export interface HardState {
  readonly term: number
  readonly vote: MemberId | null
}

/** What a member starts from, and finds again after a restart. */
export interface PersistentState<P extends Payload> {
  readonly log: RaftLog<P>
  readonly hardState: HardState
  readonly commit: number
}

export interface RaftOptions<P> {
  readonly id: MemberId
  readonly name: string
  /** At most `MAX_HEARTBEAT_MS`. A leader may send heartbeats more often. */
  readonly baseHeartbeatMs: number
  readonly random: () => number
  readonly send: SendMessage<P>
}

export class Raft<P extends Payload> {
  readonly id: MemberId
  readonly baseHeartbeatMs: number
  readonly send: SendMessage<P>
  log: RaftLog<P>
  commit: number
  hardState: HardState
  leader: MemberId | undefined
  /** Present while this member leads. */
  replication: RaftReplication<P> | undefined
  /** The leader lease of every leader that this member has followed, or been, ends by this time. */
  leaderLeaseUntil: number
  readonly #options: RaftOptions<P>
  readonly #connected = new Set<MemberId>()
  /** Caches `reachesMajority` until the configuration or a connection changes. */
  #reachCache: { configuration: Configuration; majority: boolean } | undefined
  #savedHardState: HardState | undefined
  #election: { preVote: boolean; votes: Set<MemberId> } | undefined
  /** How many elections this member has started since it last had a leader. */
  #attempts = 0
  /** When a follower or candidate starts its next election, and when a leader steps down. */
  #timeout: number
  #votePending = false
  /** This follower's side of replication in the current term: what to report to the leader. */
  #following = { round: 0, matched: 0, reportedSynced: 0, responsePending: false }

  constructor(options: RaftOptions<P>, stored: PersistentState<P>, now: number) {
    this.#options = options
    this.id = options.id
    this.baseHeartbeatMs = options.baseHeartbeatMs
    this.send = options.send
    this.log = stored.log
    this.hardState = stored.hardState
    this.commit = stored.commit
    // Before a restart, this member may have just confirmed a heartbeat round.
    this.leaderLeaseUntil = now + MAX_LEADER_LEASE_MS
    this.#timeout = now
  }

  get term(): number {
    return this.hardState.term
  }

  get hardStateSaved(): boolean {
    return this.#savedHardState === this.hardState
  }

  /** When `flush` is next needed, if nothing else happens. */
  get deadline(): number {
    const { replication } = this
    if (replication === undefined) return this.#timeout
    if (this.#connected.size === 0 && this.reachesMajority()) return Number.POSITIVE_INFINITY
    return Math.min(this.#timeout, replication.round + replication.heartbeatMs)
  }

  reachesMajority(): boolean {
    const { configuration } = this.log
    if (this.#reachCache?.configuration !== configuration) {
      const majority = isMajority(configuration, (id) => id === this.id || this.#connected.has(id))
      this.#reachCache = { configuration, majority }
    }
    return this.#reachCache.majority
  }

  /**
   * Whether this member is in every quorum, so that nothing can commit unless it stores the entry:
   * it is one of at most two voters in each configuration that is or may come in force.
   */
  indispensable(): boolean {
    if (this.log.configuration.voters.length > 2) return false
    return this.log
      .configurationsFrom(this.commit)
      .every(({ voters }) => voters.length <= 2 && votes({ voters }, this.id))
  }

  /**
   * Whether this member votes in any configuration that is or may come in force. A voter that an
   * uncommitted configuration removes must still campaign: it may be the only one with that entry.
   */
  isVoter(): boolean {
    return this.log.configurationsFrom(this.commit).some((each) => votes(each, this.id))
  }

  connect(id: MemberId, now: number): void {
    this.#connected.add(id)
    this.#reachCache = undefined
    this.replication?.add(id)
    if (this.leader === undefined && this.#election?.preVote !== false) this.#campaignSoon(now)
  }

  disconnect(id: MemberId, now: number): void {
    this.#connected.delete(id)
    this.#reachCache = undefined
    this.replication?.remove(id)
    this.leaderLost(id, now)
  }

  /** Reports that `id` does not lead. If it was the leader, this skips the election timeout. */
  leaderLost(id: MemberId, now: number): void {
    if (this.leader !== id) return
    this.leader = undefined
    this.#campaignSoon(now)
  }

  step(from: MemberId, message: RaftMessage<P>, now: number): void {
    const preVote = 'trial' in message && message.trial
    if (message.term > this.term && !preVote) this.#enterTerm(message.term, null, now)
    if (message.term < this.term) {
      if (message.type === Msg.AppendEntries || message.type === Msg.RequestVote) {
        this.send(from, { type: Msg.StaleTerm, term: this.term })
      }
      return
    }
    switch (message.type) {
      case Msg.AppendEntries:
        this.#handleAppendEntries(from, message, now)
        break
      case Msg.AppendResponse:
        this.replication?.accepted(from, message)
        break
      case Msg.AppendRejection:
        this.replication?.rejected(from, message)
        break
      case Msg.RequestVote:
        this.#handleRequestVote(from, message, now)
        break
      case Msg.VoteResponse:
        this.#handleVoteResponse(from, message, now)
        break
      case Msg.TimeoutNow:
        this.#campaign(false, now)
        break
      case Msg.StaleTerm:
    }
  }

  /** Only a leader may propose. */
  propose(proposal: RaftProposal<P>): void {
    this.log.append({ ...proposal, term: this.term })
  }

  /** Reports a sync of `hardState` and the log up to `last`. Both may have changed since. */
  saved(hardState: HardState, last: LogPosition): void {
    this.#savedHardState = hardState
    const { log } = this
    const intact = last.index <= log.base.index || log.termAt(last.index) === last.term
    if (intact) log.synced = Math.min(last.index, log.written)
  }

  /** InstallSnapshot. Returns false, and keeps the log, if the log already reaches the snapshot. */
  restore(base: SnapshotMetadata): boolean {
    const needed = base.index > this.commit && this.log.termAt(base.index) !== base.term
    if (needed) this.log = new RaftLog(base)
    this.commit = Math.max(this.commit, base.index)
    this.#following.matched = Math.max(this.#following.matched, base.index)
    this.#following.responsePending = true
    return needed
  }

  /** Sends the successor the rest of the log and TimeoutNow, and steps down. */
  transferLeadership(successor: MemberId | undefined, now: number): void {
    this.replication?.flush(now)
    if (successor !== undefined) this.send(successor, { type: Msg.TimeoutNow, term: this.term })
    this.#setLeader(undefined, now)
    this.#timeout = now + this.baseHeartbeatMs
  }

  /** Unsafe: appends entries that no leader sent, in a new term, and campaigns with them. */
  forceNewCluster(proposals: readonly RaftProposal<P>[], now: number): void {
    this.#enterTerm(this.term + 1, this.id, now)
    for (const proposal of proposals) this.propose(proposal)
    this.#campaign(false, now)
  }

  /** Acts on the time and on everything that has happened since the last call. */
  flush(now: number): void {
    if (this.replication === undefined && now >= this.#timeout) this.#campaign(true, now)
    this.#tallyVotes(now)
    if (this.replication !== undefined) this.#flushAsLeader(this.replication, now)
    else this.#sendResponses(now)
  }

  #flushAsLeader(replication: RaftReplication<P>, now: number): void {
    const { log } = this
    const confirmed = Math.min(replication.confirmed(), now)
    const stepDownAt = confirmed + CHECK_QUORUM_HEARTBEATS * this.baseHeartbeatMs
    this.#timeout = Math.max(this.#timeout, stepDownAt)
    if (now >= this.#timeout) {
      this.#setLeader(undefined, now)
      this.#campaignSoon(now)
      return
    }
    replication.advanceCommit()
    const { voters, outgoing } = log.configuration
    if (outgoing !== undefined && this.commit >= log.configurationIndex) {
      this.propose({ type: 'voters', configuration: { voters } })
    }
    replication.flush(now)
  }

  #sendResponses(now: number): void {
    const { term, vote } = this.hardState
    if (this.#votePending && this.hardStateSaved) {
      this.#votePending = false
      const renewalsMs = this.leaderLeaseUntil - now
      this.send(vote as MemberId, { type: Msg.VoteResponse, term, trial: false, renewalsMs })
    }
    if (this.leader === undefined) return
    const following = this.#following
    const { round, matched } = following
    const synced = Math.min(matched, this.log.synced)
    if (!following.responsePending && synced <= following.reportedSynced) return
    following.responsePending = false
    following.reportedSynced = synced
    this.send(this.leader, { type: Msg.AppendResponse, term, round, matched, synced })
  }

  #handleAppendEntries(from: MemberId, message: AppendEntries<P>, now: number): void {
    const { term, round, previousIndex, previousTerm, heartbeatMs = message.beatMs } = message
    const { log } = this
    this.#setLeader(from, now)
    this.leaderLeaseUntil = Math.max(this.leaderLeaseUntil, now + MAX_LEADER_LEASE_MS)
    const following = this.#following
    if (previousIndex > this.commit && log.termAt(previousIndex) !== previousTerm) {
      const hint = previousIndex > log.lastIndex ? log.lastIndex : this.commit
      this.send(from, { type: Msg.AppendRejection, term, round, previousIndex, hint })
    } else {
      let index = previousIndex
      for (const entry of message.entries) {
        if (++index <= this.commit || log.termAt(index) === entry.term) continue
        if (index <= log.lastIndex) log.truncate(index - 1)
        log.append(entry)
      }
      following.matched = Math.max(following.matched, index)
      following.responsePending ||= message.probe || round > following.round
      this.commit = Math.max(this.commit, Math.min(message.commit, following.matched))
    }
    following.round = round
    // A learner gets no heartbeats, so it keeps its leader for as long as their connection lasts.
    this.#timeout = votes(log.configuration, this.id)
      ? now + (ELECTION_TIMEOUT_HEARTBEATS + this.#options.random() / 2) * heartbeatMs
      : Number.POSITIVE_INFINITY
  }

  #handleRequestVote(from: MemberId, request: RequestVote, now: number): void {
    const { term, trial: preVote, last } = request
    if (comparePositions(last, this.log.last) < 0) return
    if (preVote) {
      // A learner always grants a PreVote: it cannot tell that its leader is silent, and it may
      // have been promoted by an entry that it has not received.
      const hasLeader = this.leader !== undefined && this.#timeout < Number.POSITIVE_INFINITY
      if (term === this.term) this.send(from, { type: Msg.StaleTerm, term })
      else if (!hasLeader) {
        this.send(from, { type: Msg.VoteResponse, term, trial: preVote, renewalsMs: 0 })
        this.#deferTo(from, now)
      }
    } else if (this.hardState.vote === null && this.leader === undefined) {
      this.hardState = { term, vote: from }
      this.#votePending = true
      this.#election = undefined
      this.#timeout = now + this.#electionTimeoutMs()
    }
  }

  /** Avoids a split vote: of two members whose PreVotes cross, only the lower id campaigns. */
  #deferTo(rival: MemberId, now: number): void {
    if (this.#election?.preVote && rival > this.id) return
    if (this.#election?.preVote) this.#election = undefined
    this.#timeout = Math.max(this.#timeout, now + JITTER_MS)
  }

  #handleVoteResponse(from: MemberId, response: VoteResponse, now: number): void {
    const { term, trial: preVote, renewalsMs } = response
    if (this.#election?.preVote !== preVote || term !== this.term + (preVote ? 1 : 0)) return
    this.#election.votes.add(from)
    if (!preVote) this.leaderLeaseUntil = Math.max(this.leaderLeaseUntil, now + renewalsMs)
  }

  #campaign(preVote: boolean, now: number): void {
    const { log } = this
    this.leader = undefined
    if (!this.isVoter() || !this.reachesMajority()) {
      this.#election = undefined
      this.#timeout = Number.POSITIVE_INFINITY
      return
    }
    if (!preVote) this.#enterTerm(this.term + 1, this.id, now)
    if (!this.#election?.preVote) this.#election = { preVote, votes: new Set([this.id]) }
    this.#timeout = now + this.#electionTimeoutMs()
    if (!preVote) this.#attempts++
    const term = this.term + (preVote ? 1 : 0)
    const request = { type: Msg.RequestVote, term, trial: preVote, last: log.last }
    for (const { id } of allVoters(log.configuration)) if (id !== this.id) this.send(id, request)
  }

  #tallyVotes(now: number): void {
    const election = this.#election
    if (election === undefined) return
    if (!isMajority(this.log.configuration, (id) => election.votes.has(id))) return
    if (election.preVote) this.#campaign(false, now)
    // Were the term not synced, this member could crash and win it again with another log.
    else if (this.hardStateSaved) {
      this.#setLeader(this.id, now)
      this.#timeout = now + CHECK_QUORUM_HEARTBEATS * this.baseHeartbeatMs
      this.replication = new RaftReplication(this, this.#connected, now)
      this.propose({ type: 'elected', leader: this.#options.name })
    }
  }

  #enterTerm(term: number, vote: MemberId | null, now: number): void {
    const hadLeader = this.leader !== undefined
    this.#setLeader(undefined, now)
    this.hardState = { term, vote }
    this.#votePending = false
    this.#following = { round: 0, matched: 0, reportedSynced: 0, responsePending: false }
    if (hadLeader) this.#timeout = now + this.#electionTimeoutMs()
  }

  #setLeader(leader: MemberId | undefined, now: number): void {
    if (this.replication !== undefined) this.leaderLeaseUntil = Math.max(this.leaderLeaseUntil, now)
    if (leader !== undefined) this.#attempts = 0
    this.replication = undefined
    this.#election = undefined
    this.leader = leader
  }

  #campaignSoon(now: number): void {
    this.#timeout = Math.min(this.#timeout, now + this.#options.random() * JITTER_MS)
  }

  /** A randomized election timeout. It doubles with each failed election, to fit slow disks. */
  #electionTimeoutMs(): number {
    return JITTER_MS * 2 ** Math.min(this.#attempts + 1, 4) * (1 + this.#options.random())
  }
}
