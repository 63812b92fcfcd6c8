import { inspect } from 'node:util'
import type { Actor } from './actor.js'
import type { Cell } from './collections/linked-list.js'
import type { Source } from './mailbox.js'
import type { Observer, Tie } from './ports.js'
import type { AnyPid, Monitor, Signal } from './types.js'

/** The one implementation of a Monitor: signals for one process, until `demonitor` or its end. */
export class Subscription implements Monitor, Source, Tie {
  declare readonly __monitor: true
  readonly id: number
  cancelled = false
  readonly #watcher: Actor
  #tie: Cell<Tie> | undefined
  #onEnd: (() => void) | Cell<unknown> | undefined = undefined

  /** That of an ended process is inactive from the start. */
  constructor(watcher: Actor) {
    this.id = ++watcher.runtime.subscriptionsMade
    this.#watcher = watcher
    this.#tie = watcher.acting() ? watcher.tie(this) : undefined
  }

  get watcher(): Actor {
    return this.#watcher
  }

  get active(): boolean {
    return this.#tie !== undefined
  }

  /** How the source forgets this subscription: a function to call, or a cell to remove. */
  onEnd(forget: (() => void) | Cell<unknown>): void {
    this.#onEnd = forget
  }

  notify(signal: Signal): void {
    if (this.active) this.#watcher.deliver(signal, this)
  }

  /** Also takes back what is queued. */
  cancel(): void {
    this.cancelled = true
    this.release()
  }

  release(): void {
    const forget = this.#onEnd
    this.#tie?.remove()
    this.#tie = undefined
    this.#onEnd = undefined
    if (typeof forget === 'function') forget()
    else forget?.remove()
  }

  [inspect.custom](): string {
    return `#Monitor<${this.id}>`
  }
}

export class ProcessMonitor extends Subscription implements Observer {
  /** As the watcher gave it, so that the DOWN's pid is the same object. */
  readonly #pid: AnyPid

  constructor(watcher: Actor, pid: AnyPid) {
    super(watcher)
    this.#pid = pid
  }

  down(reason: unknown): void {
    this.notify({ type: 'DOWN', ref: this, pid: this.#pid, reason })
    this.release()
  }
}
