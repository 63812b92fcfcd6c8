// Equality of decoded values, whatever the order of an object's fields, a Set's members or a Map's
// keys. `util.isDeepStrictEqual` tries each object in a Set against all others, which would stall a
// replica for minutes on one value. This compares sorted digests.

import { createHash } from 'node:crypto'
import { types } from 'node:util'
import { ProcessId } from '../../kit/index.js'

/** A description that is shorter than this serves as its own digest, unhashed. */
const SHORTEST_HASHED = 128

type Fields = Record<string, unknown>

export function isStructurallyEqual(one: unknown, other: unknown): boolean {
  if (!isObject(one) || !isObject(other)) return Object.is(one, other)
  const prototype = Object.getPrototypeOf(one)
  if (prototype !== Object.getPrototypeOf(other)) return false
  if (Array.isArray(one) && Array.isArray(other)) {
    return (
      one.length === other.length && one.every((item, at) => isStructurallyEqual(item, other[at]))
    )
  }
  if (prototype !== Object.prototype) return digestOf(one) === digestOf(other)
  const keys = Object.keys(one)
  return (
    keys.length === Object.keys(other).length &&
    keys.every((key) => Object.hasOwn(other, key) && isStructurallyEqual(one[key], other[key]))
  )
}

function isObject(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null
}

function digestOf(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value)
  if (typeof value === 'bigint') return `${value.toString(16)}n`
  if (!isObject(value)) return Object.is(value, -0) ? '-0' : String(value)
  const text = `${Object.getPrototypeOf(value)?.constructor.name}(${contentsOf(value)})`
  return text.length < SHORTEST_HASHED ? text : `#${sha256(text)}`
}

function contentsOf(value: object): string {
  if (Array.isArray(value)) return value.map(digestOf).join()
  if (value instanceof Set || value instanceof Map) return [...value].map(digestOf).sort().join()
  if (value instanceof ProcessId) return digestOf([value.node, value.origin.incarnation, value.id])
  if (types.isDate(value)) return String(value.getTime())
  if (ArrayBuffer.isView(value))
    return sha256(new Uint8Array(value.buffer, value.byteOffset, value.byteLength))
  if (value instanceof ArrayBuffer) return sha256(new Uint8Array(value))
  // An error's stack is no part of its value.
  const counts = (key: string): boolean => key !== 'stack' || !(value instanceof Error)
  const keys = Object.getOwnPropertyNames(value).filter(counts).sort()
  return keys.map((key) => `${digestOf(key)}:${digestOf((value as Fields)[key])}`).join()
}

function sha256(data: string | Uint8Array): string {
  return createHash('sha256').update(data).digest('base64')
}
