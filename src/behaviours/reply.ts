// What a handler can return besides a plain value, and the types that follow from its handlers.

import { ignore } from '../actor/scheduling/wait.js'
import type { Process } from '../actor/types.js'
import { badArgument } from '../env/errors.js'

export interface Deferred<T> {
  readonly __deferred: T
}

export type Handlers<S, P = Process> = Record<string, (state: S, arg: never, self: P) => unknown>
export type Reply<R> = Awaited<R> extends infer V ? (V extends Deferred<infer T> ? T : V) : never
export type ApiOf<H> = {
  [K in keyof H]: H[K] extends (...args: infer P) => infer R
    ? (arg: P extends [unknown?] ? void : [P[1]] extends [never] ? void : P[1]) => Reply<R>
    : never
}

export class DeferredReply<T> implements Deferred<T> {
  declare readonly __deferred: T
  readonly promise: PromiseLike<T>

  constructor(promise: PromiseLike<T>) {
    this.promise = promise
  }
}

export class ErrorReply implements Deferred<never> {
  declare readonly __deferred: never
  readonly error: unknown

  constructor(error: unknown) {
    this.error = error
  }
}

/** Return it from a handler: the caller gets the promise's outcome, and the server moves on. */
export function defer<T>(promise: Promise<T>): Deferred<T> {
  if (typeof promise?.then !== 'function') throw badArgument('promise', 'a promise', promise)
  // Avoids an unhandled rejection if the server ends before it subscribes to the promise.
  promise.then(undefined, ignore)
  return new DeferredReply(promise)
}

/** Return it from a handler: the caller's promise rejects, and the server lives. */
export function fail(error: Error): Deferred<never> {
  return new ErrorReply(error)
}
