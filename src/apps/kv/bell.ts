import type { BaseContext, Wait } from '../../kit/index.js'

/** Wakes those that wait for something to change. */
export class Bell {
  /** Read it before looking at what may change, so that no change in between is missed. */
  rings = 0
  readonly #waits = new Set<Wait<void>>()

  ring(): void {
    this.rings++
    for (const wait of this.#waits) wait.resolve()
  }

  /** Until it has rung more than `heard` times, or for `ms`. The program may end meanwhile. */
  wait(context: BaseContext, heard: number, ms = Number.POSITIVE_INFINITY): Promise<void> {
    return this.#listen(context, heard, (wait) => endAfter(context, wait, ms))
  }

  /** As `wait`, but it keeps the program running, and rejects when `signal` aborts. */
  waitAsUser(context: BaseContext, heard: number, ms: number, signal?: AbortSignal): Promise<void> {
    return this.#listen(context, heard, (wait) =>
      wait.applyOptions({ signal }, ms, () => wait.resolve()),
    )
  }

  #listen(context: BaseContext, heard: number, limit: (wait: Wait<void>) => void): Promise<void> {
    return context.waitFor('news of the KV', undefined, (wait) => {
      limit(wait)
      this.#waits.add(wait)
      wait.onSettled(() => this.#waits.delete(wait))
      if (this.rings !== heard) wait.scheduleResolve()
    })
  }
}

/** A sleep that does not keep the program running. */
export function rest(context: BaseContext, ms: number): Promise<void> {
  return context.waitFor('its next round', undefined, (wait) => endAfter(context, wait, ms))
}

function endAfter({ runtime }: BaseContext, wait: Wait<void>, ms: number): void {
  if (!Number.isFinite(ms)) return
  const timer = runtime.timers.after(ms, { fire: () => wait.resolve() }, false)
  wait.onSettled(() => runtime.timers.cancel(timer))
}
