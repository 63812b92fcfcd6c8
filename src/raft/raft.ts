// Raft for one member of one cluster: at most one leader a term, and a committed entry never
// changes. It is synchronous. Messages, connections and the time go in; messages come out through
// `send`, and the driver reads what to save and apply from `log` and `commit`.
//
// A member stands only after a trial vote, which those who have a leader ignore, so one that is cut
// off disturbs nobody. A leader that no majority answers steps down. Nothing that depends on the
// disk is sent or counted before `saved` has been told of it.

import { allVoters, type Configuration, isMajority, type MemberId, votes } from './configuration.js'
import { RENEWAL_WINDOW_MS } from './heartbeat.js'
import { type Base, comparePositions, Log, type Position, type Proposal } from './log.js'
import type { Append, Canvass, RaftMessage, Send, Vote } from './messages.js'
import { Replication } from './replication.js'

/** How many heartbeats a follower may miss, and a leader may send unanswered. */
const FOLLOWER_PATIENCE = 3
const LEADER_PATIENCE = 4
/** Spreads out the voters that lose their leader at one moment. */
const JITTER_MS = 100

export interface Ballot {
  readonly term: number
  readonly vote: MemberId | null
}

export interface RaftOptions {
  readonly id: MemberId
  readonly name: string
  readonly beatMs: number
  readonly random: () => number
  readonly send: Send
}

export class Raft {
  readonly id: MemberId
  readonly beatMs: number
  readonly send: Send
  log: Log
  commit: number
  ballot: Ballot
  leader: MemberId | undefined
  /** Present while this member leads. */
  replication: Replication | undefined
  /** No leader that this member has followed or been can have renewed a lease later than this. */
  renewalsUntil: number
  readonly #options: RaftOptions
  readonly #connected = new Set<MemberId>()
  /** Asked for several times a turn, and known until a connection comes or goes. */
  #reach: { configuration: Configuration; majority: boolean } | undefined
  #savedBallot: Ballot | undefined
  #election: { trial: boolean; votes: Set<MemberId> } | undefined
  #attempts = 0
  /** When a follower gives up on its leader or tries again, and when a leader steps down. */
  #timeout: number
  #owesVote = false
  /** What the leader of this term knows, or is to be told, of this follower. */
  #following = { round: 0, matched: 0, toldSynced: 0, owesAnswer: false }

  constructor(options: RaftOptions, log: Log, ballot: Ballot, commit: number, now: number) {
    this.#options = options
    this.id = options.id
    this.beatMs = options.beatMs
    this.send = options.send
    this.log = log
    this.ballot = ballot
    this.commit = commit
    // The member's previous run may have confirmed a round just now.
    this.renewalsUntil = now + RENEWAL_WINDOW_MS
    this.#timeout = now
  }

  get term(): number {
    return this.ballot.term
  }

