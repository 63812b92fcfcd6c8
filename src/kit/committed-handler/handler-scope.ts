// What all runs of a committed handler share. Their waits and timers belong to the scope, which can
// end while the process that they act as lives on.

import type { Actor } from '../../actor/actor.js'
import { BaseContext } from '../../actor/context.js'

/** What a handler has sent, held back until its change is committed. */
export class PendingEffects {
  readonly sends: (() => void)[] = []
  /** Messages that are stored with the change, and not sent. */
  readonly events: unknown[] = []
  /**
   * The part that was sent through an earlier handler's `self` while this handler ran. It is
   * committed even if this handler's change is dropped.
   */
  unrelated: PendingEffects | undefined = undefined
}

export class HandlerScope extends BaseContext {
  readonly kind: string
  readonly process: Actor
  /** Commits effects that go with no change of the state. */
  readonly commitAlone: (effects: PendingEffects) => void
  /** The effects of the handler that is running. */
  running: PendingEffects | undefined = undefined
  readonly #lifetime: Actor

  constructor(
    kind: string,
    process: Actor,
    lifetime: Actor,
    commitAlone: (effects: PendingEffects) => void,
  ) {
    super(process.runtime, process.system)
    this.kind = kind
    this.process = process
    this.commitAlone = commitAlone
    this.#lifetime = lifetime
    lifetime.addExitHook({ onExit: (reason) => this.close(reason) })
  }

  /** After the scope's end it is the lifetime's process, which the registry and groups ignore. */
  get actor(): Actor {
    return this.isLive() ? this.process : this.#lifetime
  }

  isLive(): boolean {
    return this.ending === undefined && this.#lifetime.isLive() && this.process.isLive()
  }

  close(reason: unknown): void {
    if (this.ending === undefined) this.fence(reason)
  }
}
