// A process's queued messages, and the `receive`s that wait for them.

import { Queue } from './collections/queue.js'
import type { Caller } from './ports.js'
import type { Receiver } from './receiver.js'
import type { Wait } from './scheduling/wait.js'
import { checkSynchronous } from './synchronous.js'

// Users cannot make a Request or a Notice, so any other entry is itself the message. The two share
// no base class, since V8 constructs a derived class several times more slowly.

/** For the process's dispatcher: a call, or without a caller, a cast. `receive` passes over it. */
export class Request {
  readonly method: string
  readonly arg: unknown
  readonly caller: Caller | undefined

  constructor(method: string, arg: unknown, caller: Caller | undefined) {
    this.method = method
    this.arg = arg
    this.caller = caller
  }
}

/** What sent a message that can be taken back: a monitor or a timer. */
export interface MessageSource {
  readonly cancelled: boolean
}

/** Dropped when its turn comes if its source was cancelled, so cancelling searches nothing. */
export class CancellableMessage {
  readonly source: MessageSource
  readonly message: unknown

  constructor(source: MessageSource, message: unknown) {
    this.source = source
    this.message = message
  }
}

export class Mailbox extends Queue<unknown> {
  /** The oldest waiting `receive`. Those that timed out are unlinked when they are next met. */
  receiver: Receiver | undefined = undefined
  /** The message that was received last, for the crash report. */
  last: unknown = undefined
  #drainers: { readonly waits: Set<Wait<void>>; readonly length: number } | undefined = undefined

  /** Removes the oldest entry. */
  next(): unknown {
    const entry = this.shift()
    if (this.receiver !== undefined || this.#drainers !== undefined) this.#removed(0)
    return entry
  }

  /** Removes the oldest message for which `receiver` has a use. Without one, the oldest of all. */
  take(receiver: Receiver | undefined): unknown {
    const match = receiver?.match
    let index = receiver === undefined ? 0 : receiver.skipped
    while (index < this.length) {
      const entry = this.at(index)
      const notice = entry instanceof CancellableMessage
      if (notice && entry.source.cancelled) {
        this.#remove(index)
        continue
      }
      const message = notice ? entry.message : entry
      if (
        !(entry instanceof Request) &&
        (match === undefined || checkSynchronous('match', match(message)))
      ) {
        this.#remove(index)
        return message
      }
      index++
    }
    if (receiver !== undefined) receiver.skipped = index
    return undefined
  }

  /** A process that does not receive would otherwise keep each notice that it has taken back. */
  dropCancelled(): void {
    if (!this.removeAll((entry) => entry instanceof CancellableMessage && entry.source.cancelled))
      return
    for (let receiver = this.receiver; receiver !== undefined; receiver = receiver.next) {
      receiver.skipped = 0
    }
    this.#removed(0)
  }

  addReceiver(receiver: Receiver): void {
    if (this.receiver === undefined) this.receiver = receiver
    else this.#appendReceiver(this.receiver, receiver)
  }

  dropSettledReceivers(): void {
    while (this.receiver?.settled) this.receiver = this.receiver.next
    for (let kept = this.receiver; kept !== undefined; kept = kept.next) {
      while (kept.next?.settled) kept.next = kept.next.next
    }
  }

  /** Resolves `wait` once no more than `length` entries are left. */
  awaitRoom(wait: Wait<void>, length: number): void {
    this.#drainers ??= { waits: new Set(), length }
    const { waits } = this.#drainers
    waits.add(wait)
    wait.onSettled(() => waits.delete(wait))
  }

  releaseDrainers(): void {
    const drainers = this.#drainers
    this.#drainers = undefined
    if (drainers !== undefined) for (const wait of drainers.waits) wait.resolve()
  }

  #appendReceiver(first: Receiver, receiver: Receiver): void {
    let last = first
    while (last.next !== undefined) last = last.next
    last.next = receiver
    this.dropSettledReceivers()
  }

  #remove(index: number): void {
    if (index === 0) this.shift()
    else this.removeAt(index)
    if (this.receiver !== undefined || this.#drainers !== undefined) this.#removed(index)
  }

  #removed(index: number): void {
    for (let receiver = this.receiver; receiver !== undefined; receiver = receiver.next) {
      if (receiver.skipped > index) receiver.skipped--
    }
    if (this.#drainers !== undefined && this.length <= this.#drainers.length) this.releaseDrainers()
  }
}
