// Formats values for a terminal. Users' text is escaped, so it cannot move the cursor or fake a line.

import { inspect } from 'node:util'
import { printable, quote } from '../env/errors.js'

const DEPTH = 8
const LONGEST_LINE = 1000

export function show(value: unknown, colors = false): string {
  const plain = inspect(value, { depth: DEPTH })
  // `inspect` escapes strings, but not the messages of errors or what a custom inspector returns.
  const safe = printableLines(plain)
  return colors && safe === plain ? inspect(value, { depth: DEPTH, colors }) : safe
}

/** An error on one line, without its stack. */
export function showError(error: unknown): string {
  if (!(error instanceof Error)) return quote(error)
  const plain = (field: unknown): string => (typeof field === 'string' ? field : quote(field))
  const code = 'code' in error ? ` [${plain(error.code)}]` : ''
  return printable(`${plain(error.name)}${code}: ${plain(error.message)}`)
}

/** Prints to stderr. Long lines are cut, since Node's own messages quote a path or flag in full. */
export function printError(command: string, message: string): void {
  const lines = message
    .split('\n')
    .map((line) => (line.length > LONGEST_LINE ? `${line.slice(0, LONGEST_LINE)}…` : line))
  console.error('%s: %s', command, lines.map(printable).join('\n'))
}

export function printableLines(text: string): string {
  return text.split('\n').map(printable).join('\n')
}
