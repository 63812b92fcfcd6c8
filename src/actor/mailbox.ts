// A process's queued messages, and the `receive`s that wait for them.

import { checkSynchronous } from './callbacks.js'
import { Queue } from './collections/queue.js'
import type { Caller } from './ports.js'
import type { Receiver } from './receiver.js'
import type { Wait } from './scheduling/wait.js'

const MAX_TYPE_LENGTH = 64

// A mailbox entry is a Request, a CancellableMessage, or else the message itself, since users can
// make neither. The two share no base class: V8 is several times slower to construct a subclass.

/** A call or, without a caller, a cast. The dispatcher handles it, and `receive` skips it. */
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

/** A monitor or a timer, whose queued messages can be cancelled. */
export interface MessageSource {
  readonly cancelled: boolean
}

/** A message dropped on receipt if its source was cancelled, so cancelling scans no mailbox. */
export class CancellableMessage {
  readonly source: MessageSource
  readonly message: unknown

  constructor(source: MessageSource, message: unknown) {
    this.source = source
    this.message = message
  }
}

/** Describes a mailbox entry for the log by its type or method, and never by its contents. */
export function describeMessage(message: unknown): string | undefined {
  if (message === undefined) return undefined
  if (message instanceof CancellableMessage) return describeMessage(message.message)
  if (message instanceof Request) {
    return `${message.caller === undefined ? 'cast' : 'call'} ${message.method}`
  }
  if (typeof message !== 'object' || message === null) return typeof message
  // Reads the descriptor, so that no getter of the message runs.
  const type: unknown = Object.getOwnPropertyDescriptor(message, 'type')?.value
  if (typeof type === 'string') return type.slice(0, MAX_TYPE_LENGTH)
  return Array.isArray(message) ? 'array' : 'object'
}

export class Mailbox extends Queue<unknown> {
  /** The head of the list of pending receives. Those that timed out are unlinked lazily. */
  receiver: Receiver | undefined = undefined
  /** The message that was received last, for the crash report. */
  last: unknown = undefined
  /** The pending `drain` calls, and the length at which they resolve. */
  drains: { readonly waits: Set<Wait<void>>; readonly length: number } | undefined = undefined
  /** The length at which the process next checks whether the mailbox is long or full. */
  checkAtLength: number

  constructor(checkAtLength: number) {
    super()
    this.checkAtLength = checkAtLength
  }

  /** Removes the oldest entry. */
  next(): unknown {
    const entry = this.shift()
    if (this.receiver !== undefined || this.drains !== undefined) afterRemoval(this, 0)
    return entry
  }

  /** Removes and returns the oldest message that `receiver` matches, or without one, the oldest. */
  take(receiver: Receiver | undefined): unknown {
    const match = receiver?.match
    let index = receiver === undefined ? 0 : receiver.skipped
    while (index < this.length) {
      const entry = this.at(index)
      const cancellable = entry instanceof CancellableMessage
      if (cancellable && entry.source.cancelled) {
        remove(this, index)
        continue
      }
      const message = cancellable ? entry.message : entry
      if (
        !(entry instanceof Request) &&
        (match === undefined || checkSynchronous('match', match(message)))
      ) {
        remove(this, index)
        return message
      }
      index++
    }
    if (receiver !== undefined) receiver.skipped = index
    return undefined
  }

  /** Without this, a process that never receives would keep every cancelled message. */
  dropCancelled(): void {
    if (!this.removeAll((entry) => entry instanceof CancellableMessage && entry.source.cancelled))
      return
    for (let receiver = this.receiver; receiver !== undefined; receiver = receiver.next) {
      receiver.skipped = 0
    }
    afterRemoval(this, 0)
  }

  addReceiver(receiver: Receiver): void {
    if (this.receiver === undefined) this.receiver = receiver
    else appendReceiver(this, this.receiver, receiver)
  }

  dropSettledReceivers(): void {
    while (this.receiver?.settled) this.receiver = this.receiver.next
    for (let kept = this.receiver; kept !== undefined; kept = kept.next) {
      while (kept.next?.settled) kept.next = kept.next.next
    }
  }

  /** Resolves `wait` once no more than `length` entries are left. */
  awaitRoom(wait: Wait<void>, length: number): void {
    this.drains ??= { waits: new Set(), length }
    const { waits } = this.drains
    waits.add(wait)
    wait.onSettled(() => waits.delete(wait))
  }

  resolveDrains(): void {
    const { drains } = this
    this.drains = undefined
    if (drains !== undefined) for (const wait of drains.waits) wait.resolve()
  }
}

function appendReceiver(mailbox: Mailbox, first: Receiver, receiver: Receiver): void {
  let last = first
  while (last.next !== undefined) last = last.next
  last.next = receiver
  mailbox.dropSettledReceivers()
}

function remove(mailbox: Mailbox, index: number): void {
  if (index === 0) mailbox.shift()
  else mailbox.removeAt(index)
  if (mailbox.receiver !== undefined || mailbox.drains !== undefined) afterRemoval(mailbox, index)
}

function afterRemoval(mailbox: Mailbox, index: number): void {
  for (let receiver = mailbox.receiver; receiver !== undefined; receiver = receiver.next) {
    if (receiver.skipped > index) receiver.skipped--
  }
  const { drains } = mailbox
  if (drains !== undefined && mailbox.length <= drains.length) mailbox.resolveDrains()
}
