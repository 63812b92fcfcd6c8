import { quote, RookeryError } from '../../env/errors.js'
import { CALL_CHECKS, checkFields } from '../arguments.js'
import { ListNode } from '../collections/linked-list.js'
import type { Caller, ExitHook } from '../ports.js'
import type { Runtime } from '../runtime.js'
import type { CallOptions } from '../types.js'
import type { Timeout, Timer, TimerHandler } from './timers.js'

export const DEFAULT_TIMEOUT_MS = 5000

/** What a Wait needs to know of the process or node that waits. */
export interface Waiter {
  readonly runtime: Runtime
  /** A system process's timers do not keep the program running. */
  readonly system: boolean
  /** Ends a process that holds a name under a lost lease, which rejects its waits. */
  isLive(): boolean
}

export function ignore(): void {}

/**
 * A promise that a process or a node is waiting for. It settles once: with its outcome, with its
 * timeout or abort signal, or with 'stopped' when the waiter ends.
 */
export class Wait<T = unknown> implements Caller<T>, ExitHook, TimerHandler, Timeout {
  readonly promise: Promise<T>
  settled = false
  /** Its place among the waiter's ties. */
  exitHook: ListNode<ExitHook> | undefined = undefined
  readonly #waiter: Waiter
  readonly #action: string
  readonly #subject: unknown
  readonly #target: unknown
  readonly #fulfil: (value: T) => void
  readonly #refuse: (error: unknown) => void
  #timeoutMs = 0
  #timeoutGiven = false
  /** A cell until the turn is over, and a timer from then on. */
  #timeout: ListNode<Timeout> | Timer | undefined = undefined
  #expiry: (() => void) | undefined = undefined
  #cleanUp: (() => void) | undefined = undefined

  /** The description, such as "a call of", "add", pid, is only put together when it is shown. */
  constructor(waiter: Waiter, action: string, subject?: unknown, target?: unknown) {
    this.#waiter = waiter
    this.#action = action
    this.#subject = subject
    this.#target = target
    let fulfil!: (value: T) => void
    let refuse!: (error: unknown) => void
    this.promise = new Promise((resolve, reject) => {
      fulfil = resolve
      refuse = reject
    })
    this.#fulfil = fulfil
    this.#refuse = refuse
  }

  describe(): string {
    const subject = this.#subject === undefined ? '' : ` ${quote(this.#subject)}`
    const target = this.#target === undefined ? '' : ` on ${quote(this.#target)}`
    return `${this.#action}${subject}${target}`
  }

  resolve(value: T): void {
    // A holder of a lost lease that has yet to be ended must get 'stopped', and not resume.
    if (!this.settled) this.#waiter.isLive()
    if (this.#settle()) this.#fulfil(value)
  }

  /** It stays tied for this turn, since the same failure may end the waiter before it gets to look. */
  reject(error: unknown): void {
    const { exitHook: tie } = this
    this.exitHook = undefined
    if (!this.#settle()) return
    this.#refuse(error)
    if (tie !== undefined) this.#waiter.runtime.env.clock.setImmediate(() => tie.remove())
  }

  /** For an answer that may be known at once: a loop that asks again and again lets others run. */
  scheduleResolve(value: T): void {
    const { scheduler } = this.#waiter.runtime
    if (scheduler.admit()) this.resolve(value)
    else scheduler.defer(() => this.resolve(value))
  }

  /** Through the run queue, so that a loop which retries at once cannot starve the node. */
  scheduleReject(error: unknown): void {
    this.#waiter.runtime.scheduler.defer(() => this.reject(error))
  }

  /** The waiter has ended. Whether it still awaits the promise is its own business. */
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
    expiry?: () => void,
  ): void {
    if (options !== undefined) {
      checkFields('the options', options, CALL_CHECKS)
      this.#timeoutGiven = options.timeout !== undefined
      if (options.signal !== undefined) this.#rejectOnAbort(options.signal)
    }
    this.expireAfter(options?.timeout ?? defaultTimeoutMs, expiry)
  }

  /**
   * After `ms`, runs `expiry`, or else rejects with 'timeout'. Most waits are over within their
   * turn, so the time only starts to count at the end of the turn.
   */
  expireAfter(ms: number, expiry?: () => void): void {
    if (ms === Number.POSITIVE_INFINITY) return
    this.#timeoutMs = ms
    this.#expiry = expiry
    this.#timeout = this.#waiter.runtime.timers.afterTurn(this)
  }

  extendTimeout(defaultTimeoutMs: number, expiry: () => void, over: () => void): void {
    if (this.settled) {
      this.#waiter.runtime.scheduler.defer(over)
      return
    }
    this.#expiry = expiry
    this.onSettled(over)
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
    if (this.#expiry !== undefined) this.#expiry()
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

/** Has no stack: it would show only the runtime, and cost more than ending the process does. */
export function stopped(reason: unknown): RookeryError {
  const limit = Error.stackTraceLimit
  Error.stackTraceLimit = 0
  const error = new RookeryError('stopped', 'this process or its node has ended', { cause: reason })
  Error.stackTraceLimit = limit
  return error
}
