// Logs why processes end and restart. Each abnormal end has one line with its reason. Lines with
// the same message are rate-limited, and a later line counts those that were dropped.

import { quote } from '../../env/errors.js'
import type { Actor } from '../actor.js'
import { describeMessage } from '../mailbox.js'
import type { ProcessId } from '../pid.js'
import type { Runtime } from '../runtime.js'
import type { Timer } from '../scheduling/timers.js'
import type { Logger } from '../types.js'

const WINDOW_MS = 1000
const LINES_PER_WINDOW = 100

type Level = Exclude<keyof Logger, 'debug'>
type Fields = { readonly err?: unknown; readonly reason?: unknown; [name: string]: unknown }

/** The lines with one level and message in the current second. */
interface Window {
  readonly level: Level
  readonly endsAt: number
  lines: number
  /** Set when the first line is dropped, to log the count at the end of the window. */
  timer: Timer | undefined
}

/** For a system process only an Error is abnormal, since reasons such as 'nameLost' are routine. */
export function isAbnormal(reason: unknown, system: boolean): boolean {
  return system ? reason instanceof Error : reason !== 'normal' && reason !== 'shutdown'
}

export class ExitLog {
  /** Truncates a reason and redacts its secrets. `node/` sets it to the rules of the node's log. */
  abridge = (reason: unknown): unknown => reason
  readonly #runtime: Runtime
  /** The rate-limit windows, by log message. */
  readonly #windows = new Map<string, Window>()

  constructor(runtime: Runtime) {
    this.#runtime = runtime
  }

  /** The process's own code threw or rejected. `entry` is what it last took from its mailbox. */
  crashed(actor: Actor, error: unknown, entry: unknown): void {
    this.#runtime.crashes++
    // `err` is the field in which pino looks for an error.
    this.write('error', actor, 'a process crashed', {
      lastMessage: describeMessage(entry),
      err: error,
    })
  }

  /** The process ends without a throw. `from` sent the exit signal, if there was one. */
  exited(actor: Actor, reason: unknown, from?: ProcessId): void {
    if (!isAbnormal(reason, actor.system)) return
    const message = 'a process ended abnormally'
    if (reason instanceof Error) this.write('error', actor, message, { from, err: reason })
    else this.write('warn', actor, message, { from, reason })
  }

  /** The process ends by its link to `from`, whose own line has the error's stack. */
  exitedByLink(actor: Actor, reason: unknown, from: ProcessId): void {
    if (!isAbnormal(reason, actor.system)) return
    const fields = { from, reason: reason instanceof Error ? reason.message : reason }
    this.write('info', actor, 'a process ended with a linked process', fields)
  }

  /** Logs a line about `actor`, unless too many had this `message` in the current second. */
  write(level: Level, actor: Actor, message: string, given: Fields = {}): void {
    if (!this.#admit(level, message)) return
    const fields: Record<string, unknown> = { pid: actor.pid, label: actor.label, ...given }
    if ('reason' in given) fields.reason = this.abridge(given.reason)
    if ('err' in given) fields.err = this.abridge(given.err)
    if (fields.err instanceof Error) fields.stack = fields.err.stack
    this.#runtime.log[level](fields, message)
  }

  /** Quotes a reason for an error message, with secrets redacted since the error may be logged. */
  describe(reason: unknown): string {
    return quote(this.abridge(reason instanceof Error ? reason.message : reason))
  }

  /** Logs the pending counts of dropped lines. */
  flush(): void {
    for (const message of [...this.#windows.keys()]) this.#close(message)
  }

  #admit(level: Level, message: string): boolean {
    const { env, timers } = this.#runtime
    const now = env.clock.monotonic()
    let window = this.#windows.get(message)
    if (window === undefined || now >= window.endsAt) {
      this.#close(message)
      window = { level, endsAt: now + WINDOW_MS, lines: 0, timer: undefined }
      this.#windows.set(message, window)
    }
    if (++window.lines <= LINES_PER_WINDOW) return true
    window.timer ??= timers.at(window.endsAt, { fire: () => this.#close(message) }, true)
    return false
  }

  #close(message: string): void {
    const window = this.#windows.get(message)
    this.#windows.delete(message)
    if (window?.timer === undefined) return
    this.#runtime.timers.cancel(window.timer)
    const fields = { line: message, count: window.lines - LINES_PER_WINDOW }
    this.#runtime.log[window.level](fields, 'left out lines that came too fast')
  }
}
