// One operation as the store keeps it: a header that is read without decoding, and a list of fields.

import { RookeryError } from '../../../api.js'
import {
  decodeValue,
  encodeValue,
  isError,
  type Put,
  portable,
  quote,
  type Runtime,
  type StoreOperation,
} from '../../../kit/index.js'
import { type OperationState, STATES } from '../types.js'
import { ONCE_BYTES } from './idempotency-keys.js'
import { DATA, ENDED, KEY_BYTES, OPEN } from './keys.js'

const LARGEST_DATA = 256 * 1024
/** Larger data has a key of its own, so that managers do not cache it and a page stays small. */
const LARGEST_INLINE_DATA = 1024
const LARGEST_ERROR = 8 * 1024
/** How many characters are kept of an error that is too large. A UTF-16 unit takes up to three bytes. */
const KEPT_TEXT = { name: 100, code: 100, message: 1000, stack: 1400 }
const HEADER_BYTES = 5
const FIRST_ENDED = STATES.indexOf('succeeded')

export interface OperationRecord {
  readonly state: OperationState
  readonly name: string
  /** The submitter's steps that have yet to complete. */
  readonly todo: readonly string[]
  /** The steps that have completed and are not undone, in that order. */
  readonly done: readonly string[]
  readonly step: string | undefined
  readonly attempts: number
  readonly submittedAt: number
  readonly changedAt: number
  /** How long after `changedAt` the operation is due. */
  readonly wait: number
  /** The node on which the operation ended. */
  readonly node: string | undefined
  /** Where its idempotency key is: the rest of a store key under ONCE_BUCKET or ONCE. */
  readonly once: string | undefined
  /** The last error of `step`. */
  readonly error: Uint8Array | undefined
  /** While the operation is being undone, the failure that caused that. */
  readonly failure: readonly [step: string, attempts: number, error: Uint8Array] | undefined
  /** The encoded data, or its size if it is stored under DATA. */
  readonly data: Uint8Array | number
}

/** The stored order. New fields go at the end. */
const FIELDS = [
  'name',
  'todo',
  'done',
  'step',
  'attempts',
  'submittedAt',
  'changedAt',
  'wait',
  'node',
  'once',
  'error',
  'failure',
  'data',
] as const

export function hasEnded({ state }: { state: OperationState }): boolean {
  return STATES.indexOf(state) >= FIRST_ENDED
}

function encodeRecord(record: OperationRecord): Uint8Array {
  const fields = encodeValue(FIELDS.map((field) => record[field]))
  const { once, data } = record
  const otherKeys = (once ? ONCE_BYTES : 0) + (typeof data === 'number' ? KEY_BYTES + data : 0)
  const bytes = Buffer.allocUnsafe(HEADER_BYTES + fields.length)
  bytes[0] = STATES.indexOf(record.state)
  bytes.writeUInt32BE(otherKeys, 1)
  bytes.set(fields, HEADER_BYTES)
  return bytes
}

export function decodeRecord(runtime: Runtime, bytes: Uint8Array): OperationRecord {
  const fields = decodeValue(bytes.subarray(HEADER_BYTES), runtime) as unknown[]
  const record: Record<string, unknown> = { state: stateOf(bytes) }
  for (const [index, field] of FIELDS.entries()) record[field] = fields[index]
  return record as unknown as OperationRecord
}

export function stateOf(bytes: Uint8Array): OperationState {
  return STATES[bytes[0] as number] as OperationState
}

/** The memory that the record's idempotency key and its entry under DATA take. */
export function otherBytesOf(bytes: Uint8Array): number {
  return bytes.subarray(1, HEADER_BYTES).reduce((sum, byte) => sum * 256 + byte, 0)
}

/** The memory that an unpacked record takes, including `otherBytesOf`. */
export function costOf(bytes: Uint8Array): number {
  return KEY_BYTES + bytes.length + otherBytesOf(bytes)
}

export function encodeData(data: unknown): Uint8Array {
  const bytes = encodeValue(data, 'data')
  if (bytes.length <= LARGEST_DATA) return bytes
  const message = `an operation's data may have ${LARGEST_DATA} bytes (256 KiB), but has ${bytes.length}; keep the bulk elsewhere, and its key here`
  throw new RookeryError('tooLarge', message)
}

/** The value of a record's `data` field for this data. */
export function placeData(data: Uint8Array): Uint8Array | number {
  return data.length > LARGEST_INLINE_DATA ? data.length : data
}

/** Whatever was thrown, as an Error of bounded size. Never throws. */
export function encodeError(thrown: unknown): Uint8Array {
  const reason = portable(thrown)
  const text = typeof reason === 'string' ? reason : quote(reason)
  const error = isError(reason) ? reason : new Error(text, { cause: reason })
  const whole = encodeValue(error)
  if (whole.length <= LARGEST_ERROR) return whole
  const brief = new Error()
  for (const [field, length] of Object.entries(KEPT_TEXT)) {
    const value: unknown = Reflect.get(error, field)
    if (typeof value === 'string') Reflect.set(brief, field, value.slice(0, length))
  }
  return encodeValue(brief)
}

/** The writes that replace `before` with `record`. `data` is given only if it has changed. */
export function writesOf(
  id: string,
  before: OperationRecord | undefined,
  record: OperationRecord,
  data: Uint8Array | undefined,
): [Put, ...StoreOperation[]] {
  const ended = hasEnded(record)
  const more: StoreOperation[] = ended ? [{ type: 'delete', key: OPEN + id }] : []
  if (typeof record.data === 'number') {
    if (data !== undefined) more.push({ type: 'put', key: DATA + id, value: data })
  } else if (typeof before?.data === 'number') more.push({ type: 'delete', key: DATA + id })
  return [{ type: 'put', key: (ended ? ENDED : OPEN) + id, value: encodeRecord(record) }, ...more]
}
