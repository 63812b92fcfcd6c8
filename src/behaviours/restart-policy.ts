// OTP's rules for whether, when and how often children are restarted. No effects.

import { Queue } from '../actor/collections/queue.js'

export type Restart = 'permanent' | 'transient' | 'temporary'

export interface RestartOptions {
  /** Default 'oneForOne'. */
  strategy?: 'oneForOne' | 'oneForAll' | 'restForOne'
  /** The most restarts allowed in `within` milliseconds. Default: 3 in 5000 ms. */
  maxRestarts?: number
  within?: number
  /** Waits between restarts, doubling from min to max, with jitter. Default: no wait. */
  backoff?: { min: number; max: number }
}

export function wantsRestart(restart: Restart, reason: unknown): boolean {
  if (restart === 'transient') return reason !== 'normal' && reason !== 'shutdown'
  return restart === 'permanent'
}

/** The loss of a global name says nothing about the child's health, so `maxRestarts` ignores it. */
export function countsAsRestart(reason: unknown): boolean {
  return reason !== 'nameLost' && reason !== 'nameConflict'
}

/** The rules of one running supervisor. */
export class RestartPolicy {
  readonly maxRestarts: number
  readonly within: number
  /** A child that ran this long has recovered, and its backoff starts again from `min`. */
  readonly recoveredAfterMs: number
  readonly #options: RestartOptions
  readonly #restartTimes = new Queue<number>()

  constructor(options: RestartOptions) {
    this.#options = options
    this.maxRestarts = options.maxRestarts ?? 3
    this.within = options.within ?? 5000
    this.recoveredAfterMs = Math.min(this.within, Math.max(options.backoff?.max ?? 0, 1000))
  }

  /** OTP's restart intensity: records a restart, and says whether the limit allows it. */
  allows(now: number): boolean {
    const times = this.#restartTimes
    times.push(now)
    while (now - times.at(0) > this.within) times.shift()
    return times.length <= this.maxRestarts
  }

  /** The children that are restarted with `failed`, in start order. */
  affected<C>(failed: C, children: Iterable<C>): C[] {
    const { strategy = 'oneForOne' } = this.#options
    if (strategy === 'oneForOne') return [failed]
    const all = [...children]
    return strategy === 'oneForAll' ? all : all.slice(all.indexOf(failed))
  }

  /** The wait before a child's next start, after `failures` in a row. `random` is in [0, 1). */
  backoffMs(failures: number, random: number): number {
    if (this.#options.backoff === undefined) return 0
    const { min, max } = this.#options.backoff
    const step = Math.max(min, 1) * 2 ** (failures - 1)
    // Jitter is added to the step but subtracted from `max`, so that clamping does not remove it.
    const jittered = step >= max ? max * (1 - random / 4) : step * (1 + random / 4)
    return Math.min(max, Math.max(min, jittered))
  }
}
