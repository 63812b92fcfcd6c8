// A hash of all events so far, to compare runs, and the last few events, for a failure report.

import { realEnv } from '../env/real-env.js'
import { hash32 } from './random.js'
import type { Timeline } from './timeline.js'

const KEPT_EVENTS = 40
/** Only a text's or packet's length and this much of its start are hashed. */
const HASHED_LENGTH = 64

export class EventTrace {
  readonly #timeline: Timeline
  readonly #print = realEnv.variable('ROOKERY_TRACE') ? realEnv.report : undefined
  /** A ring of the last events, each as the function that formats it. */
  readonly #lastEvents: (() => string)[] = []
  #recorded = 0
  #low = 0
  #high = 0

  constructor(timeline: Timeline) {
    this.#timeline = timeline
  }

  /** `details` is only called if the event is shown. */
  record(who: string, what: string, details?: () => string): void {
    const seconds = this.#timeline.now / 1000
    const format = () => `${seconds.toFixed(3).padStart(9)} s  ${who}  ${what}${details?.() ?? ''}`
    this.#lastEvents[this.#recorded++ % KEPT_EVENTS] = format
    this.#timeline.activity++
    this.mixText(who)
    this.mixText(what)
    this.#print?.(format())
  }

  mix(value: number): void {
    this.#low = Math.imul(this.#low ^ value, 0x01000193) + 1
    this.#high = Math.imul((this.#high << 5) | (this.#high >>> 27), 0x2c1b3c6d) ^ this.#low
  }

  mixText(text: string): void {
    this.mix(text.length)
    const length = Math.min(text.length, HASHED_LENGTH)
    for (let index = 0; index < length; index++) this.mix(text.charCodeAt(index))
  }

  mixBytes(bytes: Uint8Array): void {
    this.mix(bytes.length)
    const length = Math.min(bytes.length, HASHED_LENGTH)
    for (let index = 0; index < length; index++) this.mix(bytes[index] as number)
  }

  fingerprint(): string {
    const hex = (half: number): string => hash32(half).toString(16).padStart(8, '0')
    return hex(this.#high) + hex(this.#low)
  }

  lastEvents(): string[] {
    const lines = this.#lastEvents.map((format) => format())
    const oldest = this.#recorded % KEPT_EVENTS
    return [...lines.slice(oldest), ...lines.slice(0, oldest)]
  }
}
