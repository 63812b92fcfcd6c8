/** The `limit` items with the highest scores. Of items with equal scores, the earliest are kept. */
export class TopK<T> {
  readonly #limit: number
  #entries: { item: T; score: number }[] = []
  #threshold = Number.NEGATIVE_INFINITY

  constructor(limit: number) {
    this.#limit = limit
  }

  offer(item: T, score: number): void {
    if (score <= this.#threshold) return
    if (this.#entries.push({ item, score }) < 2 * this.#limit) return
    this.#trim()
    this.#threshold = this.#entries.at(-1)?.score ?? 0
  }

  /** The highest first. */
  items(): T[] {
    this.#trim()
    return this.#entries.map(({ item }) => item)
  }

  #trim(): void {
    this.#entries = this.#entries.sort((a, b) => b.score - a.score).slice(0, this.#limit)
  }
}
