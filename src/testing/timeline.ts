// Virtual time: the future events of a simulation. Time is in whole milliseconds, and the events of
// one millisecond run in the order in which they were scheduled.

import { Heap, type Ranked } from '../actor/collections/heap.js'
import { Queue } from '../actor/collections/queue.js'
import type { VirtualClock } from './virtual-clock.js'

export class TimelineEvent {
  readonly time: number
  /** The clock of the node that the event runs on. */
  readonly owner: VirtualClock | undefined
  action: (() => void) | undefined

  constructor(time: number, action: () => void, owner?: VirtualClock) {
    this.time = time
    this.action = action
    this.owner = owner
  }

  cancel(): void {
    this.action = undefined
  }

  run(): void {
    if (this.action !== undefined && !this.owner?.defers(this)) this.action()
  }
}

type Batch = Ranked & { readonly events: Queue<TimelineEvent> }

export class Timeline {
  now = 0
  /** A counter that rises whenever simulated code schedules or traces an event. */
  activity = 0
  /** A batch has the events of one rank: their time, plus a half for those that run last. */
  readonly #batches = new Map<number, Batch>()
  readonly #heap = new Heap<Batch>()

  /** With `ms` of Infinity, the event never runs. */
  after(ms: number, action: () => void, owner?: VirtualClock): TimelineEvent {
    const event = new TimelineEvent(this.now + Math.ceil(ms), action, owner)
    this.#add(event, event.time)
    return event
  }

  /** As `after`, but once all else that is due at that instant has happened. */
  last(ms: number, action: () => void): void {
    const event = new TimelineEvent(this.now + Math.ceil(ms), action)
    this.#add(event, event.time + 0.5)
  }

  #add(event: TimelineEvent, rank: number): void {
    this.activity++
    if (rank === Number.POSITIVE_INFINITY) return
    let batch = this.#batches.get(rank)
    if (batch === undefined) {
      batch = { rank, index: 0, events: new Queue() }
      this.#batches.set(rank, batch)
      this.#heap.add(batch)
    }
    batch.events.push(event)
  }

  /** The next event that was not cancelled. */
  peek(): TimelineEvent | undefined {
    for (let batch = this.#heap.first; batch !== undefined; batch = this.#heap.first) {
      const { events, rank } = batch
      while (events.length > 0 && events.at(0).action === undefined) events.shift()
      if (events.length > 0) return events.at(0)
      this.#heap.remove(batch)
      this.#batches.delete(rank)
    }
    return undefined
  }

  /** Advances time to the event that `peek` returned, and runs it. */
  step(event: TimelineEvent): void {
    this.#heap.first?.events.shift()
    this.now = event.time
    event.run()
  }
}
