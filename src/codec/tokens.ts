// The format of values, on the wire and on disk: one flat MessagePack array of tokens.
//
// A token is a primitive, a binary, or a tag that says what the following tokens mean. Flattening
// checks and copies a value in one pass, needs no msgpackr extension, and lets a whole batch of
// messages be packed in one call. Objects with the same keys share one key list, but only within
// one array, so each array can be decoded alone.

import { createRequire } from 'node:module'
import type { Packr } from 'msgpackr'
import { RookeryError } from '../env/errors.js'
import { isCount } from './schema.js'

export const MAX_VALUE_BYTES = 64 * 1024 * 1024
export const MAX_VALUE_DEPTH = 200
/**
 * Bounds the heap needed to encode or decode a value. The byte limit cannot do that: an array hole,
 * or one more reference to a shared object, takes only a byte or two once encoded.
 */
export const MAX_VALUE_PARTS = 5_000_000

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
  /** A bigint of more than 64 bits, in hexadecimal. */
  bigint: -6,
  /** A string that UTF-8 would change. */
  utf16: -7,
  map: -8,
  set: -9,
  date: -10,
  binary: -11,
  /** The index of a node that appeared earlier, then the process id. */
  pid: -12,
  /** A node's name and incarnation, then the process id. */
  newPid: -13,
  error: -14,
  /** An object without a prototype follows. */
  nullPrototype: -15,
} as const
/** MessagePack encodes the integers from this one to -1 in one byte. They are reserved for tags. */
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

// msgpackr is loaded on first use, to keep startup fast. Its no-eval build compiles no code from
// its input, and its strings are not slices that would keep a whole batch in memory.
function loadPackr(): Packr {
  const require = createRequire(import.meta.url)
  const library: typeof import('msgpackr') = require('msgpackr/index-no-eval')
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

/** Returns `token` if it is a non-negative integer, and throws otherwise. */
export function expectCount(token: unknown): number {
  if (isCount(token)) return token as number
  throw damaged('a whole number')
}

/** The error for malformed input from a peer or a disk. It never quotes that input. */
export function damaged(expected: string): Error {
  return new Error(`the data is damaged: expected ${expected}`)
}
