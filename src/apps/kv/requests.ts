// A client's requests to a replica, in their wire format, and what each kind does to a key.

import { RookeryError } from '../../api.js'
import {
  type BaseContext,
  decodeValue,
  hasCode,
  type ProcessId,
  type Runtime,
} from '../../kit/index.js'
import { NO_VALUE } from './storage/record.js'
import { isStructurallyEqual } from './structural-equality.js'

export type Level = 'ONE' | 'QUORUM' | 'ALL'
/** 'share' is hinted handoff: the request's value is the hint's record, to be written to a quorum. */
export type RequestKind = 'get' | 'put' | 'insert' | 'update' | 'delete' | 'share'

export interface KvRequest {
  readonly kind: RequestKind
  readonly key: string
  readonly range: number
  readonly level: Level
  readonly value: Buffer | undefined
  readonly expected: Buffer | undefined
  /** How long the receiver has to answer. */
  readonly ms: number
  /** How often the request has been forwarded. */
  readonly hops: number
}

/** The key is not in the state that an insert or an update requires. */
type Conflict = 'taken' | 'notFound' | 'mismatch'

/** The code 'again' means that nothing happened, and that a retry may succeed. */
export interface KvRefusal {
  readonly code: Conflict | 'noQuorum' | 'unknownOutcome' | 'refused' | 'overloaded' | 'again'
  readonly detail: string
}

/** A get's value, whether a deleted key existed, or a refusal. */
export type KvAnswer = Buffer | boolean | undefined | KvRefusal

export function isRefusal(answer: KvAnswer): answer is KvRefusal {
  return typeof answer === 'object' && !(answer instanceof Uint8Array)
}

interface Effect {
  readonly answer: KvAnswer
  /** The key's new value; `NO_VALUE` deletes it. */
  readonly write?: Buffer
}

const TAKEN: Effect = { answer: { code: 'taken', detail: 'the key exists' } }
const NOT_FOUND: Effect = { answer: { code: 'notFound', detail: 'the key does not exist' } }
const MISMATCH: Effect = { answer: { code: 'mismatch', detail: 'the key has another value' } }

export function effectOf(request: KvRequest, stored: Buffer | undefined, runtime: Runtime): Effect {
  const written = { answer: undefined, write: request.value }
  switch (request.kind) {
    case 'get':
      return { answer: stored }
    case 'put':
      return written
    case 'insert':
      return stored === undefined ? written : TAKEN
    case 'update':
      if (stored === undefined) return NOT_FOUND
      return isSameValue(stored, request.expected as Buffer, runtime) ? written : MISMATCH
    case 'delete':
      return { answer: stored !== undefined, write: NO_VALUE }
    case 'share':
      return { answer: undefined }
  }
}

function isSameValue(one: Buffer, other: Buffer, runtime: Runtime): boolean {
  if (one.equals(other)) return true
  return isStructurallyEqual(decodeValue(one, runtime), decodeValue(other, runtime))
}

/** The receiver's part of a timeout of `ms`. The rest is left for its reply to travel back. */
export function receiverTimeout(ms: number): number {
  return ms - Math.min(ms / 10, 100)
}

/** The refusal that a failed call amounts to. An unexpected error is rethrown. */
export function refusalFor(error: unknown, { kind }: KvRequest, to: ProcessId): KvRefusal {
  const detail = `no replica answered: ${to.node} was asked`
  if (hasCode(error, 'noproc') || hasCode(error, 'overloaded')) return { code: 'again', detail }
  if (!isLoss(error)) throw error
  return { code: kind === 'get' || kind === 'share' ? 'again' : 'unknownOutcome', detail }
}

/** Whether a call failed because of its server or the network. */
function isLoss(error: unknown): boolean {
  const codes = ['timeout', 'noproc', 'exited', 'noconnection', 'overloaded']
  return error instanceof RookeryError && codes.includes(error.code)
}

/** Resolves with the reply, or with `undefined` if the server or the network failed. */
export function tryCall<T>(
  context: BaseContext,
  to: ProcessId | undefined,
  method: string,
  arg?: unknown,
  options?: { timeout?: number; signal?: AbortSignal },
): Promise<T | undefined> {
  if (to === undefined) return Promise.resolve(undefined)
  return (context.call(to, method, arg, options) as Promise<T>).catch((error) => {
    if (isLoss(error)) return undefined
    throw error
  })
}

export function howManyAnswered(answered: number, of: number): string {
  return `${answered} of ${of} ${of === 1 ? 'replica' : 'replicas'} answered`
}
