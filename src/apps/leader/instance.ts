// One running instance of a leader: a server with a copy of the state, a courier for its calls,
// and, if it is a candidate, one term after another. All of the user's functions run as the
// server's handlers, so no two overlap, and `surrendered` comes before the next `elected`.

import { inspect } from 'node:util'
import { RookeryError } from '../../api.js'
import { type Actor, appContext, quote, Request, Reserve, type Runtime } from '../../kit/index.js'
import { Courier } from './client-session.js'
import { KEPT_BROADCAST_BYTES } from './log/compaction.js'
import { Replica } from './log/follower.js'
import type { LogKeys } from './log/keys.js'
import { bytesOfCopies } from './state-budget.js'
import { type Candidate, Term } from './term.js'
import type { AnyLeader } from './types.js'

/** The method of the steps that are no call of a leader handler. */
export const CALLBACK = '(callback)'

/** An instance's processes and watch, and its leader's entries in the store. */
const INSTANCE_BYTES = 16 * 1024

class InstanceReserve extends Reserve {
  constructor(runtime: Runtime) {
    super(appContext(runtime).budget)
  }
}

/** The instance's own work. It is queued as a cast, which a handler's `receive` passes over. */
export class Step {
  readonly run: () => unknown

  constructor(run: () => unknown) {
    this.run = run
  }
}

export class Instance implements Candidate {
  readonly actor: Actor
  readonly definition: AnyLeader
  readonly keys: LogKeys
  readonly replica: Replica
  readonly courier: Courier
  /** The term that it stands for or serves, and before it those that have yet to be surrendered. */
  readonly #terms: Term[] = []
  #stopping = false

  constructor(
    actor: Actor,
    definition: AnyLeader,
    keys: LogKeys,
    initial: Uint8Array,
    candidate: boolean,
  ) {
    this.actor = actor
    this.definition = definition
    this.keys = keys
    if (!keys.bookkeeping) {
      const bytes = INSTANCE_BYTES + bytesOfCopies(definition.initial)
      actor.runtime.demand(InstanceReserve).admit(actor, definition.name, bytes)
    }
    const { fromLeader } = definition
    this.replica = new Replica(actor, this.keys, initial, {
      broadcast: (state, message) => {
        if (fromLeader === undefined) return
        this.enqueue(() => {
          this.replica.undoChangesInPlace()
          return fromLeader(state, message, actor.self)
        })
      },
      missedBroadcasts: () => {
        if (fromLeader === undefined) return
        const message = `this instance of ${quote(definition.name)} fell more than ${KEPT_BROADCAST_BYTES} bytes of broadcasts behind, and would miss some; start it again`
        throw new RookeryError('overloaded', message)
      },
      receipt: (receipt) => this.courier.receipt(receipt),
      courier: () => this.courier.pid,
      lostTrack: () => this.courier.lostTrack(),
    })
    this.courier = new Courier(actor, definition.name, this.replica)
    if (candidate) this.#stand()
  }

  enqueue(step: () => unknown, method: string = CALLBACK): void {
    if (this.actor.ending === undefined)
      this.actor.enqueue(new Request(method, new Step(step), undefined))
  }

  inform(message: unknown): unknown {
    const { leaderInfo, info } = this.definition
    const term = this.#terms[0]
    if (leaderInfo !== undefined && term?.leading) {
      return term.change((draft, self) => leaderInfo(draft, message, self))
    }
    return info?.(this.replica.state, message, this.actor.self)
  }

  /** The seat ends with the process, so the successor is elected after `surrendered` has run. */
  async terminate(): Promise<void> {
    this.#stopping = true
    await this.#terms[0]?.drain()
    for (const term of this.#terms) if (this.actor.isLive()) await term.surrender()
  }

  [inspect.custom](): object {
    return this.replica.state
  }

  #stand(): void {
    const term = new Term(this)
    this.#terms.push(term)
    term.seat.observe({
      down: () => {
        if (this.#stopping || this.actor.ending !== undefined) return
        this.enqueue(() => this.#terms.shift()?.surrender())
        this.#stand()
      },
    })
  }
}
