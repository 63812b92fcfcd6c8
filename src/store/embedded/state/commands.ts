// The store's commands as they lie in a batch. These shapes are part of the format on disk.

import { packTokens, unpackTokens } from '../../../codec/tokens.js'
import { isData } from '../../bookkeeping.js'
import type { LeaseId, StoreOperation, Transaction } from '../../store.js'

export const TRANSACT = 0
export const GRANT = 1
export const REVOKE = 2

export const CREATED = 0
export const MODIFIED = 1

export const PUT = 0
export const DELETE = 1
export const GET = 2

export type Test = [key: string, field: typeof CREATED | typeof MODIFIED, revision: bigint]

export type Step =
  | [type: typeof PUT, key: string, value: Uint8Array, lease: LeaseId | null]
  | [type: typeof DELETE | typeof GET, key: string]

export type TransactCommand = [
  type: typeof TRANSACT,
  when: Test[],
  apply: Step[],
  otherwise: Step[],
]

export type Command =
  TransactCommand | [type: typeof GRANT, ms: number] | [type: typeof REVOKE, lease: LeaseId]

export function commandOf({ when, apply, otherwise = [] }: Transaction): TransactCommand {
  const tests = when.map(({ key, revision }): Test => [key, MODIFIED, revision])
  return [TRANSACT, tests, apply.map(stepOf), otherwise.map(stepOf)]
}

function stepOf(operation: StoreOperation): Step {
  if (operation.type === 'put') {
    return [PUT, operation.key, operation.value, operation.lease ?? null]
  }
  return [operation.type === 'delete' ? DELETE : GET, operation.key]
}

/** Roughly what it takes in a batch. */
export function bytesOf(command: Command): number {
  let bytes = 32
  if (command[0] !== TRANSACT) return bytes
  for (const [key] of command[1]) bytes += key.length + 16
  for (const steps of [command[2], command[3]]) {
    for (const step of steps) bytes += step[1].length + 16 + (step[0] === PUT ? step[2].length : 0)
  }
  return bytes
}

export function mayWriteLastingData(command: Command): boolean {
  if (command[0] !== TRANSACT) return false
  return [...command[2], ...command[3]].some(
    (step) => step[0] === PUT && step[3] === null && isData(step[1]),
  )
}

export function encodeCommands(commands: Command[]): Uint8Array {
  return new Uint8Array(packTokens(commands))
}

/** The values in them are views of `bytes`. */
export function decodeCommands(bytes: Uint8Array): Command[] {
  return unpackTokens(bytes) as Command[]
}
