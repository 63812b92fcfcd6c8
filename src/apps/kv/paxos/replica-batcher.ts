// Carries a coordinator's requests to the replicas: one call to each for all that a proposer has asked.
//
// Where a majority is enough, only the replicas that have lately been quickest are asked at once.
// The others are asked a few milliseconds later, or as soon as anyone refuses, so that they get many
// requests for one call and one sync. Each replica gets its writes and fences in the order asked.

import { type Actor, after, coalesce, runAs } from '../../../kit/index.js'
import { callMember } from '../client/routing.js'
import type { MembershipView } from '../ring/membership.js'
import type { Storage } from '../storage/storage.js'
import {
  ACCEPT,
  type AcceptorRequests,
  type AcceptorStep,
  CONFIRM,
  NO_REPLY,
  NOT_SENT,
  type Vote,
  voteOnAll,
} from './acceptor.js'
import type { Epoch } from './epoch.js'
import type { QuorumRound } from './quorum.js'

const BATCH_BYTES = 2 ** 20
const REQUEST_BYTES = 32
const HEDGE_MS = 10
/** A replica that is down is noticed sooner. This is for one whose disk hangs. */
const CALL_OPTIONS = { timeout: 10_000 }

/** The way to one replica, for confirmations or for all else. */
class Batch {
  readonly voter: string
  requests: AcceptorRequests = []
  rounds: QuorumRound[] = []
  bytes = 0
  writes = false
  urgent = false
  /** How long its last batch took, or Infinity if that was refused. */
  tookMs = 0
  /** Since when it has owed an answer. */
  askedAt: number | undefined = undefined

  constructor(voter: string) {
    this.voter = voter
  }
}

export class ReplicaBatcher {
  readonly #actor: Actor
  readonly #storage: Storage
  readonly #view: MembershipView
  readonly #missed: () => void
  readonly #confirmations = new Map<string, Batch>()
  readonly #others = new Map<string, Batch>()
  readonly #unsent = new Set<Batch>()

  /** `missed` is told when a replica may lack a write. */
  constructor(actor: Actor, storage: Storage, view: MembershipView, missed: () => void) {
    this.#actor = actor
    this.#storage = storage
    this.#view = view
    this.#missed = missed
  }

  /** No vote is counted within this call. */
  add(
    round: QuorumRound,
    step: AcceptorStep,
    { range, placement, number: epoch }: Epoch,
    key = '',
    record?: Buffer,
  ): void {
    const batches = round.voters.map((voter) => this.#batchFor(voter, step))
    const all = round.wantsAll || placement.move?.joint === true
    for (const batch of batches) {
      batch.requests.push(step, range, placement.since, epoch, key, record)
      batch.rounds.push(round)
      batch.bytes += REQUEST_BYTES + key.length + (record?.length ?? 0)
      batch.writes ||= step === ACCEPT
      batch.urgent ||= all || isInFastestQuorum(batch, batches)
      this.#unsent.add(batch)
      if (batch.bytes >= BATCH_BYTES) this.#send(batch)
    }
    this.#sendUrgentSoon()
  }

  #batchFor(voter: string, step: AcceptorStep): Batch {
    const batches = step === CONFIRM ? this.#confirmations : this.#others
    let batch = batches.get(voter)
    if (batch === undefined) {
      batch = new Batch(voter)
      batches.set(voter, batch)
    }
    // A round waits for the coordinator's own vote in any case.
    if (voter === this.#storage.member) batch.tookMs = -1
    return batch
  }

  readonly #sendUrgentSoon = coalesce(
    (task) => this.#actor.runtime.scheduler.defer(task),
    () => {
      for (const batch of this.#unsent) if (batch.urgent) this.#send(batch)
      if (this.#unsent.size > 0) this.#hedgeLater()
    },
  )

  readonly #hedgeLater = coalesce(
    (task) => after(this.#actor, HEDGE_MS, task),
    () => {
      const now = this.#actor.runtime.env.clock.monotonic()
      // A replica that has stopped answering must not go on counting as fast.
      for (const batch of [...this.#confirmations.values(), ...this.#others.values()]) {
        batch.tookMs = Math.max(batch.tookMs, now - (batch.askedAt ?? now))
      }
      this.#sendAll()
    },
  )

  #sendAll(): void {
    for (const batch of this.#unsent) this.#send(batch)
  }

  #send(batch: Batch): void {
    const actor = this.#actor
    const { voter, requests, rounds, writes } = batch
    this.#unsent.delete(batch)
    batch.requests = []
    batch.rounds = []
    batch.bytes = 0
    batch.writes = false
    batch.urgent = false
    const { clock } = actor.runtime.env
    const sentAt = clock.monotonic()
    batch.askedAt ??= sentAt
    const count = (votes: Vote[] | number = NO_REPLY): void => {
      if (!actor.isLive()) return
      const refused = typeof votes === 'number' || votes.some((vote) => typeof vote === 'number')
      batch.askedAt = undefined
      batch.tookMs = refused ? Number.POSITIVE_INFINITY : clock.monotonic() - sentAt
      if (refused) this.#sendAll()
      for (let index = 0; index < rounds.length; index++) {
        const vote = typeof votes === 'number' ? votes : (votes[index] as Vote)
        if (writes && typeof vote === 'number' && vote !== NOT_SENT) this.#missed()
        rounds[index]?.count(voter, vote)
      }
    }
    runAs(actor, () => this.#call(voter, requests).then(count, () => count(NO_REPLY)))
  }

  #call(voter: string, requests: AcceptorRequests): Promise<Vote[] | number | undefined> {
    if (voter === this.#storage.member) return Promise.resolve(voteOnAll(this.#storage, requests))
    const call = { member: voter, method: 'vote', arg: requests } as const
    const votes = callMember(this.#actor, this.#view, call, CALL_OPTIONS)
    return (votes as Promise<Vote[] | undefined> | undefined) ?? Promise.resolve(NOT_SENT)
  }
}

/** Whether those that are ahead of it are no majority. */
function isInFastestQuorum(batch: Batch, batches: readonly Batch[]): boolean {
  let ahead = 0
  for (const { tookMs, voter } of batches) {
    if (tookMs < batch.tookMs || (tookMs === batch.tookMs && voter < batch.voter)) ahead++
  }
  return ahead * 2 <= batches.length
}