  get ballotSaved(): boolean {
    return this.#savedBallot === this.ballot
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
    if (this.#reach?.configuration !== configuration) {
      const majority = isMajority(configuration, (id) => id === this.id || this.#connected.has(id))
      this.#reach = { configuration, majority }
    }
    return this.#reach.majority
  }

  /**
   * Whether nothing can commit unless this member stores it first. It is so if, in every
   * configuration that may be or become the one in force, the other voters are no majority.
   */
  indispensable(): boolean {
    if (this.log.configuration.voters.length > 2) return false
    return this.log
      .configurationsFrom(this.commit)
      .every(({ voters }) => voters.length <= 2 && votes({ voters }, this.id))
  }

  connect(id: MemberId, now: number): void {
    this.#connected.add(id)
    this.#reach = undefined
    this.replication?.add(id)
    if (this.leader === undefined && this.#election?.trial !== false) this.#standSoon(now)
  }

  disconnect(id: MemberId, now: number): void {
    this.#connected.delete(id)
    this.#reach = undefined
    this.replication?.remove(id)
    this.resigned(id, now)
  }

  /** `id` is known not to lead, so there is no need to wait for its silence. */
  resigned(id: MemberId, now: number): void {
    if (this.leader !== id) return
    this.leader = undefined
    this.#standSoon(now)
  }

  step(from: MemberId, message: RaftMessage, now: number): void {
    const trial = 'trial' in message && message.trial
    if (message.term > this.term && !trial) this.#enterTerm(message.term, null, now)
    if (message.term < this.term) {
      if (message.type === 'append' || message.type === 'canvass') {
        this.send(from, { type: 'outdated', term: this.term })
      }
      return
    }
    switch (message.type) {
      case 'append':
        this.#append(from, message, now)
        break
      case 'accepted':
        this.replication?.accepted(from, message)
        break
      case 'rejected':
        this.replication?.rejected(from, message)
        break
      case 'canvass':
        this.#canvassed(from, message, now)
        break
      case 'vote':
        this.#voted(from, message, now)
        break
      case 'succeed':
        this.#stand(false, now)
        break
      case 'outdated':
        break
    }
  }

  /** Only a leader may propose. */
  propose(proposal: Proposal): void {
    this.log.append({ ...proposal, term: this.term })
  }

  /** The disk has `ballot`, and the log that ended at `last` when it was handed over. */
  saved(ballot: Ballot, last: Position): void {
    this.#savedBallot = ballot
    const { log } = this
    const intact = last.index <= log.base.index || log.termAt(last.index) === last.term
    if (intact) log.synced = Math.min(last.index, log.written)
  }

  /** Takes the leader's snapshot in place of the log, unless the log leads up to it. */
  restore(base: Base): boolean {
    const needed = base.index > this.commit && this.log.termAt(base.index) !== base.term
    if (needed) this.log = new Log(base)
    this.commit = Math.max(this.commit, base.index)
    this.#following.matched = Math.max(this.#following.matched, base.index)
    this.#following.owesAnswer = true
    return needed
  }

  /** Steps down. The successor has been sent the whole log by then, so it wins at once. */
  abdicate(successor: MemberId | undefined, now: number): void {
    this.replication?.flush(now)
    if (successor !== undefined) this.send(successor, { type: 'succeed', term: this.term })
    this.#follow(undefined, now)
    this.#timeout = now + this.beatMs
  }

  /** Outside Raft's rules: appends entries that no leader sent, in a term of their own. */
  seize(proposals: readonly Proposal[], now: number): void {
    this.#enterTerm(this.term + 1, this.id, now)
    for (const proposal of proposals) this.propose(proposal)
    this.#stand(false, now)
  }

  /** Acts on the time and on everything that has happened since the last call. */
  flush(now: number): void {
    if (this.replication === undefined && now >= this.#timeout) this.#stand(true, now)
    this.#count(now)
    if (this.replication !== undefined) this.#lead(this.replication, now)
    else this.#answer(now)
  }

  #lead(replication: Replication, now: number): void {
    const { log } = this
    const confirmed = Math.min(replication.confirmed(), now)
    this.#timeout = Math.max(this.#timeout, confirmed + LEADER_PATIENCE * this.beatMs)
    if (now >= this.#timeout) {
      this.#follow(undefined, now)
      this.#standSoon(now)
      return
    }
    replication.advanceCommit()
    const { voters, outgoing } = log.configuration
    if (outgoing !== undefined && this.commit >= log.configurationIndex) {
      this.propose({ type: 'voters', configuration: { voters } })
    }
    replication.flush(now)
  }

  #answer(now: number): void {
    const { term, vote } = this.ballot
    if (this.#owesVote && this.ballotSaved) {
      this.#owesVote = false
      const renewalsMs = this.renewalsUntil - now
      this.send(vote as MemberId, { type: 'vote', term, trial: false, renewalsMs })
    }
    if (this.leader === undefined) return
    const following = this.#following
    const { round, matched } = following
    const synced = Math.min(matched, this.log.synced)
    if (!following.owesAnswer && synced <= following.toldSynced) return
    following.owesAnswer = false
    following.toldSynced = synced
    this.send(this.leader, { type: 'accepted', term, round, matched, synced })
  }

  #append(from: MemberId, message: Append, now: number): void {
    const { term, round, previousIndex, previousTerm, heartbeatMs = message.beatMs } = message
    const { log } = this
    this.#follow(from, now)
    this.renewalsUntil = Math.max(this.renewalsUntil, now + RENEWAL_WINDOW_MS)
    const following = this.#following
    if (previousIndex > this.commit && log.termAt(previousIndex) !== previousTerm) {
      const hint = previousIndex > log.lastIndex ? log.lastIndex : this.commit
      this.send(from, { type: 'rejected', term, round, previousIndex, hint })
    } else {
      let index = previousIndex
      for (const entry of message.entries) {
        if (++index <= this.commit || log.termAt(index) === entry.term) continue
        if (index <= log.lastIndex) log.cut(index - 1)
        log.append(entry)
      }
      following.matched = Math.max(following.matched, index)
      following.owesAnswer ||= message.probe || round > following.round
      this.commit = Math.max(this.commit, Math.min(message.commit, following.matched))
    }
    following.round = round
    // A learner gets no heartbeats. It keeps its leader for as long as their connection lasts.
    this.#timeout = votes(log.configuration, this.id)
      ? now + (FOLLOWER_PATIENCE + this.#options.random() / 2) * heartbeatMs
      : Number.POSITIVE_INFINITY
  }

  #canvassed(from: MemberId, { term, trial, last }: Canvass, now: number): void {
    if (comparePositions(last, this.log.last) < 0) return
    if (trial) {
      // A learner cannot tell that its leader is silent, and may have been promoted unawares.
      const led = this.leader !== undefined && this.#timeout < Number.POSITIVE_INFINITY
      if (term === this.term) this.send(from, { type: 'outdated', term })
      else if (!led) {
        this.send(from, { type: 'vote', term, trial, renewalsMs: 0 })
        this.#giveWay(from, now)
      }
    } else if (this.ballot.vote === null && this.leader === undefined) {
      this.ballot = { term, vote: from }
      this.#owesVote = true
      this.#election = undefined
      this.#timeout = now + this.#retryMs()
    }
  }

