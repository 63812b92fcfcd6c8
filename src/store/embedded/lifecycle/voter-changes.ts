// The leader's care of the voters: it opens a new cluster, promotes members that have caught up,
// and drops those that leave or stay down. One change is under way at a time.

import { type SeedNodes, seedsAmong } from '../../../cluster/peers.js'
import { includes, isMajority, type MemberId, type Voter } from '../../../raft/configuration.js'
import type { Replication } from '../../../raft/replication.js'
import { type Contact, type Roster, voterOf } from '../peer-table.js'
import type { Replica } from '../replica.js'
import type { LeaseClock } from '../state/lessor.js'
import { chooseVoters, sameVoters } from './voter-choice.js'

/** A voter keeps its seat for this long after its connection is lost: one redial. */
const ABSENCE_MS = 1000
/** A member that is further behind than this would hold up commits if it voted. */
const BEHIND_BYTES = 4 * 1024 * 1024

export class VoterChanges {
  /** Voters that an operator wants dropped. */
  readonly #forgotten = new Set<MemberId>()
  /** No change is under way or due. */
  settled = false
  /** The members that might vote once they have caught up. */
  readonly behind = new Set<MemberId>()
  readonly #replica: Replica
  readonly #replication: Replication
  readonly #roster: Roster
  readonly #seeds: () => Iterable<SeedNodes>
  readonly #absentSince = new Map<MemberId, number>()
  #judgedVersion = -1

  constructor(
    replica: Replica,
    replication: Replication,
    roster: Roster,
    seeds: () => Iterable<SeedNodes>,
  ) {
    this.#replica = replica
    this.#replication = replication
    this.#roster = roster
    this.#seeds = seeds
  }

  forget(id: MemberId): void {
    if (this.#forgotten.has(id)) return
    this.#forgotten.add(id)
    this.settled = false
  }

  review(leases: LeaseClock, now: number): void {
    const { raft, applied } = this.#replica
    const { version } = this.#roster
    if (this.settled && this.behind.size === 0 && version === this.#judgedVersion) return
    this.#judgedVersion = version
    this.settled = false
    const { voters, outgoing, founders } = raft.log.configuration
    if (outgoing !== undefined || applied.index < raft.log.configurationIndex) return
    const present = this.#present(voters)
    if (founders !== undefined && this.#seedsAmong(present) < founders) return
    const chosen = chooseVoters({ voters, present, excused: this.#excused })
    const patient = this.#mayReturn(voters, chosen, now)
    if (chosen.length === 0 || (sameVoters(chosen, voters) && founders === undefined)) {
      this.settled = true
      return
    }
    // Either of two voters may have kept its names past its lease. A third would end that.
    const renewing =
      voters.length === 2 &&
      chosen.length > 2 &&
      leases.awaitsRenewals(this.#replication.confirmed(), now)
    if (patient || renewing) return
    if (!isMajority({ voters }, (id) => present.has(id))) return
    raft.propose({ type: 'voters', configuration: { voters: chosen, outgoing: voters } })
  }

  #present(voters: readonly Voter[]): Map<MemberId, Voter> {
    const present = new Map<MemberId, Voter>()
    this.behind.clear()
    for (const contact of [this.#roster.own, ...this.#roster.members.values()]) {
      if (contact.peer.hidden) continue
      const id = contact.card.member
      if (includes(voters, id) || this.#caughtUp(id)) present.set(id, voterOf(contact))
      else if (contact.peer.address !== undefined) this.behind.add(id)
    }
    return present
  }

  #caughtUp(id: MemberId): boolean {
    const { raft } = this.#replica
    if (id === raft.id) return true
    const synced = this.#replication.followers.get(id)?.synced ?? 0
    const enough = Math.max(this.#replication.firstIndex, raft.log.base.index)
    return synced >= enough && raft.log.bytesBetween(synced, raft.commit) < BEHIND_BYTES
  }

  #seedsAmong(present: ReadonlyMap<MemberId, Voter>): number {
    const joined = [...present.keys()].map((id) => (this.#roster.find(id) as Contact).peer)
    return seedsAmong(this.#seeds(), joined)
  }

  /** Whether the choice drops a voter that has only just gone missing. */
  #mayReturn(voters: readonly Voter[], chosen: readonly Voter[], now: number): boolean {
    let recent = false
    for (const voter of voters) {
      if (this.#roster.find(voter.id) !== undefined) {
        this.#absentSince.delete(voter.id)
        this.#forgotten.delete(voter.id)
        continue
      }
      const since = this.#absentSince.get(voter.id) ?? now
      this.#absentSince.set(voter.id, since)
      recent ||= now - since < ABSENCE_MS && !includes(chosen, voter.id) && !this.#excused(voter)
    }
    return recent && !voters.some(this.#isLeaving)
  }

  readonly #isLeaving = ({ id }: Voter): boolean => this.#roster.find(id)?.card.leaving === 'vote'

  readonly #excused = (voter: Voter): boolean => {
    const contact = this.#roster.find(voter.id)
    if (contact === undefined) {
      const replaced = this.#roster.visible().some(({ peer, card }) => {
        return peer.name === voter.name && card.member !== voter.id
      })
      return replaced || this.#forgotten.has(voter.id) || this.#roster.provesGone(voter)
    }
    const { leaving } = contact.card
    const seated = includes(this.#replica.raft.log.configuration.voters, voter.id)
    return contact.peer.hidden || leaving === 'vote' || (leaving === 'lead' && !seated)
  }
}
