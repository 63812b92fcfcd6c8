// OTP's rules for whether, when and how often children are restarted. No effects.

import { Queue } from '../actor/collections/queue.js'

export type Strategy = 'oneForOne' | 'oneForAll' | 'restForOne'
export type Restart = 'permanent' | 'transient' | 'temporary'

export interface RestartPolicy {
  readonly strategy: Strategy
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

/** The loss of a global name says nothing about the child's health, so `maxRestarts` ignores it. */
export function countsAsRestart(reason: unknown): boolean {
  return reason !== 'nameLost' && reason !== 'nameConflict'
}

/** The children that are restarted with `failed`, in start order. */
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

/** OTP's restart intensity: counts a supervisor's restarts in a sliding window. */
export class Intensity {
  readonly #policy: RestartPolicy
  readonly #recent = new Queue<number>()

  constructor(policy: RestartPolicy) {
    this.#policy = policy
  }

  /** Records a restart, and says whether the limit allows it. */
  allows(now: number): boolean {
    const recent = this.#recent
    const policy = this.#policy
    recent.push(now)
    while (now - recent.at(0) > policy.within) recent.shift()
    return recent.length <= policy.maxRestarts
  }
}

/** The wait before a child's next start, after `failures` in a row. `random` is in [0, 1). */
export function backoffMs({ backoff }: RestartPolicy, failures: number, random: number): number {
  if (backoff === undefined) return 0
  const step = Math.max(backoff.min, 1) * 2 ** (failures - 1)
  // Jitter is added to the step but subtracted from `max`, so that clamping does not remove it.
  const jittered = step >= backoff.max ? backoff.max * (1 - random / 4) : step * (1 + random / 4)
  return Math.min(backoff.max, Math.max(backoff.min, jittered))
}

/** A child that ran this long has recovered, and its backoff starts again from `min`. */
export function recoveredAfterMs({ backoff, within }: RestartPolicy): number {
  return Math.min(within, Math.max(backoff?.max ?? 0, 1000))
}
