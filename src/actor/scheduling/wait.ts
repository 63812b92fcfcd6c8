import { quote, RookeryError } from '../../env/errors.js'
import { CALL_CHECKS, checkFields } from '../arguments.js'
import { ListNode } from '../collections/linked-list.js'
import type { BaseContext } from '../context.js'
import type { Caller, ExitHook } from '../ports.js'
import type { CallOptions } from '../types.js'
import type { LazyTimeout, Timer, TimerHandler } from './timers.js'

export const DEFAULT_TIMEOUT_MS = 5000

export function ignore(): void {}

/**
 * A promise that a process or a node is waiting for. It settles once: with its outcome, with its
 * timeout or abort signal, or with 'stopped' when the waiter ends.
 */
export class Wait<T = unknown> implements Caller<T>, ExitHook, TimerHandler, LazyTimeout {
  readonly promise: Promise<T>
  settled = false
  /** Its node in the waiter's list of exit hooks. */
  exitHook: ListNode<ExitHook> | undefined = undefined
  readonly #waiter: BaseContext
  readonly #action: string
  readonly #subject: unknown
  readonly #target: unknown
  readonly #resolve: (value: T) => void
  readonly #reject: (error: unknown) => void
  #timeoutMs = 0
  #timeoutGiven = false
  /** A node in the list of lazy timeouts until the tick ends, and a timer from then on. */
  #timeout: ListNode<LazyTimeout> | Timer | undefined = undefined
  #onTimeout: (() => void) | undefined = undefined
  #cleanUp: (() => void) | undefined = undefined

  /** The parts of the description, as in "a call of" "add" on a pid, are joined on demand. */
  constructor(waiter: BaseContext, action: string, subject?: unknown, target?: unknown) {
    this.#waiter = waiter
    this.#action = action
    this.#subject = subject
    this.#target = target
    let resolve!: (value: T) => void
    let reject!: (error: unknown) => void
    this.promise = new Promise((onValue, onError) => {
      resolve = onValue
      reject = onError
    })
    this.#resolve = resolve
    this.#reject = reject
  }

  describe(): string {
    const subject = this.#subject === undefined ? '' : ` ${quote(this.#subject)}`
    const target = this.#target === undefined ? '' : ` on ${quote(this.#target)}`
    return `${this.#action}${subject}${target}`
  }

  resolve(value: T): void {
    // Ends a lock holder whose lease has expired, so that it gets 'stopped' and does not resume.
    if (!this.settled) this.#waiter.isLive()
    if (this.#settle()) this.#resolve(value)
  }

  /**
   * The exit hook stays until the next tick. The same failure may end the waiter before it handles
   * the rejection, which `onExit` must then mark as handled.
   */
  reject(error: unknown): void {
    const { exitHook } = this
    this.exitHook = undefined
    if (!this.#settle()) return
    this.#reject(error)
    if (exitHook !== undefined) this.#waiter.runtime.env.clock.setImmediate(() => exitHook.remove())
  }

  /** Resolves within the scheduler's allowance, so a loop of instant results lets others run. */
  scheduleResolve(value: T): void {
    const { scheduler } = this.#waiter.runtime
    if (scheduler.admit()) this.resolve(value)
    else scheduler.defer(() => this.resolve(value))
  }

  /** Rejects through the run queue, so that a loop that retries at once cannot starve the node. */
  scheduleReject(error: unknown): void {
    this.#waiter.runtime.scheduler.defer(() => this.reject(error))
  }

  /** Rejects with 'stopped', marked as handled since the ended waiter may never await it. */
  onExit(reason: unknown): void {
    this.exitHook = undefined
    this.promise.catch(ignore)
    this.reject(stopped(reason))
  }

  /** Runs `action` at the moment the wait is over, however it ends. */
  onSettled(action: () => void): void {
    const earlier = this.#cleanUp
    this.#cleanUp =
      earlier === undefined
        ? action
        : () => {
            earlier()
            action()
          }
  }

  /** Applies a user's timeout and signal. Throws if they are wrong or the signal is aborted. */
  applyOptions(
    options: CallOptions | undefined,
    defaultTimeoutMs: number,
    onTimeout?: () => void,
  ): void {
    if (options !== undefined) {
      checkFields('the options', options, CALL_CHECKS)
      this.#timeoutGiven = options.timeout !== undefined
      if (options.signal !== undefined) this.#rejectOnAbort(options.signal)
    }
    this.expireAfter(options?.timeout ?? defaultTimeoutMs, onTimeout)
  }

  /**
   * After `ms`, calls `onTimeout`, or without one rejects with 'timeout'. Most waits settle within
   * their tick, so the time only starts to count at the end of the tick.
   */
  expireAfter(ms: number, onTimeout?: () => void): void {
    if (ms === Number.POSITIVE_INFINITY) return
    this.#timeoutMs = ms
    this.#onTimeout = onTimeout
    this.#timeout = this.#waiter.runtime.timers.afterTick(this)
  }

  extendTimeout(defaultTimeoutMs: number, onTimeout: () => void, onSettled: () => void): void {
    if (this.settled) {
      this.#waiter.runtime.scheduler.defer(onSettled)
      return
    }
    this.#onTimeout = onTimeout
    this.onSettled(onSettled)
    if (this.#timeoutGiven) return
    const timeout = this.#timeout
    const timeoutMs = this.#timeoutMs
    this.#timeoutMs = defaultTimeoutMs
    if (timeout instanceof ListNode || timeout?.batch === undefined) return
    const startedAt = timeout.batch.deadline - timeoutMs
    this.#waiter.runtime.timers.cancel(timeout)
    this.startTimer(startedAt)
  }

  startTimer(now: number): void {
    const { runtime, system } = this.#waiter
    this.#timeout = runtime.timers.at(now + this.#timeoutMs, this, !system)
  }

  fire(): void {
    if (this.#onTimeout !== undefined) this.#onTimeout()
    else {
      const message = `${this.describe()} timed out after ${this.#timeoutMs} ms`
      this.reject(new RookeryError('timeout', message))
    }
  }

  #rejectOnAbort(signal: AbortSignal): void {
    signal.throwIfAborted()
    const { aborts } = this.#waiter.runtime
    const handler = { fire: () => this.reject(signal.reason) }
    aborts.add(signal, handler)
    this.onSettled(() => aborts.remove(signal, handler))
  }

  #settle(): boolean {
    if (this.settled) return false
    this.settled = true
    this.exitHook?.remove()
    const timeout = this.#timeout
    if (timeout instanceof ListNode) timeout.remove()
    else if (timeout !== undefined) this.#waiter.runtime.timers.cancel(timeout)
    this.#cleanUp?.()
    return true
  }
}

/** The error has no stack trace, which would show only the runtime and cost more than the exit. */
export function stopped(reason: unknown): RookeryError {
  const limit = Error.stackTraceLimit
  Error.stackTraceLimit = 0
  const error = new RookeryError('stopped', 'this process or its node has ended', { cause: reason })
  Error.stackTraceLimit = limit
  return error
}
