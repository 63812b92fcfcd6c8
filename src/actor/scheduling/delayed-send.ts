import type { Actor } from '../actor.js'
import type { ListNode } from '../collections/linked-list.js'
import type { MessageSource } from '../mailbox.js'
import { ProcessId } from '../pid.js'
import type { ExitHook } from '../ports.js'
import type { AnyPid, Key } from '../types.js'
import type { Timer, TimerHandler } from './timers.js'

/**
 * Implements `sendAfter`. A key is resolved when the timer fires. The send bypasses back-pressure,
 * since the sender could not catch 'overloaded'.
 */
export class DelayedSend implements TimerHandler, MessageSource, ExitHook {
  cancelled = false
  readonly #sender: Actor
  readonly #to: AnyPid | Key
  readonly #message: unknown
  readonly #timer: Timer | undefined
  readonly #exitHook: ListNode<ExitHook> | undefined

  constructor(sender: Actor, ms: number, to: AnyPid | Key, message: unknown) {
    this.#sender = sender
    this.#to = to
    this.#message = message
    if (!sender.isLive()) return
    this.#timer = sender.runtime.timers.after(ms, this, !sender.system)
    this.#exitHook = sender.addExitHook(this)
  }

  cancel(): void {
    this.cancelled = true
    this.onExit()
  }

  onExit(): void {
    this.#exitHook?.remove()
    if (this.#timer !== undefined) this.#sender.runtime.timers.cancel(this.#timer)
  }

  fire(): void {
    this.onExit()
    const sender = this.#sender
    if (!sender.isLive()) return
    try {
      this.#send()
    } catch (error) {
      // As if the sender had called `send` itself, and not caught what it threw.
      sender.crash(error)
    }
  }

  /** A message to the sender itself stays cancellable while it is queued. */
  #send(): void {
    const sender = this.#sender
    const { runtime } = sender
    const to = this.#to
    const pids = to instanceof ProcessId ? [runtime.adopt(to)] : runtime.names.holders(to as Key)
    const others = pids.filter((pid) => pid !== sender.pid)
    if (!(to instanceof ProcessId)) runtime.sendToHolders(to as Key, others, this.#message, true)
    else if (others.length > 0) runtime.send(to, this.#message, true)
    if (others.length < pids.length) sender.deliver(this.#message, this)
  }
}
