// The store's log entries, and the commands in a batch, as they are on disk and on the wire.

import { packTokens, unpackTokens } from '../../../codec/tokens.js'
import type { RaftEntry } from '../../../raft/log.js'
import { isData } from '../../bookkeeping.js'
import type { LeaseId, StoreOperation, Transaction } from '../../store.js'

/** The encoded commands that one node proposes together. */
export interface CommandBatch {
  readonly type: 'batch'
  /** The incarnation of the node that proposed the batch. */
  readonly from: string
  readonly sequence: number
  readonly commands: Uint8Array
}

export type StorePayload =
  | CommandBatch
  | { readonly type: 'expire'; readonly lease: LeaseId }
  | { readonly type: 'rebuild'; readonly revision: bigint }

export type LogEntry = RaftEntry<StorePayload>

export const TRANSACT = 0
export const GRANT = 1
export const REVOKE = 2

export const MODIFIED = 1

export const PUT = 0
export const DELETE = 1
export const GET = 2

export type EncodedCompare = [key: string, field: typeof MODIFIED, revision: bigint]

export type EncodedOp =
  | [type: typeof PUT, key: string, value: Uint8Array, lease: LeaseId | null]
  | [type: typeof DELETE | typeof GET, key: string]

export type TransactCommand = [
  type: typeof TRANSACT,
  when: EncodedCompare[],
  apply: EncodedOp[],
  otherwise: EncodedOp[],
]

export type StoreCommand =
  TransactCommand | [type: typeof GRANT, ms: number] | [type: typeof REVOKE, lease: LeaseId]

export function commandOf({ when, apply, otherwise = [] }: Transaction): TransactCommand {
  const compares = when.map(({ key, revision }): EncodedCompare => [key, MODIFIED, revision])
  return [TRANSACT, compares, apply.map(encodeOp), otherwise.map(encodeOp)]
}

function encodeOp(op: StoreOperation): EncodedOp {
  if (op.type === 'put') return [PUT, op.key, op.value, op.lease ?? null]
  return [op.type === 'delete' ? DELETE : GET, op.key]
}

/** Roughly the command's size in a batch. */
export function bytesOf(command: StoreCommand): number {
  let bytes = 32
  if (command[0] !== TRANSACT) return bytes
  for (const [key] of command[1]) bytes += key.length + 16
  for (const ops of [command[2], command[3]]) {
    for (const op of ops) bytes += op[1].length + 16 + (op[0] === PUT ? op[2].length : 0)
  }
  return bytes
}

export function mayWriteData(command: StoreCommand): boolean {
  if (command[0] !== TRANSACT) return false
  const [, , apply, otherwise] = command
  return [...apply, ...otherwise].some((op) => op[0] === PUT && op[3] === null && isData(op[1]))
}

export function encodeCommands(commands: StoreCommand[]): Uint8Array {
  return new Uint8Array(packTokens(commands))
}

/** The values in the decoded commands are views of `bytes`. */
export function decodeCommands(bytes: Uint8Array): StoreCommand[] {
  return unpackTokens(bytes) as StoreCommand[]
}
