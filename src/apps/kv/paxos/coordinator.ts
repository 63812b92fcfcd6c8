// Orders the reads and writes at QUORUM and ALL that come to this member. Each key is a register
// under Paxos, with one first phase for a whole range (tenure.ts) and a second for each turn of a key
// (turn.ts). So they are linearizable whoever else believes that it coordinates, and whatever the
// clocks say.

import type { Actor, Runtime } from '../../../kit/index.js'
import type { Answer, Request } from '../requests.js'
import type { View } from '../ring/membership.js'
import type { Ring } from '../ring/ring.js'
import { RANGES } from '../ring/vnodes.js'
import type { Activity } from '../status/activity.js'
import { PROMISED } from '../storage/range-metadata.js'
import type { Storage } from '../storage/storage.js'
import { DISK_FULL } from './acceptor.js'
import { Tenure } from './epoch.js'
import { Operation } from './pending-request.js'
import { Turn } from './proposer.js'
import type { Poll } from './quorum.js'
import type { Canvass } from './replica-batcher.js'

const MOST_PENDING_BYTES = 512 * 2 ** 20
const REQUEST_BYTES = 1024
const RESUBMIT_MS = 50

export class Coordinator {
  readonly runtime: Runtime
  readonly storage: Storage
  readonly #actor: Actor
  readonly #view: View
  readonly #canvass: Canvass
  readonly #activity: Activity
  readonly #tenures = new Array<Tenure | undefined>(RANGES)
  readonly #turns = new Map<string, Turn>()
  #pendingBytes = 0

  constructor(actor: Actor, storage: Storage, view: View, canvass: Canvass, activity: Activity) {
    this.runtime = actor.runtime
    this.storage = storage
    this.#actor = actor
    this.#view = view
    this.#canvass = canvass
    this.#activity = activity
  }

  get idle(): boolean {
    return this.#pendingBytes === 0
  }

  submit(request: Request, reply: (answer: Answer) => void): void {
    if (this.#pendingBytes > MOST_PENDING_BYTES) {
      const detail = `${this.runtime.origin.name} has 512 MiB of requests waiting; send fewer at once`
      reply({ code: 'overloaded', detail })
    } else {
      this.#pendingBytes += weightOf(request)
      this.#enqueue(new Operation(this, request, reply))
    }
  }

  /** For a request at ALL that has a majority, but not the rest. */
  resubmit(operation: Operation, poll: Poll): void {
    if (operation.wrote && poll.votes.includes(DISK_FULL)) operation.refuse(poll)
    else this.later(RESUBMIT_MS, () => this.#enqueue(operation))
  }

  finished(request: Request, answer: Answer): void {
    this.#pendingBytes -= weightOf(request)
    this.#activity.record(request, answer)
  }

  /** The tenure to work in, which may still be fencing. */
  tenureOf(range: number): Tenure {
    const tenure = this.#tenures[range]
    const { since } = (this.#view.ring as Ring).placementOf(range)
    const stands = tenure?.placement.since === since && tenure.state !== 'over'
    return stands ? tenure : this.#renew(range)
  }

  /** Takes an epoch under which nothing will be written. */
  burnEpoch(range: number): Tenure {
    const tenure = this.#renew(range)
    tenure.state = 'over'
    return tenure
  }

  pollOf(key: string): Poll | undefined {
    return this.#turns.get(key)?.poll
  }

  /** Ends the key's turn, and begins its next one. */
  release(key: string, { next }: Turn): void {
    if (next.length === 0) this.#turns.delete(key)
    else this.#begin(key, next)
  }

  /** After between half of `ms` and all of it, so that two rivals fall out of step. */
  later(ms: number, action: () => void): void {
    const ring = (): void => {
      try {
        if (this.#actor.isLive()) action()
      } catch (error) {
        this.#actor.crash(error)
      }
    }
    this.runtime.timers.after((ms * (1 + this.runtime.env.random())) / 2, { fire: ring }, false)
  }

  #renew(range: number): Tenure {
    const last = this.#tenures[range]
    if (last !== undefined) last.state = 'over'
    const highest = Math.max(last?.epoch ?? 0, last?.rival ?? 0, this.storage.mark(range, PROMISED))
    const placement = (this.#view.ring as Ring).placementOf(range)
    const tenure = new Tenure(range, placement, highest + 1, this.storage, this.#canvass)
    this.#tenures[range] = tenure
    this.#activity.counters.epochs++
    return tenure
  }

  #enqueue(operation: Operation): void {
    const { key } = operation.request
    const turn = this.#turns.get(key)
    if (turn === undefined) this.#begin(key, [operation])
    else turn.next.push(operation)
  }

  #begin(key: string, operations: Operation[]): void {
    const turn = new Turn(this, operations)
    this.#turns.set(key, turn)
    turn.attempt()
  }
}

function weightOf({ value, expected }: Request): number {
  return REQUEST_BYTES + (value?.length ?? 0) + (expected?.length ?? 0)
}
