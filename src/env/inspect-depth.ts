// Bounds the work of `util.inspect`, which limits the items of arrays, Maps and Sets, but not the
// fields of objects, and which formats a shared object once for each reference to it.

import { inspect, types } from 'node:util'

export const SHOWN_ITEMS = 8
const MAX_DEPTH = 3
const MAX_PARTS = 10_000
const MAX_STRING_LENGTH = 64 * 1024 * 1024
const MAX_BIGINT_BITS = 256 * 1024

/**
 * Whether a string or a bigint is too large to print even in part. V8 keeps a concatenated string
 * in pieces, and allocates all of it when one character is read.
 */
export function isTooLargeToPrint(value: unknown): boolean {
  if (typeof value === 'string') return value.length > MAX_STRING_LENGTH
  return typeof value === 'bigint' && BigInt.asIntN(MAX_BIGINT_BITS, value) !== value
}

/** The greatest `depth` at which `inspect` has little to format. At -1 it gives only the class. */
export function inspectDepth(value: unknown): number {
  let level = [value]
  let room = MAX_PARTS
  for (let depth = 0; depth <= MAX_DEPTH; depth++) {
    const next: unknown[] = []
    for (const container of level) {
      for (const part of shownParts(container)) {
        if (--room < 0 || isTooLargeToPrint(part)) return depth - 1
        next.push(part)
      }
    }
    level = next
  }
  return MAX_DEPTH
}

/** The values that `inspect` would show inside `value`. This runs no getter and no proxy trap. */
function* shownParts(value: unknown): Generator<unknown> {
  if (typeof value !== 'object' || value === null || types.isProxy(value)) return
  if (ArrayBuffer.isView(value) || inspect.custom in value) return
  if (types.isMap(value) || types.isSet(value)) {
    let count = 0
    for (const entry of (types.isMap(value) ? Map : Set).prototype.entries.call(value)) {
      if (++count > SHOWN_ITEMS) return
      yield* entry
    }
    return
  }
  const keys = Array.isArray(value) ? Array(SHOWN_ITEMS).keys() : Reflect.ownKeys(value)
  for (const key of keys) yield Object.getOwnPropertyDescriptor(value, key)?.value
}
