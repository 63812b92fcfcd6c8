/** MurmurHash3's 32-bit finalizer: each input bit affects every output bit. */
export function hash32(value: number): number {
  let bits = Math.imul(value ^ (value >>> 16), 0x85ebca6b)
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35)
  return (bits ^ (bits >>> 16)) >>> 0
}

/** A seeded generator: two Weyl sequences (counters with odd steps), hashed together. */
export class Random {
  #low: number
  #high: number

  constructor(seed: number) {
    this.#low = hash32(seed | 0) | 0
    this.#high = hash32(Math.floor(seed / 2 ** 32) ^ ~this.#low) | 0
  }

  /** In [0, 1). */
  random(): number {
    this.#low = (this.#low + 0x9e3779b9) | 0
    this.#high = (this.#high + 0x6a09e667) | 0
    return hash32(hash32(this.#low) ^ this.#high) / 2 ** 32
  }

  /** A whole number, with both ends included. */
  between(min: number, max: number): number {
    return min + Math.floor(this.random() * (max - min + 1))
  }

  /** An independent generator, so that one component's draws do not shift those of the others. */
  fork(): Random {
    return new Random(this.between(0, 2 ** 20) * 2 ** 32 + this.between(0, 2 ** 32 - 1))
  }
}
