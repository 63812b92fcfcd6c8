// Values as bytes, for storage. What can be stored is what can travel between nodes.

import { quote } from '../env/errors.js'
import { isTooLargeToPrint } from '../env/inspect-depth.js'
import { damaged } from './tokens.js'
import { type Origins, ValueReader } from './value-reader.js'
import { isError, ValueWriter } from './value-writer.js'

const MOST_CAUSES = 8
const LONGEST_TEXT = 64 * 1024

/** Throws `badArgument` or `tooLarge`, with the way from `name` to the field at fault. */
export function encodeValue(value: unknown, name = 'value', mostParts?: number): Uint8Array {
  const writer = new ValueWriter()
  writer.write(value, name, mostParts)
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
 * An exit reason or a failure, as far as it can travel. Never throws. An error keeps its class and
 * the fields that can; anything else that cannot travel becomes its description.
 */
export function portable(reason: unknown, causesLeft = MOST_CAUSES): unknown {
  try {
    if (travels(reason)) return reason
    if (!isError(reason) || causesLeft === 0) return quote(reason)
    const copy: Error = Reflect.construct(Error, [], reason.constructor)
    for (const key of new Set(['name', 'message', 'stack', ...Object.keys(reason), 'cause'])) {
      if (!(key in reason)) continue
      const field = (reason as unknown as Record<string, unknown>)[key]
      const value = key === 'cause' ? portable(field, causesLeft - 1) : shortened(field)
      const enumerable = Object.prototype.propertyIsEnumerable.call(reason, key)
      if (travels(value)) Object.defineProperty(copy, key, { value, enumerable })
    }
    return travels(copy) ? copy : quote(reason.message)
  } catch {
    return 'a reason that cannot be read'
  }
}

function shortened(field: unknown): unknown {
  if (isTooLargeToPrint(field)) return quote(field)
  return typeof field === 'string' ? field.slice(0, LONGEST_TEXT) : field
}

function travels(value: unknown): boolean {
  try {
    checkValue(value)
    return true
  } catch {
    return false
  }
}
