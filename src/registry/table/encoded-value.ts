import { encodeValue } from '../../codec/codec.js'
import { checkPayload } from '../../locks/lock-record.js'

/** A global key's value, stored encoded so that neither its writer nor a reader can change it. */
export class EncodedValue {
  readonly bytes: Uint8Array

  constructor(bytes: Uint8Array) {
    this.bytes = bytes
  }

  /** Throws if the value cannot be encoded, or is too large. */
  static of(value: unknown): EncodedValue {
    const bytes = encodeValue(value)
    checkPayload(bytes)
    return new EncodedValue(bytes)
  }
}
