// Virtual time: the future events of a simulation, in a min-heap. Time is in whole milliseconds,
// and the events of one millisecond run in the order in which they were scheduled.

const LAST = 2 ** 48

/** The node that an event runs on. While paused, it keeps the event for later and returns true. */
export interface EventOwner {
  defers(event: TimelineEvent): boolean
}

export class TimelineEvent {
  readonly time: number
  readonly order: number
  readonly owner: EventOwner | undefined
  action: (() => void) | undefined

  constructor(time: number, order: number, action: () => void, owner?: EventOwner) {
    this.time = time
    this.order = order
    this.action = action
    this.owner = owner
  }

  cancel(): void {
    this.action = undefined
  }

  run(): void {
    if (this.action !== undefined && !this.owner?.defers(this)) this.action()
  }

  before(other: TimelineEvent): boolean {
    return this.time === other.time ? this.order < other.order : this.time < other.time
  }
}

export class Timeline {
  now = 0
  /** A counter that rises whenever simulated code schedules or traces an event. */
  activity = 0
  readonly #heap: TimelineEvent[] = []

  /** With `ms` of Infinity, the event never runs. */
  after(ms: number, action: () => void, owner?: EventOwner): TimelineEvent {
    return this.#add(new TimelineEvent(this.now + Math.ceil(ms), this.activity++, action, owner))
  }

  /** As `after`, but once all else that is due at that instant has happened. */
  last(ms: number, action: () => void): void {
    this.#add(new TimelineEvent(this.now + Math.ceil(ms), LAST + this.activity++, action))
  }

  #add(event: TimelineEvent): TimelineEvent {
    if (event.time === Number.POSITIVE_INFINITY) return event
    const heap = this.#heap
    let index = heap.length
    while (index > 0) {
      const parent = heap[(index - 1) >> 1] as TimelineEvent
      if (!event.before(parent)) break
      heap[index] = parent
      index = (index - 1) >> 1
    }
    heap[index] = event
    return event
  }

  /** The next event that was not cancelled. */
  peek(): TimelineEvent | undefined {
    const heap = this.#heap
    while (heap.length > 0 && (heap[0] as TimelineEvent).action === undefined) this.#removeFirst()
    return heap[0]
  }

  /** Advances time to the event that `peek` returned, and runs it. */
  step(event: TimelineEvent): void {
    this.#removeFirst()
    this.now = event.time
    event.run()
  }

  #removeFirst(): void {
    const heap = this.#heap
    const last = heap.pop() as TimelineEvent
    if (heap.length === 0) return
    let index = 0
    for (let child = 1; child < heap.length; child = index * 2 + 1) {
      if (heap[child + 1]?.before(heap[child] as TimelineEvent)) child++
      if (!(heap[child] as TimelineEvent).before(last)) break
      heap[index] = heap[child] as TimelineEvent
      index = child
    }
    heap[index] = last
  }
}
