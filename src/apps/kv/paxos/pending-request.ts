import type { Timer, TimerHandler } from '../../../kit/index.js'
import { howManyAnswered, type KvAnswer, type KvRequest } from '../requests.js'
import { nameOf } from '../ring/vnodes.js'
import { DISK_FULL } from './acceptor.js'
import type { KvCoordinator } from './coordinator.js'
import type { QuorumRound } from './quorum.js'

/** A client's request, from its arrival at the coordinator until its answer or its timeout. */
export class PendingRequest implements TimerHandler {
  readonly request: KvRequest
  /** The answer to send if the proposer's round reaches a quorum. */
  answer: KvAnswer = undefined
  /** Whether the request's write may be on some disk. */
  wrote = false
  /** Whether a quorum has accepted it. A request at ALL then still waits for the other replicas. */
  decided = false
  done = false
  /** The round that decided the request. */
  round: QuorumRound | undefined = undefined
  readonly #coordinator: KvCoordinator
  readonly #reply: (answer: KvAnswer) => void
  readonly #timer: Timer

  constructor(coordinator: KvCoordinator, request: KvRequest, reply: (answer: KvAnswer) => void) {
    this.request = request
    this.#coordinator = coordinator
    this.#reply = reply
    this.#timer = coordinator.replica.runtime.timers.after(request.ms, this, false)
  }

  finish(answer: KvAnswer): void {
    if (this.done) return
    this.done = true
    this.#coordinator.replica.runtime.timers.cancel(this.#timer)
    // Reply first: `finished` may let a server that is draining end.
    this.#reply(answer)
    this.#coordinator.finished(this.request, answer)
  }

  giveUp(detail: string): void {
    this.finish({ code: this.wrote ? 'unknownOutcome' : 'noQuorum', detail })
  }

  /** Fails the request after a round that replicas refused because their disks are full. */
  refuse(round: QuorumRound): void {
    this.finish({ code: this.wrote ? 'unknownOutcome' : 'refused', detail: describe(round) })
  }

  fire(): void {
    const round = this.round ?? this.#coordinator.roundOf(this.request.key)
    this.giveUp(round === undefined ? 'no replica answered' : describe(round))
  }
}

function describe({ agreed, voters, votes }: QuorumRound): string {
  const count = howManyAnswered(agreed.length, voters.length)
  const full = voters.filter((_, index) => votes[index] === DISK_FULL).map(nameOf)
  return full.length === 0 ? count : `${count}; the disk is full on ${full.join(' and ')}`
}
