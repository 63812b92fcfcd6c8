// A process's queued messages, and the `receive`s that wait for them.

import type { Caller } from './ports.js'
import { Queue } from './queue.js'
import type { Wait } from './wait.js'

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
export interface Source {
  readonly cancelled: boolean
}

/** Dropped when its turn comes if its source was cancelled, so cancelling searches nothing. */
export class Notice {
  readonly source: Source
  readonly message: unknown

  constructor(source: Source, message: unknown) {
    this.source = source
    this.message = message
  }
}

export type Match = (message: unknown) => boolean

/** A `receive` that waits. It is lighter than a Wait, since there is one for most messages. */
export class Receiver {
  readonly match: Match | undefined
  settled = false
  next: Receiver | undefined = undefined
  /** How many entries it has passed over, so that it looks at each only once. */
  skipped = 0
  timeout: Wait<void> | undefined = undefined
  private readonly fulfil: (message: unknown) => void
  private readonly refuse: (error: unknown) => void
  readonly promise: Promise<unknown>

  constructor(match: Match | undefined) {
    let fulfil!: (message: unknown) => void
    let refuse!: (error: unknown) => void
    const promise = new Promise((resolve, reject) => {
      fulfil = resolve
      refuse = reject
    })
    this.match = match
    this.fulfil = fulfil
    this.refuse = refuse
    this.promise = promise
  }

  describe(): string {
    return this.match === undefined ? 'a message' : 'a message that matches'
  }

  resolve(message: unknown): void {
    this.settle()
    this.fulfil(message)
  }

  reject(error: unknown): void {
    this.settle()
    this.refuse(error)
  }

  private settle(): void {
    this.settled = true
    this.timeout?.resolve()
  }
}

export class Mailbox extends Queue<unknown> {
  /** The oldest waiting `receive`. Those that timed out are unlinked when they are next met. */
  receiver: Receiver | undefined = undefined
  /** The message that was received last, for the crash report. */
  last: unknown = undefined
  private drainers: { readonly waits: Set<Wait<void>>; readonly length: number } | undefined =
    undefined

  /** Removes the oldest entry. */
  next(): unknown {
    const entry = this.shift()
    if (this.receiver !== undefined || this.drainers !== undefined) this.removed(0)
    return entry
  }

  /** Removes the oldest message for which `receiver` has a use. Without one, the oldest of all. */
  take(receiver: Receiver | undefined): unknown {
    const match = receiver?.match
    let index = receiver === undefined ? 0 : receiver.skipped
    while (index < this.length) {
      const entry = this.at(index)
      const notice = entry instanceof Notice
      if (notice && entry.source.cancelled) {
        this.remove(index)
        continue
      }
      const message = notice ? entry.message : entry
      if (!(entry instanceof Request) && (match === undefined || match(message))) {
        this.remove(index)
        return message
      }
      index++
    }
    if (receiver !== undefined) receiver.skipped = index
    return undefined
  }

  addReceiver(receiver: Receiver): void {
    if (this.receiver !== undefined) this.dropSettledReceivers()
    let last = this.receiver
    if (last === undefined) {
      this.receiver = receiver
      return
    }
    while (last.next !== undefined) last = last.next
    last.next = receiver
  }

  dropSettledReceivers(): void {
    while (this.receiver?.settled) this.receiver = this.receiver.next
    for (let kept = this.receiver; kept !== undefined; kept = kept.next) {
      while (kept.next?.settled) kept.next = kept.next.next
    }
  }

  /** Resolves `wait` once no more than `length` entries are left. */
  awaitRoom(wait: Wait<void>, length: number): void {
    this.drainers ??= { waits: new Set(), length }
    const { waits } = this.drainers
    waits.add(wait)
    wait.onSettled(() => waits.delete(wait))
  }

  releaseDrainers(): void {
    const { drainers } = this
    this.drainers = undefined
    if (drainers !== undefined) for (const wait of drainers.waits) wait.resolve()
  }

  private remove(index: number): void {
    this.removeAt(index)
    if (this.receiver !== undefined || this.drainers !== undefined) this.removed(index)
  }

  private removed(index: number): void {
    for (let receiver = this.receiver; receiver !== undefined; receiver = receiver.next) {
      if (receiver.skipped > index) receiver.skipped--
    }
    if (this.drainers !== undefined && this.length <= this.drainers.length) this.releaseDrainers()
  }
}
