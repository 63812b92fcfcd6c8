import type { Runtime } from '../actor/runtime.js'
import { hasCode, RookeryError } from '../env/errors.js'
import { Store } from './store.js'

const TRANSIENT_CODES = ['noQuorum', 'unknownOutcome', 'overloaded', 'timeout'] as const

export function noQuorum(): RookeryError {
  const message = 'no majority of the cluster answered in time, and nothing was changed'
  return new RookeryError('noQuorum', message)
}

/**
 * The error for a request that timed out before it was sent to the store, for `reason`. Without a
 * majority that wait could not have ended, so the error is then 'noQuorum'.
 */
export function blockedBy(runtime: Runtime, reason: string): RookeryError {
  if (!runtime.service(Store).hasQuorum()) return noQuorum()
  return new RookeryError('timeout', `timed out, and nothing was changed: ${reason}`)
}

export function unknownOutcome(): RookeryError {
  const message = 'the change was sent, but no majority confirmed it in time; it may yet happen'
  return new RookeryError('unknownOutcome', message)
}

/** Whether the same request may succeed later. */
export function isTransient(error: unknown): boolean {
  return TRANSIENT_CODES.some((code) => hasCode(error, code))
}
