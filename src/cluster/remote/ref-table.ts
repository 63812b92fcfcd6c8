const SMALLEST_CAPACITY = 16
/** A table that runs empty gives back more room than this. */
const KEPT_CAPACITY = 4096

/**
 * Hands out numbers that never repeat, and finds what was put under them. Unlike a Map, it makes no
 * garbage when entries come and go, which would take a tenth of the time of remote calls.
 */
export class RefTable<T> {
  size = 0
  #lastRef = 0
  /** An entry's place is its number modulo the capacity, which is a power of two. */
  #refs = new Float64Array(SMALLEST_CAPACITY)
  #items = new Array<T | undefined>(SMALLEST_CAPACITY).fill(undefined)

  add(item: T): number {
    if (this.size * 2 >= this.#refs.length) this.#resize(this.#refs.length * 2)
    do this.#lastRef++
    while (this.#refs[this.#placeOf(this.#lastRef)] !== 0)
    this.#put(this.#lastRef, item)
    this.size++
    return this.#lastRef
  }

  get(ref: number): T | undefined {
    const place = this.#placeOf(ref)
    return this.#refs[place] === ref ? this.#items[place] : undefined
  }

  /** Removes the entry, if there is one, and returns it. */
  take(ref: number): T | undefined {
    const item = this.get(ref)
    if (item === undefined) return undefined
    const place = this.#placeOf(ref)
    this.#refs[place] = 0
    this.#items[place] = undefined
    if (--this.size === 0 && this.#refs.length > KEPT_CAPACITY) this.#resize(SMALLEST_CAPACITY)
    return item
  }

  /** Removes and yields the entries one by one, oldest first, but none that is taken meanwhile. */
  *takeAll(): Generator<T> {
    const refs = new Float64Array(this.size)
    for (let place = 0, count = 0; count < refs.length; place++) {
      if (this.#refs[place] !== 0) refs[count++] = this.#refs[place] as number
    }
    for (const ref of refs.sort()) {
      const item = this.take(ref)
      if (item !== undefined) yield item
    }
  }

  #placeOf(ref: number): number {
    return ref & (this.#refs.length - 1)
  }

  #put(ref: number, item: T | undefined): void {
    const place = this.#placeOf(ref)
    this.#refs[place] = ref
    this.#items[place] = item
  }

  #resize(capacity: number): void {
    const refs = this.#refs
    const items = this.#items
    this.#refs = new Float64Array(capacity)
    this.#items = new Array<T | undefined>(capacity).fill(undefined)
    for (const [place, ref] of refs.entries()) if (ref !== 0) this.#put(ref, items[place])
  }
}
