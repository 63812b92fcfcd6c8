// What one process receives, kept until the tool that asked fetches it. A process that is faster
// than the tool is not slowed down: what does not fit is counted instead.

import type { Actor } from '../actor/actor.js'
import { pause } from '../actor/scheduling/deadline.js'
import { Excerpt } from './excerpt.js'
import { Traffic } from './traffic.js'

const EVENTS_A_STEP = 20
const STEP_MS = 100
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
  #events: TraceEvent[] = []
  #skipped = 0
  #done = false
  readonly close: () => void

  constructor(actor: Actor) {
    this.#actor = actor
    const stop = actor.runtime.demand(Traffic).trace(actor, (value, request) => {
      if (this.#events.length >= EVENTS_A_STEP) this.#skipped++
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
    }
  }

  async next(): Promise<TraceStep> {
    await pause(this.#actor.runtime, STEP_MS)
    const step = { events: this.#events, skipped: this.#skipped, done: this.#done }
    this.#events = []
    this.#skipped = 0
    return step
  }

  #add(kind: TraceEvent['kind'], method: string | undefined, given: unknown): void {
    const value = new Excerpt({ size: EVENT_SIZE }).of(given)
    this.#events.push({ time: this.#actor.now(), kind, method, value })
  }
}
