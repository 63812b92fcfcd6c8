import type { BaseContext } from '../context.js'
import type { Runtime } from '../runtime.js'
import { type Deadline, DeadlineTimer, NO_DEADLINE } from './deadline.js'

/**
 * A condition variable. Whoever changes some state calls `notify`, and each waiter's predicate is
 * tested again at once, so no change is missed and nothing polls. With a key, only the waiters for
 * that key are tested. A predicate must not throw.
 */
export class Condition<K = void> {
  readonly #checks = new Map<K, Set<() => void>>()

  notify(key: K): void {
    const checks = this.#checks.get(key)
    if (checks !== undefined) for (const check of checks) check()
  }

  /** Resolves with true once `predicate` holds, or with false at the deadline. */
  until(runtime: Runtime, key: K, predicate: () => boolean, deadline: Deadline): Promise<boolean> {
    if (predicate()) return Promise.resolve(true)
    if (deadline.signal?.aborted) return Promise.resolve(false)
    return new Promise((resolve) => this.#subscribe(runtime, key, predicate, deadline, resolve))
  }

  /**
   * As `until`, for a process or a caller: the wait also rejects with 'stopped' when `context`
   * ends. It does not keep the program running.
   */
  wait(
    context: BaseContext,
    key: K,
    predicate: () => boolean,
    deadline = NO_DEADLINE,
  ): Promise<boolean> {
    return context.waitFor('a condition', undefined, (wait) => {
      const met = predicate()
      if (met || deadline.signal?.aborted) return wait.scheduleResolve(met)
      const settle = (met: boolean): void => wait.resolve(met)
      wait.onSettled(this.#subscribe(context.runtime, key, predicate, deadline, settle))
    })
  }

  /**
   * As `wait`, inside a call that a user awaits: it keeps the program running for up to
   * `timeoutMs`, and rejects when the user's `signal` aborts.
   */
  waitInCall(
    context: BaseContext,
    key: K,
    predicate: () => boolean,
    timeoutMs: number,
    signal?: AbortSignal,
  ): Promise<boolean> {
    return context.waitFor('a condition', undefined, (wait) => {
      const settle = (met: boolean): void => wait.resolve(met)
      wait.applyOptions({ signal }, timeoutMs, () => settle(false))
      if (predicate()) wait.scheduleResolve(true)
      else wait.onSettled(this.#subscribe(context.runtime, key, predicate, NO_DEADLINE, settle))
    })
  }

  /** Returns a function that unsubscribes. */
  #subscribe(
    runtime: Runtime,
    key: K,
    predicate: () => boolean,
    deadline: Deadline,
    settle: (met: boolean) => void,
  ): () => void {
    const checks = this.#checks.get(key) ?? new Set()
    const unsubscribe = (): void => {
      timer.cancel()
      if (checks.delete(check) && checks.size === 0) this.#checks.delete(key)
    }
    const finish = (met: boolean): void => {
      unsubscribe()
      settle(met)
    }
    const check = (): void => {
      if (predicate()) finish(true)
    }
    const timer = new DeadlineTimer(runtime, deadline, { fire: () => finish(false) })
    this.#checks.set(key, checks.add(check))
    return unsubscribe
  }
}
