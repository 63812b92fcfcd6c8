// Times the turns of this OS process's event loop, as the gaps of a timer that is due every
// millisecond. A gap counts for its length or for the process's CPU time in it, whichever is less,
// so that time in which other programs had the cores is left out.

import { PerformanceObserver } from 'node:perf_hooks'
import { setTimeout as sleep } from 'node:timers/promises'

const SHORTEST_KEPT_MS = 1

interface Span {
  readonly start: number
  readonly end: number
}

export class TurnTimer {
  readonly #turns: (Span & { readonly ms: number })[] = []
  readonly #gcPauses: Span[] = []
  #wall = performance.now()
  #cpu = process.cpuUsage()

  constructor() {
    setInterval(() => this.#read(), 1)
    new PerformanceObserver((list) => {
      for (const { startTime, duration } of list.getEntries()) {
        this.#gcPauses.push({ start: startTime, end: startTime + duration })
      }
    }).observe({ entryTypes: ['gc'] })
  }

  /** The longest turn since the last call, in milliseconds. */
  async takeLongest(): Promise<{ withoutGc: number; withGc: number }> {
    this.#read()
    const turns = this.#turns.splice(0).sort((a, b) => b.ms - a.ms)
    // A pause is reported a turn or two after it has ended.
    for (let turn = 0; turn < 3; turn++) await sleep(1)
    let withoutGc = 0
    for (const turn of turns) {
      if (turn.ms <= withoutGc) break
      withoutGc = Math.max(withoutGc, turn.ms * (1 - this.#gcShareOf(turn)))
    }
    return { withoutGc, withGc: turns[0]?.ms ?? 0 }
  }

  #gcShareOf({ start, end }: Span): number {
    let paused = 0
    for (const pause of this.#gcPauses) {
      paused += Math.max(0, Math.min(end, pause.end) - Math.max(start, pause.start))
    }
    return paused / (end - start)
  }

  #read(): void {
    const [wall, cpu] = [performance.now(), process.cpuUsage()]
    const cpuMs = (cpu.user + cpu.system - this.#cpu.user - this.#cpu.system) / 1000
    const ms = Math.min(wall - this.#wall, cpuMs)
    if (ms >= SHORTEST_KEPT_MS) this.#turns.push({ start: this.#wall, end: wall, ms })
    this.#wall = wall
    this.#cpu = cpu
  }
}
