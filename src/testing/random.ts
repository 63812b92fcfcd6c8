/** Spreads every bit of a 32-bit number over all the others. */
export function scramble(value: number): number {
  let bits = Math.imul(value ^ (value >>> 16), 0x85ebca6b)
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35)
  return (bits ^ (bits >>> 16)) >>> 0
}

/** Seeded random numbers: two counters with odd steps, scrambled together. */
export class Random {
  #low: number
  #high: number

  constructor(seed: number) {
    this.#low = scramble(seed | 0) | 0
    this.#high = scramble(Math.floor(seed / 2 ** 32) ^ ~this.#low) | 0
  }

  /** In [0, 1). */
  random(): number {
    this.#low = (this.#low + 0x9e3779b9) | 0
    this.#high = (this.#high + 0x6a09e667) | 0
    return scramble(scramble(this.#low) ^ this.#high) / 2 ** 32
  }

  /** A whole number, with both ends included. */
  between(min: number, max: number): number {
    return min + Math.floor(this.random() * (max - min + 1))
  }

  /** Dice of their own for one part, so that its throws do not shift those of the others. */
  fork(): Random {
    return new Random(this.between(0, 2 ** 20) * 2 ** 32 + this.between(0, 2 ** 32 - 1))
  }
}
