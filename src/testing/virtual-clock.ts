// The clock and the event loop of one run of a node.
//
// Computing takes no virtual time until a node has done a whole slice of it at one instant. So the
// times that a test sees are exact, and yet a busy process cannot keep time from passing.

import type { Clock } from '../env/env.js'
import type { Owner, Planned } from './timeline.js'
import type { World } from './world.js'

/** What the messages between two of the scheduler's readings are taken to cost. */
const READING_MS = 0.05
const TURN_MS = 0.02
const SLICE_MS = 2

export class VirtualClock implements Clock, Owner {
  readonly #world: World
  readonly #wallClock: () => number
  /** Monotonic clocks of different nodes have nothing in common. */
  readonly #origin: number
  #work = 0
  /** The instant at which the node is computing, and how much it had worked before it. */
  #instant = 0
  #workBefore = 0
  #pausing: { readonly held: Planned[]; wake: Planned } | undefined = undefined
  #timer: Planned | undefined = undefined

  constructor(world: World, wallClock: () => number) {
    this.#world = world
    this.#wallClock = wallClock
    this.#origin = world.timeline.now - world.dice.between(0, 100_000)
  }

  now(): number {
    return this.#wallClock()
  }

  monotonic(): number {
    return this.#world.timeline.now - this.#origin
  }

  /** On a paused node each reading ends the slice, so the scheduler waits for a turn. */
  workTime(): number {
    this.#catchUp()
    this.#work += this.#pausing === undefined ? READING_MS : 2 * SLICE_MS
    return this.#work
  }

  setTimer(ms: number, fire: () => void): Planned {
    this.#timer = this.after(ms, fire)
    return this.#timer
  }

  setImmediate(task: () => void): void {
    this.after(0, task)
  }

  /** Plans an event of this node. */
  after(ms: number, action: () => void): Planned {
    const { timeline } = this.#world
    if (ms > 0) return timeline.after(ms, action, this)
    this.#catchUp()
    this.#work += TURN_MS
    if (this.#work - this.#workBefore >= SLICE_MS) {
      this.#instant += SLICE_MS
      this.#workBefore = this.#work
    }
    return timeline.after(this.#instant - timeline.now, action, this)
  }

  get paused(): boolean {
    return this.#pausing !== undefined
  }

  get untilWaking(): number {
    return this.#pausing === undefined ? 0 : this.#pausing.wake.time - this.#world.timeline.now
  }

  pause(ms: number): void {
    const { timeline } = this.#world
    if (this.#pausing !== undefined && this.#pausing.wake.time >= timeline.now + ms) return
    this.#pausing?.wake.cancel()
    const wake = timeline.after(ms, () => this.resume())
    this.#pausing = { held: this.#pausing?.held ?? [], wake }
  }

  holds(event: Planned): boolean {
    this.#pausing?.held.push(event)
    return this.#pausing !== undefined
  }

  /** A real node that wakes may see its overdue timers before or after what has arrived. */
  resume(): void {
    const pausing = this.#pausing
    const timer = this.#timer
    if (pausing === undefined) return
    this.#pausing = undefined
    pausing.wake.cancel()
    const { held } = pausing
    if (this.#world.dice.random() < 0.5) held.sort((a, b) => +(b === timer) - +(a === timer))
    for (const event of held) this.#world.timeline.after(0, () => event.happen())
  }

  #catchUp(): void {
    const { now } = this.#world.timeline
    if (now <= this.#instant) return
    this.#instant = now
    this.#workBefore = this.#work
  }
}
