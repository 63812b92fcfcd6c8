// A hash of all events so far, to compare runs, and the last few events, for a failure report.

import { hash32 } from './random.js'
import type { Timeline } from './timeline.js'

const KEPT_EVENTS = 40
/** Only a text's or packet's length and this much of its start are hashed. */
const HASHED_LENGTH = 64

interface Entry {
  readonly time: number
  readonly who: string
  readonly what: string
  readonly details: (() => string) | undefined
}

export class EventTrace {
  readonly #timeline: Timeline
  readonly #print: ((line: string) => void) | undefined
  readonly #entries: Entry[] = []
  #recorded = 0
  #low = 0
  #high = 0

  /** `print` gets each event as it happens. */
  constructor(timeline: Timeline, print: ((line: string) => void) | undefined) {
    this.#timeline = timeline
    this.#print = print
  }

  /** `details` is only called if the event is shown. */
  record(who: string, what: string, details?: () => string): void {
    const entry = { time: this.#timeline.now, who, what, details }
    this.#entries[this.#recorded++ % KEPT_EVENTS] = entry
    this.#timeline.activity++
    this.mixText(who)
    this.mixText(what)
    this.#print?.(format(entry))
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
    return [this.#high, this.#low]
      .map((half) => hash32(half).toString(16).padStart(8, '0'))
      .join('')
  }

  lastEvents(): string[] {
    const oldest = this.#recorded % KEPT_EVENTS
    return [...this.#entries.slice(oldest), ...this.#entries.slice(0, oldest)].map(format)
  }
}

function format({ time, who, what, details }: Entry): string {
  return `${(time / 1000).toFixed(3).padStart(9)} s  ${who}  ${what}${details?.() ?? ''}`
}
