// An incremental digest and counts for each range, so that two replicas can tell whether they agree
// without reading a key. They are committed with the rows that they cover, so the hash function is
// part of the disk format.

import { RANGES } from '../ring/vnodes.js'
import { epochOf, isTombstone, timeOf } from './record.js'

const LOW = 0
const HIGH = 1
export const KEYS = 2
export const TOMBSTONES = 3
export const HINTS = 4
const FIELDS = 5

export type RangeCount = typeof KEYS | typeof TOMBSTONES | typeof HINTS

/** The highest time seen, then five 32-bit numbers for each range, little-endian. */
export const DIGESTS_BYTES = 8 + RANGES * FIELDS * 4

export class RangeDigests {
  readonly bytes: Buffer
  readonly #view: DataView

  constructor(bytes: Buffer) {
    this.bytes = bytes
    this.#view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length)
  }

  get time(): number {
    return this.#view.getFloat64(0, true)
  }

  observe(time: number): void {
    if (time > this.time) this.#view.setFloat64(0, time, true)
  }

  /** A 53-bit hash of the key, epoch and time of every record in the range. */
  digestOf(range: number): number {
    return (this.#get(range, HIGH) >>> 11) * 2 ** 32 + this.#get(range, LOW)
  }

  count(range: number, what: RangeCount): number {
    return this.#get(range, what)
  }

  total(what: RangeCount): number {
    let total = 0
    for (let range = 0; range < RANGES; range++) total += this.#get(range, what)
    return total
  }

  add(range: number, field: number, amount: number): void {
    this.#view.setUint32(offsetOf(range, field), this.#get(range, field) + amount, true)
  }

  account(range: number, key: string, record: Buffer, sign: 1 | -1): void {
    const time = timeOf(record)
    let low = mix(mix(1, time >>> 0, LOW_PRIME), time / 2 ** 32, LOW_PRIME)
    let high = mix(mix(2, time >>> 0, HIGH_PRIME), time / 2 ** 32, HIGH_PRIME)
    for (let index = 0; index < key.length; index++) {
      low = mix(low, key.charCodeAt(index), LOW_PRIME)
      high = mix(high, key.charCodeAt(index), HIGH_PRIME)
    }
    const epoch = epochOf(record)
    this.add(range, LOW, sign * mix(mix(low, epoch, LOW_PRIME), high, LOW_PRIME))
    this.add(range, HIGH, sign * mix(mix(high, epoch, HIGH_PRIME), low, HIGH_PRIME))
    this.add(range, isTombstone(record) ? TOMBSTONES : KEYS, sign)
  }

  #get(range: number, field: number): number {
    return this.#view.getUint32(offsetOf(range, field), true)
  }
}

const LOW_PRIME = 0x9e3779b1
const HIGH_PRIME = 0x85ebca77

function mix(state: number, input: number, prime: number): number {
  const product = Math.imul(state ^ input, prime)
  return product ^ (product >>> 15)
}

function offsetOf(range: number, field: number): number {
  return 8 + (range * FIELDS + field) * 4
}
