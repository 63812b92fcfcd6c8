import { Request } from '../mailbox.js'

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
