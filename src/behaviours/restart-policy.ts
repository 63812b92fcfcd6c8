// OTP's rules for whether, when and how often children are restarted. No effects.

import { Queue } from '../actor/collections/queue.js'

export type Strategy = 'oneForOne' | 'oneForAll' | 'restForOne'
export type Restart = 'permanent' | 'transient' | 'temporary'

export interface Limits {
  readonly maxRestarts: number
  readonly within: number
  readonly backoff: { readonly min: number; readonly max: number } | undefined
}

export function wantsRestart(restart: Restart, reason: unknown): boolean {
  switch (restart) {
    case 'permanent':
      return true
    case 'transient':
      return reason !== 'normal' && reason !== 'shutdown'
    case 'temporary':
      return false
  }
}

/** Losing a global name is the cluster's doing, and says nothing about the child's health. */
export function countsAsRestart(reason: unknown): boolean {
  return reason !== 'nameLost' && reason !== 'nameConflict'
}

/** The children that go down and come back with `failed`, in the order in which they start. */
export function affected<C>(strategy: Strategy, failed: C, children: Iterable<C>): C[] {
  switch (strategy) {
    case 'oneForOne':
      return [failed]
    case 'oneForAll':
      return [...children]
    case 'restForOne': {
      const all = [...children]
      return all.slice(all.indexOf(failed))
    }
  }
}

/** Counts a supervisor's recent restarts. */
export class Intensity {
  readonly #limits: Limits
  readonly #recent = new Queue<number>()

  constructor(limits: Limits) {
    this.#limits = limits
  }

  /** Records a restart, and says whether the limit allows it. */
  allows(now: number): boolean {
    const recent = this.#recent
    const limits = this.#limits
    recent.push(now)
    while (now - recent.at(0) > limits.within) recent.shift()
    return recent.length <= limits.maxRestarts
  }
}

/** The wait before a child's next start, after `failures` in a row. `dice` is in [0, 1). */
export function backoffMs({ backoff }: Limits, failures: number, dice: number): number {
  if (backoff === undefined) return 0
  const step = Math.max(backoff.min, 1) * 2 ** (failures - 1)
  // Jitter goes up from the step, or down from `max`, so that it spreads waits at both ends.
  const jittered = step >= backoff.max ? backoff.max * (1 - dice / 4) : step * (1 + dice / 4)
  return Math.min(backoff.max, Math.max(backoff.min, jittered))
}

/** A child that ran this long has recovered, and its backoff starts again from `min`. */
export function recoveredAfterMs({ backoff, within }: Limits): number {
  return Math.min(within, Math.max(backoff?.max ?? 0, 1000))
}
