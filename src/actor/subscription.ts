import { inspect } from 'node:util'
import type { Actor } from './actor.js'
import type { ListNode } from './collections/linked-list.js'
import type { MessageSource } from './mailbox.js'
import type { ExitHook, ExitObserver } from './ports.js'
import type { AnyPid, Monitor, Signal } from './types.js'

/** The one implementation of a Monitor: signals for one process, until `demonitor` or its end. */
export class Subscription implements Monitor, MessageSource, ExitHook {
  declare readonly __monitor: true
  readonly id: number
  cancelled = false
  readonly #watcher: Actor
  #tie: ListNode<ExitHook> | undefined
  #onEnd: (() => void) | ListNode<unknown> | undefined = undefined

  /** That of an ended process is inactive from the start. */
  constructor(watcher: Actor) {
    this.id = ++watcher.runtime.subscriptionsMade
    this.#watcher = watcher
    this.#tie = watcher.isLive() ? watcher.addExitHook(this) : undefined
  }

  get watcher(): Actor {
    return this.#watcher
  }

  get active(): boolean {
    return this.#tie !== undefined
  }

  /** How the source forgets this subscription: a function to call, or a cell to remove. */
  onEnd(forget: (() => void) | ListNode<unknown>): void {
    this.#onEnd = forget
  }

  notify(signal: Signal): void {
    if (this.active) this.#watcher.deliver(signal, this)
  }

  /** Also takes back what is queued. */
  cancel(): void {
    this.cancelled = true
    this.onExit()
  }

  onExit(): void {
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

export class ProcessMonitor extends Subscription implements ExitObserver {
  /** As the watcher gave it, so that the DOWN's pid is the same object. */
  readonly #pid: AnyPid

  constructor(watcher: Actor, pid: AnyPid) {
    super(watcher)
    this.#pid = pid
  }

  down(reason: unknown): void {
    this.notify({ type: 'DOWN', ref: this, pid: this.#pid, reason })
    this.onExit()
  }
}
