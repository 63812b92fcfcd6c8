// Coordinates the reads and writes at QUORUM and ALL that reach this member. Each key is a Paxos
// register. As in Multi-Paxos, phase 1 runs once for a whole range (epoch.ts), and phase 2 once for
// each batch of requests to a key (proposer.ts). The requests are therefore linearizable even if
// another member coordinates the same range, and whatever the clocks say.

import { after, Condition } from '../../../kit/index.js'
import type { Replica } from '../replica.js'
import type { KvAnswer, KvRequest } from '../requests.js'
import type { Ring } from '../ring/ring.js'
import { RANGES } from '../ring/vnodes.js'
import { PROMISED } from '../storage/range-metadata.js'
import { DISK_FULL } from './acceptor.js'
import { Epoch } from './epoch.js'
import { PendingRequest } from './pending-request.js'
import { Proposer } from './proposer.js'
import type { QuorumRound } from './quorum.js'
import { ReplicaBatcher } from './replica-batcher.js'

const MOST_PENDING_BYTES = 512 * 2 ** 20
const REQUEST_BYTES = 1024
const RESUBMIT_MS = 50

export class KvCoordinator {
  readonly replica: Replica
  readonly batcher: ReplicaBatcher
  readonly #epochs = new Array<Epoch | undefined>(RANGES)
  readonly #proposers = new Map<string, Proposer>()
  readonly #drained = new Condition()
  #pendingBytes = 0

  constructor(replica: Replica) {
    this.replica = replica
    this.batcher = new ReplicaBatcher(replica)
  }

  /** Waits until no request is pending, for at most `ms`. */
  async drain(ms: number): Promise<void> {
    const isDrained = (): boolean => this.#pendingBytes === 0
    await this.#drained.waitInCall(this.replica.actor, undefined, isDrained, ms)
  }

  submit(request: KvRequest, reply: (answer: KvAnswer) => void): void {
    if (this.#pendingBytes > MOST_PENDING_BYTES) {
      const { name } = this.replica.runtime.origin
      const detail = `${name} has 512 MiB of requests waiting; send fewer at once`
      reply({ code: 'overloaded', detail })
    } else {
      this.#pendingBytes += weightOf(request)
      this.#enqueue(new PendingRequest(this, request, reply))
    }
  }

  /** Retries a request at ALL that a quorum has accepted, but not every replica. */
  resubmit(pending: PendingRequest, round: QuorumRound): void {
    if (pending.wrote && round.votes.includes(DISK_FULL)) pending.refuse(round)
    else this.afterJitter(RESUBMIT_MS, () => this.#enqueue(pending))
  }

  finished(request: KvRequest, answer: KvAnswer): void {
    this.#pendingBytes -= weightOf(request)
    this.replica.activity.record(request, answer)
    if (this.#pendingBytes === 0) this.#drained.notify()
  }

  /** The range's current epoch, or a new one. It may still be preparing. */
  epochFor(range: number): Epoch {
    const epoch = this.#epochs[range]
    const { since } = (this.replica.view.ring as Ring).placementOf(range)
    const isCurrent = epoch?.placement.since === since && epoch.state !== 'ended'
    return isCurrent ? epoch : this.#renew(range)
  }

  /** Prepares an epoch under which nothing will be written, for tombstone GC. */
  reserveEpoch(range: number): Epoch {
    const epoch = this.#renew(range)
    epoch.state = 'ended'
    return epoch
  }

  roundOf(key: string): QuorumRound | undefined {
    return this.#proposers.get(key)?.round
  }

  /** Ends the key's proposer, and starts another for the requests that came meanwhile. */
  release(key: string, { next }: Proposer): void {
    if (next.length === 0) this.#proposers.delete(key)
    else this.#begin(key, next)
  }

  /** Runs `action` after 50% to 100% of `ms`, so that duelling proposers fall out of step. */
  afterJitter(ms: number, action: () => void): void {
    after(this.replica.actor, (ms * (1 + this.replica.runtime.env.random())) / 2, action)
  }

  #renew(range: number): Epoch {
    const last = this.#epochs[range]
    if (last !== undefined) last.state = 'ended'
    const promised = this.replica.storage.metadata(range, PROMISED)
    const highest = Math.max(last?.number ?? 0, last?.rival ?? 0, promised)
    const placement = (this.replica.view.ring as Ring).placementOf(range)
    const epoch = new Epoch(range, placement, highest + 1, this)
    this.#epochs[range] = epoch
    this.replica.activity.counters.epochs++
    return epoch
  }

  #enqueue(pending: PendingRequest): void {
    const { key } = pending.request
    const proposer = this.#proposers.get(key)
    if (proposer === undefined) this.#begin(key, [pending])
    else proposer.next.push(pending)
  }

  #begin(key: string, batch: PendingRequest[]): void {
    const proposer = new Proposer(this, batch)
    this.#proposers.set(key, proposer)
    proposer.attempt()
  }
}

function weightOf({ value, expected }: KvRequest): number {
  return REQUEST_BYTES + (value?.length ?? 0) + (expected?.length ?? 0)
}
