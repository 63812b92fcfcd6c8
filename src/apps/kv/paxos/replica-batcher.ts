// Sends a coordinator's Paxos requests of one tick to the replicas, in one call to each.
//
// Requests are hedged. Where a quorum is enough, only the replicas that have lately been fastest
// are asked at once. The others are asked within HEDGE_MS, or as soon as any replica refuses, so
// they handle many requests with one call and one sync. Each replica gets its PREPARE, READ and
// ACCEPT requests in order.

import { after, coalesce, runAs } from '../../../kit/index.js'
import { callMember } from '../client/routing.js'
import type { Replica } from '../replica.js'
import {
  ACCEPT,
  type AcceptorRequests,
  type AcceptorStep,
  type AcceptorVote,
  CONFIRM,
  NO_REPLY,
  NOT_SENT,
  voteOnAll,
} from './acceptor.js'
import type { Epoch } from './epoch.js'
import type { QuorumRound } from './quorum.js'

const BATCH_BYTES = 2 ** 20
const REQUEST_BYTES = 32
const HEDGE_MS = 10
/** This timeout is for a replica whose disk hangs. A replica that is down is noticed sooner. */
const CALL_OPTIONS = { timeout: 10_000 }

/** The requests that wait to go to one replica. CONFIRMs need no sync, and get their own batch. */
class Batch {
  readonly voter: string
  requests: AcceptorRequests = []
  rounds: QuorumRound[] = []
  bytes = 0
  writes = false
  urgent = false
  /** How long the replica's last call took, or Infinity if it refused a request. */
  tookMs = 0
  /** When the replica's oldest unanswered call was sent. */
  askedAt: number | undefined = undefined

  constructor(voter: string) {
    this.voter = voter
  }
}

export class ReplicaBatcher {
  readonly #replica: Replica
  readonly #confirmations = new Map<string, Batch>()
  readonly #others = new Map<string, Batch>()
  readonly #unsent = new Set<Batch>()

  constructor(replica: Replica) {
    this.#replica = replica
  }

  /** Queues the round's request for each voter. No vote is counted before this returns. */
  add(
    round: QuorumRound,
    step: AcceptorStep,
    { range, placement, number: epoch }: Epoch,
    key = '',
    record?: Buffer,
  ): void {
    const batches = round.voters.map((voter) => this.#batchFor(voter, step))
    const all = round.listener.wantsAll || placement.move?.joint === true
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
    // Every round waits for the coordinator's own vote, so its replica counts as the fastest.
    if (voter === this.#replica.member) batch.tookMs = -1
    return batch
  }

  readonly #sendUrgentSoon = coalesce(
    (task) => this.#replica.runtime.scheduler.defer(task),
    () => {
      for (const batch of this.#unsent) if (batch.urgent) this.#send(batch)
      if (this.#unsent.size > 0) this.#hedgeLater()
    },
  )

  readonly #hedgeLater = coalesce(
    (task) => after(this.#replica.actor, HEDGE_MS, task),
    () => {
      const now = this.#replica.runtime.env.clock.monotonic()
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
    const { actor } = this.#replica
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
    const count = (votes: AcceptorVote[] | number = NO_REPLY): void => {
      if (!actor.isLive()) return
      const refused = typeof votes === 'number' || votes.some((vote) => typeof vote === 'number')
      batch.askedAt = undefined
      batch.tookMs = refused ? Number.POSITIVE_INFINITY : clock.monotonic() - sentAt
      if (refused) this.#sendAll()
      for (let index = 0; index < rounds.length; index++) {
        const vote = typeof votes === 'number' ? votes : (votes[index] as AcceptorVote)
        if (writes && typeof vote === 'number' && vote !== NOT_SENT) this.#replica.noteMiss()
        rounds[index]?.count(voter, vote)
      }
    }
    runAs(actor, () => this.#call(voter, requests).then(count, () => count(NO_REPLY)))
  }

  #call(voter: string, requests: AcceptorRequests): Promise<AcceptorVote[] | number | undefined> {
    const { actor, view, storage } = this.#replica
    if (voter === storage.member) return Promise.resolve(voteOnAll(storage, requests))
    const call = { member: voter, method: 'vote', arg: requests } as const
    const votes = callMember(actor, view, call, CALL_OPTIONS)
    return (votes as Promise<AcceptorVote[] | undefined> | undefined) ?? Promise.resolve(NOT_SENT)
  }
}

/** Whether the replicas that are faster than this one are too few for a majority. */
function isInFastestQuorum(batch: Batch, batches: readonly Batch[]): boolean {
  let ahead = 0
  for (const { tookMs, voter } of batches) {
    if (tookMs < batch.tookMs || (tookMs === batch.tookMs && voter < batch.voter)) ahead++
  }
  return ahead * 2 <= batches.length
}
