// Unpacks a list of tokens a run at a time, and only after checking that it holds nothing else.
//
// msgpackr has no way to switch off its maps, nested arrays, records and extensions, with which a
// few bytes make a large object or a slow one. And a whole list can take eight times its bytes.

import { damaged, unpackTokens } from './tokens.js'

const RUN_TOKENS = 0xffff
const ARRAY_16 = 0xdc
const ARRAY_32 = 0xdd

/** By a token's first byte: its size, or minus the size of the length that follows. Else 0. */
const SIZES = new Int8Array(256).fill(1, 0, 0x80).fill(1, 0xe0)
for (let length = 0; length < 32; length++) SIZES[0xa0 + length] = 1 + length
// null, booleans and bytes; a double and the integers; strings.
SIZES.set([1, 0, 1, 1, -1, -2, -4], 0xc0)
SIZES.set([9, 2, 3, 5, 9, 2, 3, 5, 9], 0xcb)
SIZES.set([-1, -2, -4], 0xd9)
/** The first extension of one byte is how msgpackr writes `undefined`. */
const TINY_EXTENSION = 0xd4

export class TokenRuns {
  /** How many tokens are in no run yet. */
  left: number
  readonly #bytes: Uint8Array
  #position = 1
  #first = true

  constructor(bytes: Uint8Array) {
    const head = bytes[0] ?? 0
    this.#bytes = bytes
    if (head === ARRAY_16) this.left = this.#length(2)
    else if (head === ARRAY_32) this.left = this.#length(4)
    else if (head >> 4 === 9) this.left = head & 15
    else throw damaged('a list of tokens')
    if (this.left > bytes.length) throw damaged('a smaller count')
  }

  next(): unknown[] {
    const bytes = this.#bytes
    const start = this.#position
    const first = this.#first
    const count = Math.min(this.left, RUN_TOKENS)
    if (count === 0) throw damaged('more tokens')
    this.#skip(count)
    this.left -= count
    this.#first = false
    if (this.left === 0 && this.#position !== bytes.length) throw damaged('the end of the tokens')
    if (this.left === 0 && first) return unpackTokens(bytes)
    const head = Uint8Array.of(ARRAY_16, count >> 8, count)
    return unpackTokens(Buffer.concat([head, bytes.subarray(start, this.#position)]))
  }

  #skip(count: number): void {
    const bytes = this.#bytes
    let position = this.#position
    for (let left = count; left > 0; left--) {
      if (position >= bytes.length) throw damaged('more tokens')
      const head = bytes[position] as number
      const size = SIZES[head] as number
      if (size > 0) position += size
      else if (size < 0) position += 1 - size + lengthAt(bytes, position + 1, -size)
      else if (head === TINY_EXTENSION && bytes[position + 1] === 0) position += 3
      else throw damaged('a primitive or bytes')
    }
    this.#position = position
  }

  #length(size: number): number {
    this.#position += size
    return lengthAt(this.#bytes, 1, size)
  }
}

function lengthAt(bytes: Uint8Array, position: number, size: number): number {
  let length = 0
  for (let index = 0; index < size; index++) length = length * 256 + (bytes[position + index] ?? 0)
  return length
}