  /** Of two trials that cross, one is given up: else both would stand, and split the vote. */
  #giveWay(rival: MemberId, now: number): void {
    if (this.#election?.trial && rival > this.id) return
    if (this.#election?.trial) this.#election = undefined
    this.#timeout = Math.max(this.#timeout, now + JITTER_MS)
  }

  #voted(from: MemberId, { term, trial, renewalsMs }: Vote, now: number): void {
    if (this.#election?.trial !== trial || term !== this.term + (trial ? 1 : 0)) return
    this.#election.votes.add(from)
    if (!trial) this.renewalsUntil = Math.max(this.renewalsUntil, now + renewalsMs)
  }

  #stand(trial: boolean, now: number): void {
    const { log } = this
    this.leader = undefined
    // One that its last configuration leaves out may be the only one to have that entry.
    const eligible = log.configurationsFrom(this.commit).some((each) => votes(each, this.id))
    if (!eligible || !this.reachesMajority()) {
      this.#election = undefined
      this.#timeout = Number.POSITIVE_INFINITY
      return
    }
    if (!trial) this.#enterTerm(this.term + 1, this.id, now)
    if (!this.#election?.trial) this.#election = { trial, votes: new Set([this.id]) }
    this.#timeout = now + this.#retryMs()
    if (!trial) this.#attempts++
    const term = this.term + (trial ? 1 : 0)
    for (const { id } of allVoters(log.configuration)) {
      if (id !== this.id) this.send(id, { type: 'canvass', term, trial, last: log.last })
    }
  }

  #count(now: number): void {
    const election = this.#election
    if (election === undefined) return
    if (!isMajority(this.log.configuration, (id) => election.votes.has(id))) return
    if (election.trial) this.#stand(false, now)
    // A leader that forgot its term in a crash could win the same term again, with another log.
    else if (this.ballotSaved) {
      this.#follow(this.id, now)
      this.#timeout = now + LEADER_PATIENCE * this.beatMs
      this.replication = new Replication(this, this.#connected, now)
      this.propose({ type: 'elected', leader: this.#options.name })
    }
  }

  #enterTerm(term: number, vote: MemberId | null, now: number): void {
    const hadLeader = this.leader !== undefined
    this.#follow(undefined, now)
    this.ballot = { term, vote }
    this.#owesVote = false
    this.#following = { round: 0, matched: 0, toldSynced: 0, owesAnswer: false }
    if (hadLeader) this.#timeout = now + this.#retryMs()
  }

  #follow(leader: MemberId | undefined, now: number): void {
    if (this.replication !== undefined) this.renewalsUntil = Math.max(this.renewalsUntil, now)
    if (leader !== undefined) this.#attempts = 0
    this.replication = undefined
    this.#election = undefined
    this.leader = leader
  }

  #standSoon(now: number): void {
    this.#timeout = Math.min(this.#timeout, now + this.#options.random() * JITTER_MS)
  }

  /** Grows with each election that fails, until it fits the network and the disks. */
  #retryMs(): number {
    return JITTER_MS * 2 ** Math.min(this.#attempts + 1, 4) * (1 + this.#options.random())
  }
}
