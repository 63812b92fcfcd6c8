// Waiting within a Limit, for work that belongs to the node and to no process.

import type { Runtime } from '../actor/runtime.js'
import { hasCode, RookeryError } from '../env/errors.js'
import { type Deadline, Store } from './store.js'

/** How long to wait before a request that failed is made again. */
const RETRY_MS = 50
/** The limit of each try of work that is repeated until it is done. */
export const ATTEMPT_MS = 5000
const TRANSIENT_CODES = ['noQuorum', 'unknownOutcome', 'overloaded', 'timeout'] as const

export function deadlineIn(runtime: Runtime, ms: number = ATTEMPT_MS): Deadline {
  return { at: runtime.env.clock.monotonic() + ms }
}

export function hasPassed(runtime: Runtime, limit: Deadline): boolean {
  return limit.signal?.aborted === true || runtime.env.clock.monotonic() >= limit.at
}

/** Does not keep the program running. */
export function pause(runtime: Runtime, ms: number = RETRY_MS): Promise<void> {
  return new Promise((ring) => runtime.timers.after(ms, { fire: ring }, false))
}

/** Settles as `promise` does, or rejects with `verdict` at the limit. */
export function within<T>(
  runtime: Runtime,
  limit: Deadline,
  promise: Promise<T>,
  verdict: () => Error = noQuorum,
): Promise<T> {
  const { timers } = runtime
  const { at: deadline, signal } = limit
  return new Promise((resolve, reject) => {
    const ring = (): void => {
      close()
      reject(verdict())
    }
    const timer = Number.isFinite(deadline) ? timers.at(deadline, { fire: ring }, false) : undefined
    const close = (): void => {
      if (timer !== undefined) timers.cancel(timer)
      signal?.removeEventListener('abort', ring)
    }
    signal?.addEventListener('abort', ring)
    promise.then(resolve, reject).then(close)
    if (signal?.aborted) ring()
  })
}

export function noQuorum(): RookeryError {
  const message = 'no majority of the cluster answered in time, and nothing was changed'
  return new RookeryError('noQuorum', message)
}

/**
 * The error for a request whose time ran out while it waited for `obstacle`, and not for an answer
 * of the store. Without a majority no obstacle can clear, so the error is then 'noQuorum'.
 */
export function blockedBy(runtime: Runtime, obstacle: string): RookeryError {
  if (!runtime.service(Store).hasQuorum()) return noQuorum()
  return new RookeryError('timeout', `timed out, and nothing was changed: ${obstacle}`)
}

export function unknownOutcome(): RookeryError {
  const message = 'the change was sent, but no majority confirmed it in time; it may yet happen'
  return new RookeryError('unknownOutcome', message)
}

/** Whether the same request may succeed later. */
export function isTransient(error: unknown): boolean {
  return TRANSIENT_CODES.some((code) => hasCode(error, code))
}

/**
 * Waits until work of the node that failed may be tried again. Once the store has stopped that is
 * never, so loops need no other way out.
 */
export function recover(runtime: Runtime, error: unknown): Promise<void> {
  if (isTransient(error)) return pause(runtime)
  if (hasCode(error, 'stopped')) return new Promise(() => {})
  runtime.log.warn({ err: error }, 'the store refused a request, which will be made again')
  return pause(runtime, ATTEMPT_MS)
}
