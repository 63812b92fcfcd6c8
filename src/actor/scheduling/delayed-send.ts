import type { Actor } from '../actor.js'
import type { Cell } from '../collections/linked-list.js'
import type { Source } from '../mailbox.js'
import { ProcessId } from '../pid.js'
import type { Tie } from '../ports.js'
import type { AnyPid, Key } from '../types.js'
import type { Alarm, Timer } from './timers.js'

/**
 * `sendAfter`. A key is looked up when the time has come. The send is forced, since its sender
 * could not catch 'overloaded'.
 */
export class DelayedSend implements Alarm, Source, Tie {
  cancelled = false
  readonly #sender: Actor
  readonly #to: AnyPid | Key
  readonly #message: unknown
  readonly #timer: Timer | undefined
  readonly #tie: Cell<Tie> | undefined

  constructor(sender: Actor, ms: number, to: AnyPid | Key, message: unknown) {
    this.#sender = sender
    this.#to = to
    this.#message = message
    if (!sender.acting()) return
    this.#timer = sender.runtime.timers.after(ms, this, !sender.system)
    this.#tie = sender.tie(this)
  }

  cancel(): void {
    this.cancelled = true
    this.release()
  }

  release(): void {
    this.#tie?.remove()
    if (this.#timer !== undefined) this.#sender.runtime.timers.cancel(this.#timer)
  }

  ring(): void {
    this.release()
    const sender = this.#sender
    if (!sender.acting()) return
    try {
      this.#send()
    } catch (error) {
      // As if the sender had called `send` itself, and not caught what it threw.
      sender.crash(error)
    }
  }

  /** What goes to the sender itself can still be taken back. */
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
