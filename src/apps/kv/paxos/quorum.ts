// One question to the replicas of a range, and the count of their votes.

import { isQuorum, type Placement } from '../ring/ring.js'
import { NO_REPLY, type Vote } from './acceptor.js'

export interface RoundListener {
  /** Whether it waits for more than a majority. */
  readonly wantsAll: boolean
  /** Once: a majority has agreed, or no longer can. */
  decided(round: QuorumRound): void
  /** Once, after that: every vote is in. */
  closed(round: QuorumRound): void
}

export class QuorumRound {
  readonly voters: readonly string[]
  /** By voter; `undefined` until it has come. */
  readonly votes: (Vote | undefined)[] = []
  readonly agreed: string[] = []
  /** `undefined` until it is decided. */
  reached: boolean | undefined = undefined
  readonly #placement: Placement
  readonly #listener: RoundListener
  /** The coordinator's own place among the voters. It goes by its own copy, so it waits for that. */
  readonly #own: number
  #missing: number

  constructor(
    placement: Placement,
    voters: readonly string[],
    own: string,
    listener: RoundListener,
  ) {
    this.voters = voters
    this.#placement = placement
    this.#listener = listener
    this.#own = voters.indexOf(own)
    this.#missing = voters.length
  }

  get wantsAll(): boolean {
    return this.#listener.wantsAll
  }

  get unanimous(): boolean {
    return this.agreed.length === this.voters.length
  }

  /** Whether it is certain that no replica has done what was asked. */
  get noneApplied(): boolean {
    return this.#missing === 0 && this.agreed.length === 0 && !this.votes.includes(NO_REPLY)
  }

  /** The highest epoch for whose sake a replica refused. */
  get rival(): number {
    let rival = 0
    for (const vote of this.votes) if (typeof vote === 'number' && vote > rival) rival = vote
    return rival
  }

  count(voter: string, vote: Vote): void {
    this.votes[this.voters.indexOf(voter)] = vote
    this.#missing--
    if (typeof vote !== 'number') this.agreed.push(voter)
    if (this.reached === undefined) this.#decide()
    if (this.#missing === 0) this.#listener.closed(this)
  }

  #decide(): void {
    if (this.#own >= 0 && this.votes[this.#own] === undefined) return
    if (isQuorum(this.#placement, this.agreed)) this.reached = true
    else if (this.agreed.length + this.#missing === this.voters.length) return
    else {
      const willing = this.voters.filter((_, index) => typeof this.votes[index] !== 'number')
      if (isQuorum(this.#placement, willing)) return
      this.reached = false
    }
    this.#listener.decided(this)
  }
}
