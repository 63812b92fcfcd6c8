// Unpacks a token list in runs of at most 65,535 tokens, each checked to hold only primitives and
// binaries before msgpackr sees it.
//
// msgpackr cannot disable its maps, nested arrays, records and extensions, with which a few bytes
// can cost much memory or time. And unpacking a whole list can take eight times its size in heap.

import { damaged, unpackTokens } from './tokens.js'

const RUN_TOKENS = 0xffff
const ARRAY_16 = 0xdc
const ARRAY_32 = 0xdd

/** By first byte: the token's size, minus the size of its length prefix, or 0 if not allowed. */
const SIZES = new Int8Array(256).fill(1, 0, 0x80).fill(1, 0xe0)
for (let length = 0; length < 32; length++) SIZES[0xa0 + length] = 1 + length
// null, booleans and bytes; a double and the integers; strings.
SIZES.set([1, 0, 1, 1, -1, -2, -4], 0xc0)
SIZES.set([9, 2, 3, 5, 9, 2, 3, 5, 9], 0xcb)
SIZES.set([-1, -2, -4], 0xd9)
/** MessagePack's fixext 1. msgpackr writes `undefined` as this extension, with type 0. */
const FIXEXT_1 = 0xd4

export class TokenRuns {
  /** How many tokens have not been unpacked yet. */
  left: number
  readonly #bytes: Uint8Array
  #position: number
  readonly #isOneRun: boolean

  constructor(bytes: Uint8Array) {
    const head = bytes[0] ?? 0
    this.#bytes = bytes
    const lengthSize = head === ARRAY_16 ? 2 : head === ARRAY_32 ? 4 : 0
    if (lengthSize === 0 && head >> 4 !== 9) throw damaged('a list of tokens')
    this.left = lengthSize === 0 ? head & 15 : lengthAt(bytes, 1, lengthSize)
    this.#position = 1 + lengthSize
    this.#isOneRun = this.left <= RUN_TOKENS
    if (this.left > bytes.length) throw damaged('a smaller count')
  }

  next(): unknown[] {
    const bytes = this.#bytes
    const start = this.#position
    const count = Math.min(this.left, RUN_TOKENS)
    if (count === 0) throw damaged('more tokens')
    this.#skip(count)
    this.left -= count
    if (this.left === 0 && this.#position !== bytes.length) throw damaged('the end of the tokens')
    if (this.#isOneRun) return unpackTokens(bytes)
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
      else if (head === FIXEXT_1 && bytes[position + 1] === 0) position += 3
      else throw damaged('a primitive or bytes')
    }
    this.#position = position
  }
}

function lengthAt(bytes: Uint8Array, position: number, size: number): number {
  let length = 0
  for (let index = 0; index < size; index++) length = length * 256 + (bytes[position + index] ?? 0)
  return length
}
