// Making a new majority when the old one is lost for good.
//
// A survivor without which nothing could commit has every committed entry. If the other voter is
// provably gone, it carries on alone at once, in the same cluster, and nobody loses anything.
//
// Otherwise entries may be lost, and with them names that someone still holds. So the most advanced
// survivor waits until every lease has run out, and then founds a new cluster on its own log. The
// others cross over to it as in a merge. Before the wait begins, any other survivor that keeps its
// names without a lease must have given that up.

import { allVoters, type Voter } from '../../../raft/configuration.js'
import { comparePositions } from '../../../raft/log.js'
import type { Card, Cluster } from '../member-status.js'
import type { Contact, Roster } from '../peer-table.js'
import type { Replica } from '../replica.js'

/** Revisions count microseconds at first, and no store makes more than one in each. */
export const REVISIONS_PER_MS = 1000
/** A survivor that was restarted cannot tell for how long the others went on without it. */
const DURABLE_LEAP = 2n ** 40n
const SHORTEST_LEAP_MS = 100
/** The default `lease`, which a node may have that no survivor has heard of. */
const SHORTEST_WAIT_MS = 5000

/** The survivor that is to rebuild. Every node that sees the same cards names the same one. */
export function bestSurvivor(survivors: readonly Contact[]): Contact | undefined {
  // In a cluster with disks, a log in memory is no base for the others to give up theirs.
  const keeps = ({ disk, configuration }: Card): number =>
    Number(disk || !configuration?.voters.some((voter) => voter.disk))
  return survivors.toSorted(
    ({ card: a }, { card: b }) =>
      keeps(b) - keeps(a) ||
      Number(b.indispensable) - Number(a.indispensable) ||
      comparePositions(b, a) ||
      (a.member < b.member ? -1 : 1),
  )[0]
}

export class Rebuilding {
  /** The names of the voters that an operator has declared lost. */
  declared: readonly string[] = []
  /** This node is the one to rebuild, and waits for the moment. */
  underWay = false
  /** Another survivor rebuilds, so this node must not count on being indispensable. */
  yielded = false
  /** When the wait is over. */
  deadline = Number.POSITIVE_INFINITY
  readonly #replica: Replica
  readonly #roster: Roster
  readonly #longestOption: () => number
  #waitingSince = Number.POSITIVE_INFINITY

  /** `longestOption` gives the longest `lease` option that this node has heard of. */
  constructor(replica: Replica, roster: Roster, longestOption: () => number) {
    this.#replica = replica
    this.#roster = roster
    this.#longestOption = longestOption
  }

  /** The voters that this node does not reach. */
  missing(): Voter[] {
    const { configuration } = this.#replica.raft.log
    return allVoters(configuration).filter(({ id }) => this.#roster.find(id) === undefined)
  }

  review(now: number): 'carryOn' | 'rebuild' | undefined {
    const { own } = this.#roster
    const stranded = own.card.standing === 'leaderless' && !own.peer.hidden
    const survivors = stranded ? this.#roster.replicas() : []
    const others = survivors.filter((survivor) => survivor !== own)
    this.yielded = stranded && (this.yielded || others.some(({ card }) => card.rebuilding))
    const doomed = stranded && !this.#replica.raft.reachesMajority()
    if (doomed && this.#mayCarryOn()) return 'carryOn'
    this.underWay =
      doomed &&
      others.every(({ card }) => card.standing === 'leaderless') &&
      this.missing().every((voter) => this.#isLost(voter)) &&
      bestSurvivor(survivors) === own
    const waits = this.underWay && !others.some(({ card }) => card.indispensable)
    this.#waitingSince = waits ? Math.min(this.#waitingSince, now) : Number.POSITIVE_INFINITY
    this.deadline = this.#waitingSince + this.#longestLease()
    return now >= this.deadline ? 'rebuild' : undefined
  }

  /**
   * What remains of a cluster gives up even its data for an heir. A survivor that knows of no disks
   * may have missed their coming, so what it founds is no heir, and meets the rest as a stranger.
   */
  nextCluster(id: string): Cluster {
    const { cluster, raft } = this.#replica
    const isHeir = allVoters(raft.log.configuration).some(({ disk }) => disk)
    return { ...cluster, id, origin: isHeir ? cluster.origin : id, rebuilds: cluster.rebuilds + 1 }
  }

  /** Beyond any that the lost voters can have reached. */
  nextRevision(now: number, wallClock: number): bigint {
    const { raft, state, applied, durable } = this.#replica
    const unseenMs = Math.max(SHORTEST_LEAP_MS, Math.ceil(now - raft.renewalsUntil))
    const leap = durable ? DURABLE_LEAP : BigInt(unseenMs * REVISIONS_PER_MS)
    const unapplied = BigInt(raft.log.bytesBetween(applied.index, raft.log.lastIndex))
    const byLog = state.revision + unapplied + leap
    const byClock = BigInt(Math.floor(wallClock)) * BigInt(REVISIONS_PER_MS)
    return byLog > byClock ? byLog : byClock
  }

  #mayCarryOn(): boolean {
    const { raft } = this.#replica
    if (this.yielded || !raft.indispensable()) return false
    return raft.log
      .configurationsFrom(raft.commit)
      .flatMap(({ voters }) => voters)
      .every((voter) => voter.id === raft.id || this.#roster.provesGone(voter))
  }

  #isLost(voter: Voter): boolean {
    return this.declared.includes(voter.name) || this.#roster.provesGone(voter)
  }

  /** The lost voters may have granted leases that are not in this node's copy of the store. */
  #longestLease(): number {
    let longest = Math.max(SHORTEST_WAIT_MS, this.#longestOption())
    for (const { ms } of this.#replica.state.leases.values()) longest = Math.max(longest, ms)
    return longest
  }
}
