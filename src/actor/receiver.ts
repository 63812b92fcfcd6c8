// A Receiver is a pending `receive`. Most messages need one, so it is lighter than a Wait, and it
// is an object literal, which V8 allocates quickly even in a function that it has not inlined.

import type { Actor } from './actor.js'
import { aDuration } from './arguments.js'
import type { Mailbox } from './mailbox.js'
import { ignore, stopped, Wait } from './scheduling/wait.js'

export type Match = (message: unknown) => boolean

export interface Receiver {
  readonly match: Match | undefined
  settled: boolean
  next: Receiver | undefined
  /** How many mailbox entries did not match, so that each is tested only once. */
  skipped: number
  timeout: Wait<void> | undefined
  readonly resolve: (message: unknown) => void
  readonly reject: (error: unknown) => void
  readonly promise: Promise<unknown>
}

export function createReceiver(match: Match | undefined): Receiver {
  let resolve!: Receiver['resolve']
  let reject!: Receiver['reject']
  const promise = new Promise((onValue, onError) => {
    resolve = onValue
    reject = onError
  })
  const none = undefined
  return { match, settled: false, next: none, skipped: 0, timeout: none, resolve, reject, promise }
}

export function describeReceiver({ match }: Receiver): string {
  return match === undefined ? 'a message' : 'a message that matches'
}

export function resolveReceiver(receiver: Receiver, message: unknown): void {
  receiver.settled = true
  receiver.timeout?.resolve()
  receiver.resolve(message)
}

function rejectReceiver(receiver: Receiver, error: unknown): void {
  receiver.settled = true
  receiver.timeout?.resolve()
  receiver.reject(error)
}

/** Records `message` for crash reports and traces, and returns it. */
export function recordReceived(actor: Actor, mailbox: Mailbox, message: unknown): unknown {
  mailbox.last = message
  actor.runtime.tap?.received(actor, message)
  return message
}

export function setReceiveTimeout(actor: Actor, receiver: Receiver, timeout: number): void {
  const expire = (): void => {
    if (actor.isLive()) resolveReceiver(receiver, undefined)
  }
  try {
    aDuration('timeout', timeout)
  } catch (error) {
    rejectReceiver(receiver, error)
    return
  }
  if (timeout === 0) actor.runtime.scheduler.defer(expire)
  else {
    receiver.timeout = new Wait(actor, describeReceiver(receiver))
    receiver.timeout.expireAfter(timeout, expire)
  }
}

/**
 * Hands queued messages to the pending receives. Returns the cost for the scheduler's budget, which
 * includes the backlog that a resumed receive loop will go on to take.
 */
export function serveReceivers(actor: Actor, mailbox: Mailbox): number {
  let cost = 0
  for (let receiver = mailbox.receiver; receiver !== undefined; receiver = receiver.next) {
    if (receiver.settled) continue
    try {
      const message = mailbox.take(receiver)
      if (message === undefined) continue
      resolveReceiver(receiver, recordReceived(actor, mailbox, message))
      cost += receiver.match === undefined ? mailbox.length + 1 : 1
    } catch (error) {
      rejectReceiver(receiver, error)
    }
  }
  mailbox.dropSettledReceivers()
  return cost
}

/** Rejects the pending receives of a process that has ended with `reason`. */
export function rejectReceivers(mailbox: Mailbox, reason: unknown): void {
  for (let receiver = mailbox.receiver; receiver !== undefined; receiver = receiver.next) {
    receiver.promise.catch(ignore)
    rejectReceiver(receiver, stopped(reason))
  }
}
