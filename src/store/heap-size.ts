// Estimates of the memory that data takes in a node, for the memory budget. The figures were
// measured on 64-bit V8 and are rounded up. Bytes outside the JavaScript heap count too.

import { types } from 'node:util'
import { ProcessId } from '../actor/pid.js'
import { isError } from '../codec/value-writer.js'

/** An `Entry` with its revisions, its typed array and its place in a Map. */
export const ENTRY_BYTES = 400

const POINTER_BYTES = 8
/** The same for every number, so that counting up is never growth. */
const NUMBER_BYTES = 16
const STRING_BYTES = 24
const ARRAY_BYTES = 56
const OBJECT_BYTES = 64
/** A Map, a Set, or an object without a prototype. */
const HASH_TABLE_BYTES = 200
const HASH_SLOT_BYTES = 48
/** A hidden class or a dictionary slot, for a property name that no earlier object had. */
const NEW_PROPERTY_BYTES = 120
const BINARY_BYTES = 240
const DATE_BYTES = 112
const PID_BYTES = 160
const ERROR_BYTES = 1400
/** V8 stores an integer property below this in an array that is 1.5 times as long as its index. */
const SPARSE_INDEX = 1024

/** What a decoded copy of `value` takes. The value must be one that can be encoded. */
export function heapBytesOf(value: unknown): number {
  const isFlat = typeof value !== 'object' || value instanceof Uint8Array
  return sizeOf(value, isFlat ? undefined : new Set())
}

function sizeOf(value: unknown, properties: Set<string> | undefined): number {
  switch (typeof value) {
    case 'string':
      return STRING_BYTES + value.length * (Buffer.byteLength(value) === value.length ? 1 : 2)
    case 'number':
      return NUMBER_BYTES
    case 'bigint':
      return STRING_BYTES + POINTER_BYTES * Math.floor(value.toString(16).length / 17)
    case 'object':
      return value === null ? 0 : sizeOfComposite(value, properties as Set<string>)
    default:
      return 0
  }
}

function sizeOfComposite(value: object, properties: Set<string>): number {
  if (Array.isArray(value)) return ARRAY_BYTES + sizeOfItems(value, POINTER_BYTES, properties)
  const prototype = Object.getPrototypeOf(value)
  if (prototype !== Object.prototype) {
    if (value instanceof ProcessId) return PID_BYTES
    if (ArrayBuffer.isView(value) || types.isArrayBuffer(value)) {
      return BINARY_BYTES + value.byteLength
    }
    if (types.isDate(value)) return DATE_BYTES
    if (types.isSet(value) || types.isMap(value)) {
      const keys = sizeOfItems(value.keys(), HASH_SLOT_BYTES, properties)
      const values = types.isMap(value) ? sizeOfItems(value.values(), POINTER_BYTES, properties) : 0
      return HASH_TABLE_BYTES + keys + values
    }
    if (isError(value)) {
      const { message, stack, cause, errors } = value as AggregateError
      const unlisted = sizeOfItems([message, stack, cause, errors], POINTER_BYTES, properties)
      return ERROR_BYTES + unlisted + sizeOfFields(value, properties)
    }
  }
  return sizeOfFields(value, properties) + (prototype === null ? HASH_TABLE_BYTES : OBJECT_BYTES)
}

function sizeOfItems(items: Iterable<unknown>, each: number, properties: Set<string>): number {
  let bytes = 0
  for (const item of items) bytes += each + sizeOf(item, properties)
  return bytes
}

function sizeOfFields(object: object, properties: Set<string>): number {
  const keys = Object.keys(object)
  // An object with many properties becomes a dictionary, which it shares with no other.
  const each = keys.length > 16 ? HASH_SLOT_BYTES + 3 * POINTER_BYTES : 2 * POINTER_BYTES
  let bytes = 0
  let elements = 0
  for (const key of keys) {
    bytes += each + sizeOf((object as Record<string, unknown>)[key], properties)
    const index = key.charCodeAt(0) <= 57 ? Number(key) : Number.NaN
    if (index >= 0) elements = Math.max(elements, index < SPARSE_INDEX ? index * 1.5 + 20 : 20)
    else if (properties.size < properties.add(key).size) {
      bytes += NEW_PROPERTY_BYTES + sizeOf(key, properties)
    }
  }
  return bytes + Math.ceil(elements) * POINTER_BYTES
}
