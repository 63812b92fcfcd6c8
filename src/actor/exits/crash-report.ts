import { Request } from '../mailbox.js'

const MAX_TYPE_LENGTH = 64

/** Describes a message for the log by its type or method, and never by its contents. */
export function describeMessage(message: unknown): string | undefined {
  if (message === undefined) return undefined
  if (message instanceof Request) {
    return `${message.caller === undefined ? 'cast' : 'call'} ${message.method}`
  }
  if (typeof message !== 'object' || message === null) return typeof message
  // Reads the descriptor, so that no getter of the message runs.
  const type: unknown = Object.getOwnPropertyDescriptor(message, 'type')?.value
  if (typeof type === 'string') return type.slice(0, MAX_TYPE_LENGTH)
  return Array.isArray(message) ? 'array' : 'object'
}
