// Virtual time: every future event of a simulation, in one heap. Time is whole milliseconds, and
// events of one millisecond happen in the order in which they were planned.

const LAST = 2 ** 48

/** Whoever an event happens to. One that is paused keeps the event for later. */
export interface Owner {
  holds(event: Planned): boolean
}

export class Planned {
  readonly time: number
  readonly order: number
  readonly owner: Owner | undefined
  action: (() => void) | undefined

  constructor(time: number, order: number, action: () => void, owner: Owner | undefined) {
    this.time = time
    this.order = order
    this.action = action
    this.owner = owner
  }

  cancel(): void {
    this.action = undefined
  }

  happen(): void {
    if (this.action !== undefined && !this.owner?.holds(this)) this.action()
  }

  before(other: Planned): boolean {
    return this.time === other.time ? this.order < other.order : this.time < other.time
  }
}

export class Timeline {
  now = 0
  /** Rises whenever simulated code does anything that the simulation can see. */
  activity = 0
  readonly #heap: Planned[] = []

  /** An event that is infinitely far off never happens. */
  after(ms: number, action: () => void, owner?: Owner): Planned {
    return this.#add(new Planned(this.now + Math.ceil(ms), this.activity++, action, owner))
  }

  /** As `after`, but once all else that is due at that instant has happened. */
  last(ms: number, action: () => void): void {
    this.#add(new Planned(this.now + Math.ceil(ms), LAST + this.activity++, action, undefined))
  }

  #add(event: Planned): Planned {
    if (event.time === Number.POSITIVE_INFINITY) return event
    const heap = this.#heap
    let index = heap.length
    while (index > 0) {
      const parent = heap[(index - 1) >> 1] as Planned
      if (!event.before(parent)) break
      heap[index] = parent
      index = (index - 1) >> 1
    }
    heap[index] = event
    return event
  }

  /** The next event that was not cancelled. */
  peek(): Planned | undefined {
    const heap = this.#heap
    while (heap.length > 0 && (heap[0] as Planned).action === undefined) this.#removeFirst()
    return heap[0]
  }

  /** Moves time to the event that `peek` gave, and lets it happen. */
  step(event: Planned): void {
    this.#removeFirst()
    this.now = event.time
    event.happen()
  }

  #removeFirst(): void {
    const heap = this.#heap
    const last = heap.pop() as Planned
    if (heap.length === 0) return
    let index = 0
    for (let child = 1; child < heap.length; child = index * 2 + 1) {
      if (child + 1 < heap.length && (heap[child + 1] as Planned).before(heap[child] as Planned)) {
        child++
      }
      if (!(heap[child] as Planned).before(last)) break
      heap[index] = heap[child] as Planned
      index = child
    }
    heap[index] = last
  }
}
