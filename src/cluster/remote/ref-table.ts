const MIN_CAPACITY = 16
/** A table that becomes empty shrinks if its capacity is larger than this. */
const MAX_IDLE_CAPACITY = 4096

/**
 * Stores items under refs that are never reused. Unlike a Map, it allocates nothing as entries come
 * and go. That garbage would take a tenth of the time of a remote call.
 */
export class RefTable<T> {
  size = 0
  #lastRef = 0
  /** An entry's index is its ref modulo the capacity, a power of two. `add` skips collisions. */
  #refs = new Float64Array(MIN_CAPACITY)
  #items = new Array<T | undefined>(MIN_CAPACITY).fill(undefined)

  add(item: T): number {
    if (this.size * 2 >= this.#refs.length) this.#resize(this.#refs.length * 2)
    do this.#lastRef++
    while (this.#refs[this.#indexOf(this.#lastRef)] !== 0)
    this.#put(this.#lastRef, item)
    this.size++
    return this.#lastRef
  }

  get(ref: number): T | undefined {
    const index = this.#indexOf(ref)
    return this.#refs[index] === ref ? this.#items[index] : undefined
  }

  /** Removes the entry, if there is one, and returns it. */
  take(ref: number): T | undefined {
    const item = this.get(ref)
    if (item === undefined) return undefined
    const index = this.#indexOf(ref)
    this.#refs[index] = 0
    this.#items[index] = undefined
    if (--this.size === 0 && this.#refs.length > MAX_IDLE_CAPACITY) this.#resize(MIN_CAPACITY)
    return item
  }

  /** Removes and yields the entries one by one, oldest first, but none that is taken meanwhile. */
  *takeAll(): Generator<T> {
    for (const ref of this.#refs.filter((ref) => ref !== 0).sort()) {
      const item = this.take(ref)
      if (item !== undefined) yield item
    }
  }

  #indexOf(ref: number): number {
    return ref & (this.#refs.length - 1)
  }

  #put(ref: number, item: T | undefined): void {
    const index = this.#indexOf(ref)
    this.#refs[index] = ref
    this.#items[index] = item
  }

  #resize(capacity: number): void {
    const refs = this.#refs
    const items = this.#items
    this.#refs = new Float64Array(capacity)
    this.#items = new Array<T | undefined>(capacity).fill(undefined)
    for (const [index, ref] of refs.entries()) if (ref !== 0) this.#put(ref, items[index])
  }
}
