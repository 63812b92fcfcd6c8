import { inspect } from 'node:util'
import type { Actor } from './actor.js'
import type { ListNode } from './collections/linked-list.js'
import type { MessageSource } from './mailbox.js'
import type { ExitHook, ExitObserver } from './ports.js'
import type { AnyPid, Monitor, Signal } from './types.js'

/** The implementation of a Monitor: sends signals to a process until `demonitor` or its exit. */
export class Subscription implements Monitor, MessageSource, ExitHook {
  declare readonly __monitor: true
  readonly id: number
  cancelled = false
  readonly #watcher: Actor
  #exitHook: ListNode<ExitHook> | undefined
  #unsubscribe: (() => void) | ListNode<unknown> | undefined = undefined

  /** If `watcher` has ended, the subscription is inactive from the start. */
  constructor(watcher: Actor) {
    this.id = ++watcher.runtime.subscriptionsMade
    this.#watcher = watcher
    this.#exitHook = watcher.isLive() ? watcher.addExitHook(this) : undefined
  }

  get watcher(): Actor {
    return this.#watcher
  }

  get active(): boolean {
    return this.#exitHook !== undefined
  }

  /** Sets how to unsubscribe from the source: a function to call, or a list node to remove. */
  onEnd(unsubscribe: (() => void) | ListNode<unknown>): void {
    this.#unsubscribe = unsubscribe
  }

  notify(signal: Signal): void {
    if (this.active) this.#watcher.deliver(signal, this)
  }

  /** Unsubscribes, and drops the signals that are already queued. */
  cancel(): void {
    this.cancelled = true
    this.onExit()
  }

  onExit(): void {
    const unsubscribe = this.#unsubscribe
    this.#exitHook?.remove()
    this.#exitHook = undefined
    this.#unsubscribe = undefined
    if (typeof unsubscribe === 'function') unsubscribe()
    else unsubscribe?.remove()
  }

  [inspect.custom](): string {
    return `#Monitor<${this.id}>`
  }
}

export class ProcessMonitor extends Subscription implements ExitObserver {
  /** The pid as the watcher passed it, so that the DOWN has the same object. */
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
