import type { Runtime } from '../../actor/runtime.js'
import { decodeValue, encodeValue } from '../../codec/codec.js'
import { RookeryError } from '../../env/errors.js'

const LARGEST_VALUE = 1024 * 1024

/** A global key's value, kept encoded so that neither its writer nor a reader can change it. */
export class Packed {
  readonly bytes: Uint8Array

  constructor(bytes: Uint8Array) {
    this.bytes = bytes
  }

  /** Throws if the value cannot travel. */
  static of(value: unknown): Packed {
    const bytes = encodeValue(value)
    if (bytes.length <= LARGEST_VALUE) return new Packed(bytes)
    const sizes = `${LARGEST_VALUE} bytes, but has ${bytes.length}`
    throw new RookeryError('tooLarge', `the value of a global key may have ${sizes}`)
  }

  unpack(runtime: Runtime): unknown {
    return decodeValue(this.bytes, runtime)
  }
}

/** Numbers stay as they are, so that they can be summed. */
export function pack(value: unknown): Packed | number | undefined {
  return value === undefined || typeof value === 'number' ? value : Packed.of(value)
}
