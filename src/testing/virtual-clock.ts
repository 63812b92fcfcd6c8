// The clock and the event loop of one incarnation of a node.
//
// Computation takes no virtual time until a node has done a whole slice of it at one instant. So
// the times that a test sees are exact, but a busy process cannot stop time.

import type { Clock } from '../env/env.js'
import type { TimelineEvent } from './timeline.js'
import type { World } from './world.js'

/** The work charged for each `workTime` call, which the scheduler makes every few messages. */
const READING_MS = 0.05
const TICK_MS = 0.02
const SLICE_MS = 2

export class VirtualClock implements Clock {
  readonly now: () => number
  readonly #world: World
  /** The monotonic clock's zero is random, since those of different machines are unrelated. */
  readonly #origin: number
  #work = 0
  /** The virtual time at which the node is computing, and the value of `#work` when that began. */
  #instant = 0
  #workBefore = 0
  /** While the node is paused: the event that resumes it, and the events that have fallen due. */
  #wake: TimelineEvent | undefined = undefined
  readonly #held: TimelineEvent[] = []
  #timer: TimelineEvent | undefined = undefined

  constructor(world: World, wallClock: () => number) {
    this.#world = world
    this.now = wallClock
    this.#origin = world.timeline.now - world.rng.between(0, 100_000)
  }

  monotonic(): number {
    return this.#world.timeline.now - this.#origin
  }

  /** On a paused node each call uses up the slice, so the scheduler yields to the event loop. */
  workTime(): number {
    this.#catchUp()
    this.#work += this.paused ? 2 * SLICE_MS : READING_MS
    return this.#work
  }

  setTimer(ms: number, fire: () => void): TimelineEvent {
    this.#timer = this.after(ms, fire)
    return this.#timer
  }

  setImmediate(task: () => void): void {
    this.after(0, task)
  }

  /** Schedules an event on this node. */
  after(ms: number, action: () => void): TimelineEvent {
    const { timeline } = this.#world
    if (ms > 0) return timeline.after(ms, action, this)
    this.#catchUp()
    this.#work += TICK_MS
    if (this.#work - this.#workBefore >= SLICE_MS) {
      this.#instant += SLICE_MS
      this.#workBefore = this.#work
    }
    return timeline.after(this.#instant - timeline.now, action, this)
  }

  get paused(): boolean {
    return this.#wake !== undefined
  }

  get msUntilResume(): number | undefined {
    return this.#wake && this.#wake.time - this.#world.timeline.now
  }

  pause(ms: number): void {
    if (this.msUntilResume !== undefined && this.msUntilResume >= ms) return
    this.#wake?.cancel()
    this.#wake = this.#world.timeline.after(ms, () => this.resume())
  }

  /** While the node is paused, keeps `event` for later and returns true. */
  defers(event: TimelineEvent): boolean {
    if (this.paused) this.#held.push(event)
    return this.paused
  }

  /** Like a real node, this one may run its overdue timers before or after its waiting input. */
  resume(): void {
    if (this.#wake === undefined) return
    this.#wake.cancel()
    this.#wake = undefined
    const held = this.#held.splice(0)
    const timer = this.#timer
    if (this.#world.rng.random() < 0.5) held.sort((a, b) => +(b === timer) - +(a === timer))
    for (const event of held) this.#world.timeline.after(0, () => event.run())
  }

  #catchUp(): void {
    const { now } = this.#world.timeline
    if (now <= this.#instant) return
    this.#instant = now
    this.#workBefore = this.#work
  }
}
