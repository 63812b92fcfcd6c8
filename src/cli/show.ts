// Values on a terminal. What users stored is escaped, so it cannot move the cursor or fake a line.

import { inspect } from 'node:util'
import { printable, quote } from '../env/errors.js'

const DEPTH = 8

export function show(value: unknown, colors = false): string {
  const plain = inspect(value, { depth: DEPTH })
  // `inspect` escapes strings, but not the messages of errors or what a custom inspector returns.
  const safe = printableLines(plain)
  return colors && safe === plain ? inspect(value, { depth: DEPTH, colors }) : safe
}

/** An error on one line, without its stack. */
export function showError(error: unknown): string {
  if (!(error instanceof Error)) return quote(error)
  const code = 'code' in error ? ` [${String(error.code)}]` : ''
  return printable(`${error.name}${code}: ${error.message}`)
}

export function printableLines(text: string): string {
  return text.split('\n').map(printable).join('\n')
}
