import type { Actor } from './actor.js'
import { Request } from './mailbox.js'

const LONGEST_TYPE = 64

/** Says what kind of message it was, and nothing of what it held. */
export function describeMessage(message: unknown): string | undefined {
  if (message === undefined) return undefined
  if (message instanceof Request) {
    return `${message.caller === undefined ? 'cast' : 'call'} ${message.method}`
  }
  if (typeof message !== 'object' || message === null) return typeof message
  // By descriptor, so that no getter of the message runs.
  const type: unknown = Object.getOwnPropertyDescriptor(message, 'type')?.value
  if (typeof type === 'string') return type.slice(0, LONGEST_TYPE)
  return Array.isArray(message) ? 'array' : 'object'
}

export function reportCrash(actor: Actor, error: unknown, lastMessage: string | undefined): void {
  // `err` is the field in which pino looks for an error.
  const fields = { pid: actor.pid, label: actor.label, lastMessage, err: error }
  const stack = error instanceof Error ? error.stack : undefined
  actor.runtime.crashes++
  actor.runtime.log.error({ ...fields, stack }, 'a process crashed')
}
