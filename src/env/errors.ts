import { inspect } from 'node:util'
import { inspectDepth, isTooLargeToPrint, SHOWN_ITEMS } from './inspect-depth.js'

export type ErrorCode =
  | 'timeout'
  | 'noproc'
  | 'exited'
  | 'noconnection'
  | 'callingSelf'
  | 'overloaded'
  | 'taken'
  | 'notFound'
  | 'mismatch'
  | 'noQuorum'
  | 'unknownOutcome'
  | 'badArgument'
  | 'tooLarge'
  | 'refused'
  | 'stopped'

/** An expected failure. `code` is for programs; the message says what to do about it. */
export class RookeryError extends Error {
  readonly code: ErrorCode

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options)
    this.code = code
  }

  static {
    RookeryError.prototype.name = 'RookeryError'
  }
}

export function hasCode(error: unknown, code: ErrorCode): error is RookeryError {
  return error instanceof RookeryError && error.code === code
}

/** Formats a value for a message: short, on one line, with control characters escaped. */
export function quote(value: unknown): string {
  if (isTooLargeToPrint(value)) return `[a ${typeof value} that is too large to print]`
  const text = inspect(value, {
    depth: inspectDepth(value),
    breakLength: Number.POSITIVE_INFINITY,
    compact: true,
    maxArrayLength: SHOWN_ITEMS,
    maxStringLength: 80,
  })
  return printable(text.length > 200 ? `${text.slice(0, 200)}…` : text)
}

/** Escapes the control and bidirectional characters that a terminal would interpret. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  )
}

export function badArgument(name: string, expected: string, got: unknown): RookeryError {
  return new RookeryError('badArgument', `${name} must be ${expected}, but is ${quote(got)}`)
}
