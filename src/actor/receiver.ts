// A `receive` that waits. There is one for most messages, so it is lighter than a Wait, and a
// literal: V8 builds those quickly even where it has not inlined the function that does it.

import type { Wait } from './scheduling/wait.js'

export type Match = (message: unknown) => boolean

export interface Receiver {
  readonly match: Match | undefined
  settled: boolean
  next: Receiver | undefined
  /** How many entries it has passed over, so that it looks at each only once. */
  skipped: number
  timeout: Wait<void> | undefined
  readonly fulfil: (message: unknown) => void
  readonly refuse: (error: unknown) => void
  readonly promise: Promise<unknown>
}

export function createReceiver(match: Match | undefined): Receiver {
  let fulfil!: Receiver['fulfil']
  let refuse!: Receiver['refuse']
  const promise = new Promise((resolve, reject) => {
    fulfil = resolve
    refuse = reject
  })
  const none = undefined
  return { match, settled: false, next: none, skipped: 0, timeout: none, fulfil, refuse, promise }
}

export function describeReceiver({ match }: Receiver): string {
  return match === undefined ? 'a message' : 'a message that matches'
}

export function resolveReceiver(receiver: Receiver, message: unknown): void {
  receiver.settled = true
  receiver.timeout?.resolve()
  receiver.fulfil(message)
}

export function rejectReceiver(receiver: Receiver, error: unknown): void {
  receiver.settled = true
  receiver.timeout?.resolve()
  receiver.refuse(error)
}
