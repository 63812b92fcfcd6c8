// What one process receives, kept until the tool that asked fetches it. A process that is faster
// than the tool is not slowed down: what does not fit is counted instead.

import type { Actor } from '../actor/actor.js'
import { Condition } from '../actor/scheduling/condition.js'
import { deadlineIn, pause } from '../actor/scheduling/deadline.js'
import { Excerpt } from './excerpt.js'
import { Traffic } from './traffic.js'

const EVENTS_PER_STEP = 20
/** How long a step gathers events after its first. */
const STEP_MS = 100
/** A step without events is returned after this long, before the client's request times out. */
const IDLE_MS = 5000
const EVENT_SIZE = 1024

export interface TraceEvent {
  readonly time: number
  readonly kind: 'message' | 'call' | 'cast' | 'exit'
  readonly method: string | undefined
  /** The message, the argument or the exit reason. */
  readonly value: unknown
}

export interface TraceStep {
  readonly events: TraceEvent[]
  readonly skipped: number
  readonly done: boolean
}

export class Trace {
  readonly #actor: Actor
  readonly #changed = new Condition()
  #events: TraceEvent[] = []
  #skipped = 0
  #done = false
  readonly close: () => void

  constructor(actor: Actor) {
    this.#actor = actor
    const stop = actor.runtime.demand(Traffic).trace(actor, (value, request) => {
      if (this.#events.length >= EVENTS_PER_STEP) this.#skipped++
      else if (request === undefined) this.#add('message', undefined, value)
      else if (typeof request.method === 'string') {
        this.#add(request.caller === undefined ? 'cast' : 'call', request.method, value)
      }
    })
    const observer = actor.observe({
      down: (reason) => {
        this.#add('exit', undefined, reason)
        this.#done = true
      },
    })
    this.close = () => {
      stop()
      observer.remove()
      this.#done = true
      this.#changed.notify()
    }
  }

  async next(): Promise<TraceStep> {
    const { runtime } = this.#actor
    const isReady = (): boolean => this.#done || this.#events.length > 0
    await this.#changed.until(runtime, undefined, isReady, deadlineIn(runtime, IDLE_MS))
    await pause(runtime, STEP_MS)
    const step = { events: this.#events, skipped: this.#skipped, done: this.#done }
    this.#events = []
    this.#skipped = 0
    return step
  }

  #add(kind: TraceEvent['kind'], method: string | undefined, given: unknown): void {
    const value = new Excerpt({ size: EVENT_SIZE }).of(given)
    this.#events.push({ time: this.#actor.now(), kind, method, value })
    this.#changed.notify()
  }
}
