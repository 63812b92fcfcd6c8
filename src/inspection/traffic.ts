// Counts and traces messages. It is the runtime's tap only while a tool asks for rates or a trace,
// so that delivery costs nothing extra otherwise.

import type { Actor } from '../actor/actor.js'
import type { Request } from '../actor/mailbox.js'
import type { Tap } from '../actor/ports.js'
import type { Runtime } from '../actor/runtime.js'
import type { TimerHandler } from '../actor/scheduling/timers.js'

const WINDOW_MS = 1000
/** Counting stops this long after it was last asked for. */
const COUNTING_MS = 5000

type Tracer = (value: unknown, request: Request | undefined) => void

interface Window {
  readonly start: number
  readonly counts: Map<Actor, { count: number }>
  total: number
  seconds: number
}

export class Traffic implements Tap, TimerHandler {
  readonly #runtime: Runtime
  readonly #tracers = new Map<Actor, Set<Tracer>>()
  /** The tap that was installed before this one, such as a simulation's. */
  #inner: Tap | undefined
  #current: Window | undefined
  #finished: Window | undefined
  #wantedUntil = 0

  constructor(runtime: Runtime) {
    this.#runtime = runtime
  }

  /** Starts or prolongs the counting. Rates are known from a second after the first call. */
  count(): void {
    const now = this.#runtime.env.clock.monotonic()
    this.#wantedUntil = now + COUNTING_MS
    if (this.#current === undefined) this.#startWindow(now)
  }

  /** Messages a second, of one process or of all. */
  rate(actor?: Actor): number | undefined {
    const window = this.#finished
    if (window === undefined) return undefined
    const count = actor === undefined ? window.total : (window.counts.get(actor)?.count ?? 0)
    return Math.round(count / window.seconds)
  }

  /** Returns a function that stops the trace. */
  trace(actor: Actor, tracer: Tracer): () => void {
    const tracers = this.#tracers.get(actor) ?? new Set()
    this.#tracers.set(actor, tracers.add(tracer))
    this.#updateTap()
    return () => {
      if (tracers.delete(tracer) && tracers.size === 0) this.#tracers.delete(actor)
      this.#updateTap()
    }
  }

  sent(to: Actor, value: unknown): void {
    this.#inner?.sent(to, value)
  }

  received(by: Actor, value: unknown, request?: Request): void {
    this.#inner?.received(by, value)
    const window = this.#current
    if (window !== undefined) {
      window.total++
      const counter = window.counts.get(by)
      if (counter === undefined) window.counts.set(by, { count: 1 })
      else counter.count++
    }
    if (this.#tracers.size === 0) return
    for (const tracer of this.#tracers.get(by) ?? []) tracer(value, request)
  }

  fire(): void {
    const now = this.#runtime.env.clock.monotonic()
    const window = this.#current as Window
    window.seconds = (now - window.start) / 1000
    const wanted = now < this.#wantedUntil
    this.#finished = wanted ? window : undefined
    this.#current = undefined
    if (wanted) this.#startWindow(now)
    else this.#updateTap()
  }

  #startWindow(now: number): void {
    this.#current = { start: now, counts: new Map(), total: 0, seconds: 0 }
    this.#runtime.timers.after(WINDOW_MS, this, false)
    this.#updateTap()
  }

  #updateTap(): void {
    const runtime = this.#runtime
    const needed = this.#current !== undefined || this.#tracers.size > 0
    if (needed === (runtime.tap === this)) return
    if (needed) this.#inner = runtime.tap
    runtime.tap = needed ? this : this.#inner
  }
}
