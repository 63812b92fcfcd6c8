// The leader's configuration changes: it completes a bootstrap, promotes learners that have caught
// up, and removes voters that leave or stay down. One change is under way at a time.

import { type Peers, seedsAmong } from '../../../cluster/peers.js'
import { includes, isMajority, type MemberId, type Voter } from '../../../raft/configuration.js'
import type { RaftReplication } from '../../../raft/replication.js'
import type { RaftMember } from '../member.js'
import { type PeerTable, type StorePeer, voterOf } from '../peer-table.js'
import type { StorePayload } from '../state/commands.js'
import type { Lessor } from '../state/lessor.js'
import type { StoreCopy } from '../store-copy.js'
import { chooseVoters } from './voter-choice.js'

/** A voter is not replaced for this long after its connection is lost: time for one redial. */
const ABSENCE_MS = 1000
/** A learner that lags by more than this would hold up commits if it were promoted. */
const BEHIND_BYTES = 4 * 1024 * 1024

export class VoterChanges {
  /** The voters that `rookery cluster forget` has named. */
  readonly #forgotten = new Set<MemberId>()
  /** No change is under way or due. */
  settled = false
  /** The learners that may be promoted once they have caught up. */
  readonly behind = new Set<MemberId>()
  readonly #copy: StoreCopy
  readonly #replication: RaftReplication<StorePayload>
  readonly #peerTable: PeerTable
  readonly #peers: Peers
  readonly #absentSince = new Map<MemberId, number>()
  #reviewedVersion = -1

  constructor({ copy, host }: RaftMember, replication: RaftReplication<StorePayload>) {
    this.#copy = copy
    this.#replication = replication
    this.#peerTable = host.peerTable
    this.#peers = host.peers
  }

  forget(id: MemberId): void {
    if (!this.#forgotten.has(id)) this.settled = false
    this.#forgotten.add(id)
  }

  review(lessor: Lessor, now: number): void {
    const { raft, applied } = this.#copy
    const { version } = this.#peerTable
    if (this.settled && this.behind.size === 0 && version === this.#reviewedVersion) return
    this.#reviewedVersion = version
    this.settled = false
    const { voters, outgoing, founders } = raft.log.configuration
    if (outgoing !== undefined || applied.index < raft.log.configurationIndex) return
    const present = this.#present(voters)
    if (founders !== undefined && this.#seedsAmong(present) < founders) return
    const chosen = chooseVoters(voters, present, this.#excluded)
    const awaitsReturn = this.#mayReturn(voters, chosen, now)
    const unchanged = founders === undefined && JSON.stringify(chosen) === JSON.stringify(voters)
    if (chosen.length === 0 || unchanged) {
      this.settled = true
      return
    }
    // Each of two voters is indispensable, so it may have kept its locks without renewing its
    // lease. A third voter ends that, so the holders get time to renew first.
    const renewing =
      voters.length === 2 &&
      chosen.length > 2 &&
      lessor.awaitsRenewals(this.#replication.confirmed(), now)
    if (awaitsReturn || renewing) return
    if (!isMajority({ voters }, (id) => present.has(id))) return
    raft.propose({ type: 'voters', configuration: { voters: chosen, outgoing: voters } })
  }

  #present(voters: readonly Voter[]): Map<MemberId, Voter> {
    const present = new Map<MemberId, Voter>()
    this.behind.clear()
    for (const node of [this.#peerTable.own, ...this.#peerTable.members.values()]) {
      if (node.peer.hidden) continue
      const id = node.status.member
      if (includes(voters, id) || this.#caughtUp(id)) present.set(id, voterOf(node))
      else if (node.peer.address !== undefined) this.behind.add(id)
    }
    return present
  }

  #caughtUp(id: MemberId): boolean {
    const { raft } = this.#copy
    if (id === raft.id) return true
    const synced = this.#replication.followers.get(id)?.synced ?? 0
    const enough = Math.max(this.#replication.firstIndex, raft.log.base.index)
    return synced >= enough && raft.log.bytesBetween(synced, raft.commit) < BEHIND_BYTES
  }

  #seedsAmong(present: ReadonlyMap<MemberId, Voter>): number {
    const joined = [...present.keys()].map((id) => (this.#peerTable.find(id) as StorePeer).peer)
    return seedsAmong(this.#peers.seeds().values(), joined)
  }

  /** Whether the choice drops a voter that has only just gone missing. */
  #mayReturn(voters: readonly Voter[], chosen: readonly Voter[], now: number): boolean {
    let recent = false
    for (const voter of voters) {
      if (this.#peerTable.find(voter.id) !== undefined) {
        this.#absentSince.delete(voter.id)
        this.#forgotten.delete(voter.id)
        continue
      }
      const since = this.#absentSince.get(voter.id) ?? now
      this.#absentSince.set(voter.id, since)
      recent ||= now - since < ABSENCE_MS && !includes(chosen, voter.id) && !this.#excluded(voter)
    }
    return recent && !voters.some(({ id }) => this.#peerTable.find(id)?.status.leaving === 'vote')
  }

  readonly #excluded = (voter: Voter): boolean => {
    const node = this.#peerTable.find(voter.id)
    if (node === undefined) {
      const replaced = this.#peerTable
        .visible()
        .some(({ peer, status }) => peer.name === voter.name && status.member !== voter.id)
      return replaced || this.#forgotten.has(voter.id) || this.#peerTable.provesGone(voter)
    }
    const { leaving } = node.status
    const isVoter = includes(this.#copy.raft.log.configuration.voters, voter.id)
    return node.peer.hidden || leaving === 'vote' || (leaving === 'lead' && !isVoter)
  }
}
