import type { Runtime } from '../../actor/runtime.js'
import { decodeValue, encodeValue } from '../../codec/codec.js'
import { RookeryError } from '../../env/errors.js'

const MAX_VALUE_BYTES = 1024 * 1024

/** A global key's value, stored encoded so that neither its writer nor a reader can change it. */
export class EncodedValue {
  readonly bytes: Uint8Array

  constructor(bytes: Uint8Array) {
    this.bytes = bytes
  }

  /** Throws if the value cannot travel. */
  static of(value: unknown): EncodedValue {
    const bytes = encodeValue(value)
    if (bytes.length <= MAX_VALUE_BYTES) return new EncodedValue(bytes)
    const sizes = `${MAX_VALUE_BYTES} bytes, but has ${bytes.length}`
    throw new RookeryError('tooLarge', `the value of a global key may have ${sizes}`)
  }

  decode(runtime: Runtime): unknown {
    return decodeValue(this.bytes, runtime)
  }
}

/** Numbers are not encoded, so that aggregates can sum them. */
export function encodeUnlessNumber(value: unknown): EncodedValue | number | undefined {
  return value === undefined || typeof value === 'number' ? value : EncodedValue.of(value)
}
