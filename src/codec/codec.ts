// Encodes values as bytes, for storage. Exactly the values that can be sent can be stored.

import { quote } from '../env/errors.js'
import { isTooLargeToPrint } from '../env/inspect-depth.js'
import { damaged } from './tokens.js'
import { type Origins, ValueReader } from './value-reader.js'
import { isError, ValueWriter } from './value-writer.js'

const MAX_CAUSES = 8
const MAX_TEXT_LENGTH = 64 * 1024

/** Throws `badArgument` or `tooLarge`, with the path from `name` to the offending field. */
export function encodeValue(value: unknown, name = 'value', maxParts?: number): Uint8Array {
  const writer = new ValueWriter()
  writer.write(value, name, maxParts)
  return Buffer.from(writer.take())
}

/** `origins` is the node's runtime, which gives pids their identity. Damaged bytes throw. */
export function decodeValue(bytes: Uint8Array, origins: Origins): unknown {
  // msgpackr leaves a field on the array that it is given.
  const reader = new ValueReader(bytes.subarray(), origins)
  const value = reader.read()
  if (!reader.done) throw damaged('the end of the value')
  return value
}

/** Throws as `encodeValue` does. Returns about how many bytes the value takes. */
export function checkValue(value: unknown, name = 'value'): number {
  const writer = new ValueWriter()
  writer.write(value, name)
  return writer.size
}

/**
 * Makes an exit reason or an error encodable, and never throws. An error keeps its class and its
 * encodable fields. Any other value that cannot be encoded is replaced by its description.
 */
export function portable(reason: unknown, causesLeft = MAX_CAUSES): unknown {
  try {
    if (isEncodable(reason)) return reason
    if (!isError(reason) || causesLeft === 0) return quote(reason)
    const copy: Error = Reflect.construct(Error, [], reason.constructor)
    for (const key of new Set(['name', 'message', 'stack', ...Object.keys(reason), 'cause'])) {
      if (!(key in reason)) continue
      const field = (reason as unknown as Record<string, unknown>)[key]
      const value = key === 'cause' ? portable(field, causesLeft - 1) : truncated(field)
      const enumerable = Object.prototype.propertyIsEnumerable.call(reason, key)
      if (isEncodable(value)) Object.defineProperty(copy, key, { value, enumerable })
    }
    return isEncodable(copy) ? copy : quote(reason.message)
  } catch {
    return 'a reason that cannot be read'
  }
}

function truncated(field: unknown): unknown {
  if (isTooLargeToPrint(field)) return quote(field)
  return typeof field === 'string' ? field.slice(0, MAX_TEXT_LENGTH) : field
}

function isEncodable(value: unknown): boolean {
  try {
    checkValue(value)
    return true
  } catch {
    return false
  }
}
