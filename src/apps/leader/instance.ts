// One running instance of a leader: a server with a copy of the state, a client session for its
// calls, and, if it is a candidate, one term after another. All of the user's functions run as the
// server's handlers, so no two overlap, and `surrendered` comes before the next `elected`.

import { type Actor, appContext, enqueueTask, Reserve, type Runtime } from '../../kit/index.js'
import { ClientSession } from './client-session.js'
import { LogFollower } from './log/follower.js'
import type { LogKeys } from './log/keys.js'
import { bytesOfCopies } from './state-budget.js'
import { LeaderTerm } from './term.js'
import type { AnyLeader } from './types.js'

/** The memory of an instance's processes and watch, and of its leader's entries in the store. */
const INSTANCE_BYTES = 16 * 1024

class InstanceReserve extends Reserve {
  constructor(runtime: Runtime) {
    super(appContext(runtime).budget)
  }
}

export class LeaderInstance {
  readonly actor: Actor
  readonly definition: AnyLeader
  readonly keys: LogKeys
  readonly follower: LogFollower
  readonly session: ClientSession
  /** Ended terms whose `surrendered` has yet to run, then the current or awaited term. */
  readonly #terms: LeaderTerm[] = []
  #stopping = false

  constructor(actor: Actor, definition: AnyLeader, keys: LogKeys, initial: Uint8Array) {
    this.actor = actor
    this.definition = definition
    this.keys = keys
    if (!keys.bookkeeping) {
      const bytes = INSTANCE_BYTES + bytesOfCopies(definition.initial)
      actor.runtime.demand(InstanceReserve).admit(actor, definition.name, bytes)
    }
    this.follower = new LogFollower(this, initial)
    this.session = new ClientSession(actor, definition.name, this.follower)
  }

  handleInfo(message: unknown): unknown {
    const { leaderInfo, info } = this.definition
    const term = this.#terms[0]
    if (leaderInfo !== undefined && term?.leading) {
      return term.run((draft, self) => leaderInfo(draft, message, self))
    }
    return info?.(this.follower.state, message, this.actor.self)
  }

  /** The lock is held until the process ends, so `surrendered` runs before the next election. */
  async terminate(): Promise<void> {
    this.#stopping = true
    await this.#terms[0]?.drain()
    for (const term of this.#terms) if (this.actor.isLive()) await term.surrender()
  }

  /** Makes this instance a candidate: it begins a new term whenever its last one ends. */
  campaign(): void {
    const term = new LeaderTerm(this)
    this.#terms.push(term)
    term.holder.observe({
      down: () => {
        if (this.#stopping || this.actor.ending !== undefined) return
        enqueueTask(this.actor, () => this.#terms.shift()?.surrender())
        this.campaign()
      },
    })
  }
}
