export interface Ranked {
  readonly rank: number
  /** The item's position in the heap, so that removing it needs no search. */
  index: number
}

/** A binary heap with the lowest rank first. */
export class Heap<T extends Ranked> {
  readonly #items: T[] = []

  get first(): T | undefined {
    return this.#items[0]
  }

  add(item: T): void {
    item.index = this.#items.push(item) - 1
    this.#siftUp(item)
  }

  remove(item: T): void {
    const last = this.#items.at(-1) as T
    this.#swap(item, last)
    this.#items.pop()
    if (last === item) return
    this.#siftUp(last)
    this.#siftDown(last)
  }

  #siftUp(item: T): void {
    while (item.index > 0) {
      const parent = this.#items[(item.index - 1) >> 1] as T
      if (parent.rank <= item.rank) return
      this.#swap(item, parent)
    }
  }

  #siftDown(item: T): void {
    while (2 * item.index + 1 < this.#items.length) {
      const left = this.#items[2 * item.index + 1] as T
      const right = this.#items[left.index + 1]
      const child = right !== undefined && right.rank < left.rank ? right : left
      if (item.rank <= child.rank) return
      this.#swap(item, child)
    }
  }

  #swap(one: T, other: T): void {
    const { index } = one
    one.index = other.index
    other.index = index
    this.#items[one.index] = one
    this.#items[other.index] = other
  }
}
