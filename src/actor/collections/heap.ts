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
    this.#items.push(item)
    this.#siftUp(item, this.#items.length - 1)
  }

  remove(item: T): void {
    const last = this.#items.pop() as T
    if (last === item) return
    this.#siftUp(last, item.index)
    this.#siftDown(last)
  }

  #place(item: T, index: number): void {
    this.#items[index] = item
    item.index = index
  }

  #siftUp(item: T, from: number): void {
    let index = from
    while (index > 0) {
      const parent = this.#items[(index - 1) >> 1] as T
      if (parent.rank <= item.rank) break
      const parentIndex = parent.index
      this.#place(parent, index)
      index = parentIndex
    }
    this.#place(item, index)
  }

  #siftDown(item: T): void {
    const items = this.#items
    let { index } = item
    for (let left = index * 2 + 1; left < items.length; left = index * 2 + 1) {
      let child = items[left] as T
      if (left + 1 < items.length && (items[left + 1] as T).rank < child.rank) {
        child = items[left + 1] as T
      }
      if (item.rank <= child.rank) break
      const childIndex = child.index
      this.#place(child, index)
      index = childIndex
    }
    this.#place(item, index)
  }
}
