// Parses and formats the fields of an operation for the `rookery ops` commands.

import type { OperationStatus } from '../../apps/operations/types.js'
import { quote } from '../../env/errors.js'
import { UsageError } from '../command.js'
import { printableLines, showError } from '../show.js'

export const JSON_FLAG = { json: { type: 'boolean' } } as const

/** Also takes the `n` that the shell prints after a bigint. */
export function parseId(word: string): bigint {
  const digits = /^\s*(\d{1,19})n?\s*$/.exec(word)?.[1]
  if (digits !== undefined) return BigInt(digits)
  throw new UsageError(`${quote(word)} is no id; "rookery ops list" shows the ids`)
}

/** The id is a string, since it is too large for a JSON number. An absent field is null. */
export function jsonOf(status: OperationStatus): object {
  const { id, name, state, step, attempts, node, error, waiting, submittedAt, changedAt } = status
  const code = error !== undefined && 'code' in error ? String(error.code) : null
  return {
    id: String(id),
    name,
    state,
    step: step ?? null,
    attempts,
    node: node ?? null,
    error: error ? { name: String(error.name), code, message: String(error.message) } : null,
    waiting: waiting ?? null,
    submittedAt: new Date(submittedAt).toISOString(),
    changedAt: new Date(changedAt).toISOString(),
  }
}

/** `undefined` if the error only repeats why the operation waits. */
export function lastErrorOf({ error, waiting }: OperationStatus): string | undefined {
  return error === undefined || error.message === waiting ? undefined : showError(error)
}

export function printJson(value: unknown): void {
  console.log(printableLines(JSON.stringify(value, null, 2)))
}
