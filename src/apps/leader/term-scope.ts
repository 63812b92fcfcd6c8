// What the handlers of one term share. Their waits and timers are tied to it, and end with the term.

import { type Actor, BaseContext, stopped } from '../../kit/index.js'
import type { LeaderProcess } from './types.js'

/** What is to leave once a change is committed. */
export class Outbox {
  readonly effects: (() => void)[] = []
  readonly broadcasts: unknown[] = []
  /** The part that other code sent while the handler ran. It leaves even if the change is dropped. */
  unrelated: Outbox | undefined = undefined
}

export class Tenure extends BaseContext {
  readonly instance: Actor
  readonly term: LeaderProcess['term']
  /** Commits what is sent while no handler is running. */
  readonly post: (outbox: Outbox) => void
  /** That of the running handler. */
  outbox: Outbox | undefined = undefined
  readonly #seat: Actor

  constructor(instance: Actor, seat: Actor, token: bigint, post: (outbox: Outbox) => void) {
    super(instance.runtime, instance.system)
    const controller = new AbortController()
    this.instance = instance
    this.term = {
      token,
      get signal() {
        // Reading the seat's signal ends a term whose lease ran out during a pause. It also marks
        // the seat as a holder that is to be ended as soon as the lease is lost.
        void seat.signal
        return controller.signal
      },
    }
    this.post = post
    this.#seat = seat
    this.addExitHook({ onExit: (reason) => controller.abort(stopped(reason)) })
    seat.addExitHook({ onExit: (reason) => this.close(reason) })
  }

  /** After the term it is the seat, which has ended, so the registry and groups do nothing. */
  get actor(): Actor {
    return this.isLive() ? this.instance : this.#seat
  }

  isLive(): boolean {
    return this.ending === undefined && this.#seat.isLive() && this.instance.isLive()
  }

  close(reason: unknown): void {
    if (this.ending === undefined) this.fence(reason)
  }
}
