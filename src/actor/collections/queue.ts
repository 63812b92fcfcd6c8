const MIN_CAPACITY = 4
/** Shared by all empty queues. The slice has the same V8 elements kind as any other buffer. */
const EMPTY_BUFFER = newBuffer<never>(1).slice(1)
const MAX_IDLE_CAPACITY = 2048

function newBuffer<T>(capacity: number): (T | undefined)[] {
  return new Array<T | undefined>(capacity).fill(undefined)
}

/** A ring buffer that allocates nothing per item. `undefined` is not an item. */
export class Queue<T> {
  length = 0
  #head = 0
  /** Its length is a power of two, or 0. */
  #buffer: (T | undefined)[] = EMPTY_BUFFER

  push(item: T): void {
    if (this.length === this.#buffer.length) {
      this.#buffer = copyToLargerBuffer(this)
      this.#head = 0
    }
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
    if (--this.length === 0 && buffer.length > MAX_IDLE_CAPACITY) {
      this.#buffer = EMPTY_BUFFER
      this.#head = 0
    }
    return item
  }

  at(index: number): T {
    return this.#buffer[(this.#head + index) & (this.#buffer.length - 1)] as T
  }

  /** Removes the item at `index`, in O(index) time. */
  removeAt(index: number): void {
    const buffer = this.#buffer
    const head = this.#head
    const mask = buffer.length - 1
    for (let at = head + index; at > head; at--) buffer[at & mask] = buffer[(at - 1) & mask]
    this.shift()
  }

  /** Returns whether it removed any item. */
  removeAll(unwanted: (item: T) => boolean): boolean {
    if (!this.#buffer.some((item) => item !== undefined && unwanted(item))) return false
    for (let left = this.length; left > 0; left--) {
      const item = this.shift() as T
      if (!unwanted(item)) this.push(item)
    }
    return true
  }
}

function copyToLargerBuffer<T>(queue: Queue<T>): (T | undefined)[] {
  const buffer = newBuffer<T>(queue.length * 2 || MIN_CAPACITY)
  for (let index = 0; index < queue.length; index++) buffer[index] = queue.at(index)
  return buffer
}
