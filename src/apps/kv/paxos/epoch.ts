// Paxos phase 1 for one range. An epoch is a ballot number. It becomes active once a quorum has
// promised it to this coordinator, and from then on no write of a lower epoch can reach a quorum.
// An epoch is never resumed: the coordinator prepares a new one after a restart, a change of the
// placement, or a write whose outcome is unknown.

import { type Placement, votersOf } from '../ring/ring.js'
import { type AcceptorStep, PREPARE, type PromiseReply } from './acceptor.js'
import type { KvCoordinator } from './coordinator.js'
import { QuorumRound, type RoundListener } from './quorum.js'

export class Epoch implements RoundListener {
  readonly range: number
  readonly number: number
  readonly placement: Placement
  readonly voters: readonly string[]
  readonly prepare: QuorumRound
  readonly wantsAll = true
  /** Resolves once every vote on the PREPARE has been counted. */
  readonly allReplied: Promise<void>
  state: 'preparing' | 'active' | 'ended' = 'preparing'
  /** Whether the coordinator's own replica has promised, and so has every write of this epoch. */
  hasLocalCopy = false
  /** Whether all replicas have the same records of lower epochs, so no other can turn up. */
  replicasInSync = false
  /** The highest epoch of another coordinator that a refusal has named. */
  rival = 0
  readonly #coordinator: KvCoordinator
  readonly #waiting: (() => void)[] = []
  #resolveAllReplied!: () => void

  constructor(range: number, placement: Placement, number: number, coordinator: KvCoordinator) {
    this.range = range
    this.placement = placement
    this.number = number
    this.voters = votersOf(placement)
    this.#coordinator = coordinator
    this.prepare = this.send(this, PREPARE)
    this.allReplied = new Promise((resolve) => {
      this.#resolveAllReplied = resolve
    })
  }

  /** Calls `resume` once the PREPARE has succeeded or failed. */
  onPrepared(resume: () => void): void {
    this.#waiting.push(resume)
  }

  send(listener: RoundListener, step: AcceptorStep, key?: string, record?: Buffer): QuorumRound {
    const { replica, batcher } = this.#coordinator
    const round = new QuorumRound(this, replica.member, listener)
    batcher.add(round, step, this, key, record)
    return round
  }

  /** Ends this epoch if a replica has refused the round for a higher one. */
  endIfSuperseded(round: QuorumRound): void {
    if (round.unanimous || round.rival <= this.number) return
    this.rival = Math.max(this.rival, round.rival)
    this.state = 'ended'
  }

  decided(prepare: QuorumRound): void {
    const { storage } = this.#coordinator.replica
    this.rival = prepare.rival
    this.hasLocalCopy = prepare.agreed.includes(storage.member)
    if (this.state === 'preparing') this.state = prepare.reached ? 'active' : 'ended'
    for (const { time } of promisesOf(prepare)) storage.digests.observe(time)
    this.#compareReplicas(prepare)
    for (const resume of this.#waiting.splice(0)) resume()
  }

  closed(prepare: QuorumRound): void {
    this.rival = Math.max(this.rival, prepare.rival)
    this.#compareReplicas(prepare)
    this.#resolveAllReplied()
  }

  #compareReplicas(prepare: QuorumRound): void {
    // If the move was joint and is copying again, a newcomer has no vote but may have higher
    // records. Equal digests among the voters then prove nothing.
    const { move, fenced } = this.placement
    if (move?.joint === false && fenced > move.began) return
    if (!prepare.unanimous) return
    const copies = promisesOf(prepare).map(({ digest, floor }) => `${digest} ${floor}`)
    this.replicasInSync = new Set(copies).size === 1
  }
}

function promisesOf({ votes }: QuorumRound): PromiseReply[] {
  return votes.filter((vote) => typeof vote === 'object') as PromiseReply[]
}
