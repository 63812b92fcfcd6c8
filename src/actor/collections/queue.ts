const SMALLEST_CAPACITY = 4
/** Shared by all queues that hold nothing yet. Its elements are of the same kind as a buffer's. */
const NO_SLOTS = slots<never>(1).slice(1)
/** A queue that runs empty gives back a buffer larger than this. */
const KEPT_CAPACITY = 2048

function slots<T>(capacity: number): (T | undefined)[] {
  return new Array<T | undefined>(capacity).fill(undefined)
}

/** A ring buffer that allocates nothing per item. `undefined` is not an item. */
export class Queue<T> {
  length = 0
  #head = 0
  /** Its length is a power of two, or 0. */
  #buffer: (T | undefined)[] = NO_SLOTS

  push(item: T): void {
    if (this.length === this.#buffer.length) this.#grow()
    const buffer = this.#buffer
    buffer[(this.#head + this.length++) & (buffer.length - 1)] = item
  }

  shift(): T | undefined {
    if (this.length === 0) return undefined
    const buffer = this.#buffer
    const head = this.#head
    const item = buffer[head]
    buffer[head] = undefined
    this.#head = (head + 1) & (buffer.length - 1)
    if (--this.length === 0 && buffer.length > KEPT_CAPACITY) {
      this.#buffer = NO_SLOTS
      this.#head = 0
    }
    return item
  }

  at(index: number): T {
    return this.#buffer[(this.#head + index) & (this.#buffer.length - 1)] as T
  }

  /** Linear in `index`. */
  removeAt(index: number): void {
    const buffer = this.#buffer
    const head = this.#head
    const mask = buffer.length - 1
    for (let at = head + index; at > head; at--) buffer[at & mask] = buffer[(at - 1) & mask]
    this.shift()
  }

  /** Keeps the others in order. Returns whether it removed any. */
  removeAll(unwanted: (item: T) => boolean): boolean {
    if (!this.#buffer.some((item) => item !== undefined && unwanted(item))) return false
    for (let left = this.length; left > 0; left--) {
      const item = this.shift() as T
      if (!unwanted(item)) this.push(item)
    }
    return true
  }

  #grow(): void {
    const grown = slots<T>(this.length * 2 || SMALLEST_CAPACITY)
    for (let index = 0; index < this.length; index++) grown[index] = this.at(index)
    this.#buffer = grown
    this.#head = 0
  }
}
