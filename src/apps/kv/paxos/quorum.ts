// One request to the replicas of a range, and the count of their votes.

import { isQuorum, type Placement } from '../ring/ring.js'
import { type AcceptorVote, NO_REPLY } from './acceptor.js'
import type { Epoch } from './epoch.js'

export interface RoundListener {
  /** Whether to ask all replicas at once, and not only the fastest quorum. */
  readonly wantsAll: boolean
  /** Called once, when a quorum has agreed or no longer can. */
  decided(round: QuorumRound): void
  /** Called once, after `decided`, when every vote has been counted. */
  closed(round: QuorumRound): void
}

export class QuorumRound {
  readonly voters: readonly string[]
  /** In the order of `voters`; `undefined` for a vote that is outstanding. */
  readonly votes: (AcceptorVote | undefined)[] = []
  readonly listener: RoundListener
  readonly agreed: string[] = []
  /** Whether a quorum has agreed; `undefined` until the round is decided. */
  reached: boolean | undefined = undefined
  readonly #placement: Placement
  /** The coordinator's index in `voters`. It reads locally, so a round waits for that vote. */
  readonly #own: number
  #missing: number

  constructor({ placement, voters }: Epoch, own: string, listener: RoundListener) {
    this.voters = voters
    this.#placement = placement
    this.listener = listener
    this.#own = voters.indexOf(own)
    this.#missing = voters.length
  }

  get unanimous(): boolean {
    return this.agreed.length === this.voters.length
  }

  /** Whether it is certain that no replica has applied the request. */
  get noneApplied(): boolean {
    return this.#missing === 0 && this.agreed.length === 0 && !this.votes.includes(NO_REPLY)
  }

  /** The highest promised epoch that a refusal has named, or 0. */
  get rival(): number {
    let rival = 0
    for (const vote of this.votes) if (typeof vote === 'number' && vote > rival) rival = vote
    return rival
  }

  count(voter: string, vote: AcceptorVote): void {
    this.votes[this.voters.indexOf(voter)] = vote
    this.#missing--
    if (typeof vote !== 'number') this.agreed.push(voter)
    if (this.reached === undefined) this.#decide()
    if (this.#missing === 0) this.listener.closed(this)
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
    this.listener.decided(this)
  }
}
