// The clock and the event loop of one incarnation of a node.
//
// Computation takes no virtual time until a node has done a whole slice of it at one instant. So
// the times that a test sees are exact, but a busy process cannot stop time.

import type { Clock } from '../env/env.js'
import type { EventOwner, TimelineEvent } from './timeline.js'
import type { World } from './world.js'

/** The work charged for each `workTime` call, which the scheduler makes every few messages. */
const READING_MS = 0.05
const TICK_MS = 0.02
const SLICE_MS = 2

export class VirtualClock implements Clock, EventOwner {
  readonly #world: World
  readonly #wallClock: () => number
  /** Random, since the monotonic clocks of different machines are unrelated. */
  readonly #origin: number
  #work = 0
  /** The virtual time at which the node is computing, and the value of `#work` when that began. */
  #instant = 0
  #workBefore = 0
  #pausing: { readonly held: TimelineEvent[]; wake: TimelineEvent } | undefined = undefined
  #timer: TimelineEvent | undefined = undefined

  constructor(world: World, wallClock: () => number) {
    this.#world = world
    this.#wallClock = wallClock
    this.#origin = world.timeline.now - world.rng.between(0, 100_000)
  }

  now(): number {
    return this.#wallClock()
  }

  monotonic(): number {
    return this.#world.timeline.now - this.#origin
  }

  /** On a paused node each call uses up the slice, so the scheduler yields to the event loop. */
  workTime(): number {
    this.#catchUp()
    this.#work += this.#pausing === undefined ? READING_MS : 2 * SLICE_MS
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
    return this.#pausing !== undefined
  }

  get msUntilResume(): number {
    return this.#pausing === undefined ? 0 : this.#pausing.wake.time - this.#world.timeline.now
  }

  pause(ms: number): void {
    const { timeline } = this.#world
    if (this.#pausing !== undefined && this.#pausing.wake.time >= timeline.now + ms) return
    this.#pausing?.wake.cancel()
    const wake = timeline.after(ms, () => this.resume())
    this.#pausing = { held: this.#pausing?.held ?? [], wake }
  }

  defers(event: TimelineEvent): boolean {
    this.#pausing?.held.push(event)
    return this.#pausing !== undefined
  }

  /** Like a real node, it may run its overdue timers before or after the input that has arrived. */
  resume(): void {
    const pausing = this.#pausing
    const timer = this.#timer
    if (pausing === undefined) return
    this.#pausing = undefined
    pausing.wake.cancel()
    const { held } = pausing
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
