/**
 * A sum without rounding error, so that it depends only on what is in it and not on the order in
 * which terms came and went. It is kept as doubles whose bits do not overlap, smallest first
 * (Shewchuk's expansions); whole numbers of ordinary size need just one.
 */
export class ExactSum {
  readonly #parts: number[] = []

  add(term: number): void {
    const parts = this.#parts
    let carry = term
    let kept = 0
    for (const part of parts) {
      const sum = carry + part
      const error = Math.abs(carry) < Math.abs(part) ? carry - (sum - part) : part - (sum - carry)
      if (error !== 0) parts[kept++] = error
      carry = sum
    }
    if (carry !== 0) parts[kept++] = carry
    parts.length = kept
  }

  /** The nearest double. */
  get value(): number {
    const parts = this.#parts
    let sum = 0
    for (let index = parts.length - 1; index >= 0; index--) {
      const part = parts[index] as number
      const rounded = sum + part
      const error = part - (rounded - sum)
      sum = rounded
      if (error === 0) continue
      // An apparent tie between two doubles is broken by the sign of the next smaller part.
      const beyond = sum + 2 * error
      const leaning = Math.sign(parts[index - 1] ?? 0) === Math.sign(error)
      return leaning && beyond - sum === 2 * error ? beyond : sum
    }
    return sum
  }
}
