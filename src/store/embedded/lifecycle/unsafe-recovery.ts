// Recovery from the permanent loss of a majority, like etcd's --force-new-cluster.
//
// A survivor that was in every quorum has every committed entry. If the other voter is provably
// gone, the survivor continues alone at once, in the same cluster, and nothing is lost.
//
// Otherwise the cluster is rebuilt. Entries may be lost, and with them locks that are still held.
// So the most up-to-date survivor waits until every lease has expired, and then founds a new
// cluster on its own log. The others move to it as in a merge. The wait begins only once no other
// survivor is indispensable, since such a node keeps its locks without a lease.

import { allVoters, type Voter } from '../../../raft/configuration.js'
import { comparePositions } from '../../../raft/log.js'
import type { ClusterInfo, PeerStatus } from '../member-status.js'
import type { PeerTable, StorePeer } from '../peer-table.js'
import type { StoreCopy } from '../store-copy.js'

/** A cluster's first revision is its founding time in µs, and revisions rise slower than that. */
export const REVISIONS_PER_MS = 1000
/** The revision jump with disks: a restarted survivor cannot tell how long the others went on. */
const DURABLE_JUMP = 2n ** 40n
const MIN_JUMP_MS = 100
/** The default `lease` option, which a node that no survivor has heard of may have. */
const MIN_WAIT_MS = 5000

/** The survivor that is to rebuild. Nodes that see the same statuses choose the same one. */
export function bestSurvivor(survivors: readonly StorePeer[]): StorePeer | undefined {
  // If the voters have disks, a survivor with a disk comes first: the others give up their logs.
  const diskRank = ({ disk, configuration }: PeerStatus): number =>
    Number(disk || !configuration?.voters.some((voter) => voter.disk))
  return survivors.toSorted(
    ({ status: a }, { status: b }) =>
      diskRank(b) - diskRank(a) ||
      Number(b.indispensable) - Number(a.indispensable) ||
      comparePositions(b, a) ||
      (a.member < b.member ? -1 : 1),
  )[0]
}

export class UnsafeRecovery {
  /** The names of the voters that an operator has declared lost. */
  declared: readonly string[] = []
  /** This node is the one to rebuild, and waits for the leases to expire. */
  underWay = false
  /** Another survivor rebuilds, so this node must not count on being indispensable. */
  yielded = false
  /** When every lease has expired, and the rebuild is due. */
  deadline = Number.POSITIVE_INFINITY
  readonly #copy: StoreCopy
  readonly #peerTable: PeerTable
  readonly #longestOption: () => number
  #waitingSince = Number.POSITIVE_INFINITY

  /** `longestOption` gives the longest `lease` option that this node has heard of. */
  constructor(copy: StoreCopy, peerTable: PeerTable, longestOption: () => number) {
    this.#copy = copy
    this.#peerTable = peerTable
    this.#longestOption = longestOption
  }

  review(now: number): 'continueAlone' | 'rebuild' | undefined {
    const { own } = this.#peerTable
    const { raft } = this.#copy
    const leaderless = own.status.standing === 'leaderless' && !own.peer.hidden
    const survivors = leaderless ? this.#peerTable.withLog() : []
    const others = survivors.filter((survivor) => survivor !== own)
    this.yielded = leaderless && (this.yielded || others.some(({ status }) => status.rebuilding))
    const lostMajority = leaderless && !raft.reachesMajority()
    if (lostMajority && this.#mayContinueAlone()) return 'continueAlone'
    this.underWay =
      lostMajority &&
      others.every(({ status }) => status.standing === 'leaderless') &&
      this.#peerTable.missing(raft.log.configuration).every((voter) => this.#isLost(voter)) &&
      bestSurvivor(survivors) === own
    const waits = this.underWay && !others.some(({ status }) => status.indispensable)
    this.#waitingSince = waits ? Math.min(this.#waitingSince, now) : Number.POSITIVE_INFINITY
    this.deadline = this.#waitingSince + this.#longestLease()
    return now >= this.deadline ? 'rebuild' : undefined
  }

  /**
   * Describes the rebuilt cluster. Nodes give up even their data for a rebuild with their `origin`.
   * A survivor that knows of no voter with a disk may have missed that such voters joined, so its
   * rebuild gets a new `origin`, and meets the others as an unrelated cluster.
   */
  nextCluster(id: string): ClusterInfo {
    const { cluster, raft } = this.#copy
    const keepsOrigin = allVoters(raft.log.configuration).some(({ disk }) => disk)
    const origin = keepsOrigin ? cluster.origin : id
    return { ...cluster, id, origin, rebuilds: cluster.rebuilds + 1 }
  }

  /** A revision above any that the lost voters can have reached. */
  nextRevision(now: number, wallClock: number): bigint {
    const { raft, state, applied, durable } = this.#copy
    const unseenMs = Math.max(MIN_JUMP_MS, Math.ceil(now - raft.leaderLeaseUntil))
    const jump = durable ? DURABLE_JUMP : BigInt(unseenMs * REVISIONS_PER_MS)
    const unapplied = BigInt(raft.log.bytesBetween(applied.index, raft.log.lastIndex))
    const byLog = state.revision + unapplied + jump
    const byClock = BigInt(Math.floor(wallClock)) * BigInt(REVISIONS_PER_MS)
    return byLog > byClock ? byLog : byClock
  }

  #mayContinueAlone(): boolean {
    const { raft } = this.#copy
    if (this.yielded || !raft.indispensable()) return false
    return raft.log
      .configurationsFrom(raft.commit)
      .flatMap(({ voters }) => voters)
      .every((voter) => voter.id === raft.id || this.#peerTable.provesGone(voter))
  }

  #isLost(voter: Voter): boolean {
    return this.declared.includes(voter.name) || this.#peerTable.provesGone(voter)
  }

  /** The lost voters may have granted leases that are not in this node's copy of the store. */
  #longestLease(): number {
    let longest = Math.max(MIN_WAIT_MS, this.#longestOption())
    for (const { ms } of this.#copy.state.leases.values()) longest = Math.max(longest, ms)
    return longest
  }
}
