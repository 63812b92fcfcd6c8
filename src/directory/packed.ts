import type { Runtime } from '../actor/runtime.js'
import { decodeValue, encodeValue } from '../cluster/codec.js'
import { RookeryError } from '../env/errors.js'

const LARGEST_VALUE = 1024 * 1024

/** A global key's value as it was when it was written, whatever its writer or a reader does afterwards. */
export class Packed {
  readonly bytes: Uint8Array

  /** Throws if the value cannot travel. */
  constructor(value: unknown) {
    this.bytes = encodeValue(value)
    if (this.bytes.length <= LARGEST_VALUE) return
    const sizes = `${LARGEST_VALUE} bytes, but has ${this.bytes.length}`
    throw new RookeryError('tooLarge', `the value of a global key may have ${sizes}`)
  }

  unpack(runtime: Runtime): unknown {
    return decodeValue(this.bytes, runtime)
  }
}

/** Numbers stay as they are, so that they can be summed. */
export function pack(value: unknown): Packed | number | undefined {
  return value === undefined || typeof value === 'number' ? value : new Packed(value)
}
