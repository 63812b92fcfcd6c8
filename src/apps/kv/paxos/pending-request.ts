import type { Timer, TimerHandler } from '../../../kit/index.js'
import { type Answer, howManyAnswered, type Request } from '../requests.js'
import { nameOf } from '../ring/vnodes.js'
import { DISK_FULL } from './acceptor.js'
import type { Coordinator } from './coordinator.js'
import type { Poll } from './quorum.js'

/** A request while a coordinator has it. */
export class Operation implements TimerHandler {
  readonly request: Request
  /** What it is told if its turn comes through. */
  answer: Answer = undefined
  /** Whether its write may be on a disk. */
  wrote = false
  /** A majority has it, so it has happened. At ALL, the others are still to follow. */
  decided = false
  done = false
  /** The poll that decided it. */
  poll: Poll | undefined = undefined
  readonly #coordinator: Coordinator
  readonly #reply: (answer: Answer) => void
  readonly #timer: Timer

  constructor(coordinator: Coordinator, request: Request, reply: (answer: Answer) => void) {
    this.request = request
    this.#coordinator = coordinator
    this.#reply = reply
    this.#timer = coordinator.runtime.timers.after(request.ms, this, false)
  }

  finish(answer: Answer): void {
    if (this.done) return
    this.done = true
    this.#coordinator.runtime.timers.cancel(this.#timer)
    this.#coordinator.finished(this.request, answer)
    this.#reply(answer)
  }

  giveUp(detail: string): void {
    this.finish({ code: this.wrote ? 'unknownOutcome' : 'noQuorum', detail })
  }

  /** For a poll that replicas refused because their disks are full. */
  refuse(poll: Poll): void {
    this.finish({ code: this.wrote ? 'unknownOutcome' : 'refused', detail: describe(poll) })
  }

  fire(): void {
    const poll = this.poll ?? this.#coordinator.pollOf(this.request.key)
    this.giveUp(poll === undefined ? 'no replica answered' : describe(poll))
  }
}

function describe({ agreed, voters, votes }: Poll): string {
  const count = howManyAnswered(agreed.length, voters.length)
  const full = voters.filter((_, index) => votes[index] === DISK_FULL).map(nameOf)
  return full.length === 0 ? count : `${count}; the disk is full on ${full.join(' and ')}`
}
