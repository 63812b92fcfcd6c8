// The format of values, on the wire and on disk: one flat MessagePack array of tokens.
//
// A token is a primitive that stands for itself, a run of bytes, or a tag that says what the next
// tokens mean. Flattening a value checks it and copies it in one pass, needs no extension of
// msgpackr, and lets a whole batch of messages be packed in one call. Objects with the same keys
// share one list of them within an array, so no state outlives it.

import { createRequire } from 'node:module'
import type { Packr } from 'msgpackr'
import { RookeryError } from '../env/errors.js'

export const LARGEST_VALUE_BYTES = 64 * 1024 * 1024
export const DEEPEST_VALUE = 200
/**
 * Bounds the heap that encoding or decoding a value takes. The limit on bytes cannot: a hole in an
 * array, or one more reference to a shared object, is a byte or two on the wire.
 */
export const MOST_VALUE_PARTS = 5_000_000

/** Stored data depends on these numbers, and on the order of the two lists below. */
export const Tag = {
  /** The index of an earlier list of keys, then the values. */
  object: -1,
  /** A count, the keys, then the values. */
  newObject: -2,
  array: -3,
  /** A number that would read as a tag. */
  number: -4,
  negativeZero: -5,
  /** In hexadecimal, when it needs more than 64 bits. */
  bigint: -6,
  /** A string that UTF-8 would change. */
  utf16: -7,
  map: -8,
  set: -9,
  date: -10,
  binary: -11,
  /** The index of an earlier node, then the number. */
  pid: -12,
  /** A node's name and incarnation, then the number. */
  newPid: -13,
  error: -14,
  /** An object without a prototype follows. */
  bare: -15,
} as const
/** MessagePack spends one byte on the integers from here to -1, and they are kept for tags. */
export const LOWEST_TAG = -32

export const BINARY_CLASSES = [
  Buffer,
  ArrayBuffer,
  DataView,
  Uint8Array,
  Int8Array,
  Uint8ClampedArray,
  Uint16Array,
  Int16Array,
  Uint32Array,
  Int32Array,
  Float32Array,
  Float64Array,
  BigUint64Array,
  BigInt64Array,
] as const

export const ERROR_CLASSES = [
  Error,
  RookeryError,
  TypeError,
  RangeError,
  SyntaxError,
  ReferenceError,
  EvalError,
  URIError,
  AggregateError,
] as const

const SCRATCH_BYTES = 256 * 1024

let packr: Packr | undefined

// Loaded on first use, to keep a node's start short. This build compiles no code from its input,
// and its strings are not slices that would keep a whole batch in memory.
function loadPackr(): Packr {
  const library: typeof import('msgpackr') = createRequire(import.meta.url)(
    'msgpackr/index-no-eval',
  )
  return new library.Packr({ useRecords: false })
}

/** The result shares its memory with other results: copy it to keep it for long. */
export function packTokens(tokens: unknown[]): Uint8Array {
  packr ??= loadPackr()
  const bytes = packr.pack(tokens)
  // msgpackr would keep the largest buffer that it ever needed.
  if (bytes.buffer.byteLength > 4 * SCRATCH_BYTES) {
    packr.useBuffer(Buffer.allocUnsafeSlow(SCRATCH_BYTES))
  }
  return bytes
}

export function unpackTokens(bytes: Uint8Array): unknown[] {
  packr ??= loadPackr()
  let tokens: unknown
  try {
    tokens = packr.unpack(bytes)
  } catch {
    // msgpackr's own error may quote what it has read, which must stay out of the log.
    throw damaged('MessagePack')
  }
  if (!Array.isArray(tokens)) throw damaged('a list of tokens')
  return tokens
}

/** Returns a token that is a whole number from 0 up, and throws on any other. */
export function expectCount(token: unknown): number {
  if (Number.isSafeInteger(token) && (token as number) >= 0) return token as number
  throw damaged('a whole number')
}

export function damaged(expected: string): Error {
  return new Error(`the data is damaged: expected ${expected}`)
}
