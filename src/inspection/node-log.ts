// A node's own log. The latest lines are kept in memory while they cannot go to disk: without a
// `dataDir`, while a start may still be refused, and while the disk takes no writes.
// They become JSON only when they are written or searched, so a plain node never loads pino.

import { Queue } from '../actor/collections/queue.js'
import type { Env, TextLog, TextPart } from '../env/env.js'
import { printable } from '../env/errors.js'
import { type LogEvent, lineFormatter } from '../env/log/log-format.js'
import { Excerpt } from './excerpt.js'
import type { LogLevel, LogSummary } from './report.js'

/** The longest line, in characters. JSON may turn each into six bytes. */
const LINE_SIZE = 16 * 1024
const MEMORY_SIZE = 1024 * 1024
/** What a line takes in memory besides its text. */
const LINE_OVERHEAD = 200
const RETRY_MS = 1000
const WARNINGS_KEPT = 10
const WARNING_LENGTH = 300
/** A field of one of these names would hide the line's own. */
const RESERVED = ['level', 'time', 'node', 'msg']

/** What may be kept or printed of a line: a bounded copy without secrets. */
export function scrub(
  given: object,
  text: string,
  secret: string | undefined,
): { fields: Record<string, unknown>; message: string; size: number } {
  const excerpt = new Excerpt({ size: LINE_SIZE, forLog: true, secret })
  const message = excerpt.text(text)
  const fields = excerpt.fields(given)
  if (fields.err !== undefined) fields.stack = undefined
  return { fields, message, size: LINE_OVERHEAD + excerpt.size }
}

/**
 * An exit reason as a user's logger gets it: a bounded copy. An error of ordinary size stays the
 * same object, for the logger's own serializers.
 */
export function abridge(reason: unknown, secret: string | undefined): unknown {
  const excerpt = new Excerpt({ size: LINE_SIZE, forLog: true, secret })
  const copy = excerpt.of(reason)
  // An excerpt that has truncated anything has reached at least half of its size limit.
  return reason instanceof Error && excerpt.size < LINE_SIZE / 2 ? reason : copy
}

export class NodeLog {
  /** How many lines have been written, by level. */
  readonly counts: Record<LogLevel, number> = { info: 0, warn: 0, error: 0 }
  /** The latest warnings and errors, oldest first. */
  readonly recentWarnings: LogSummary[] = []
  /** The error of the last write to disk, if it failed. */
  failure: string | undefined
  /** The cluster's secret, which is hidden wherever a line holds it. */
  secret: string | undefined
  readonly #env: Env
  readonly #node: string
  readonly #memory = new Queue<{ record: LogEvent; size: number }>()
  #memorySize = 0
  #files: TextLog | undefined
  #retryAt = 0
  #formatter: ((record: LogEvent) => string) | undefined

  constructor(env: Env, node: string) {
    this.#env = env
    this.#node = node
  }

  write(level: LogLevel, given: object, text: string): void {
    const { fields, message, size } = scrub(given, text, this.secret)
    for (const name of RESERVED.filter((name) => name in fields)) {
      fields[`_${name}`] = fields[name]
      delete fields[name]
    }
    const time = this.#env.clock.now()
    const record = { level, time, fields: { node: this.#node, ...fields }, message }
    this.counts[level]++
    if (level !== 'info') this.#addWarning(record)
    this.#memory.push({ record, size })
    this.#memorySize += size
    if (this.#env.clock.monotonic() >= this.#retryAt) this.flush()
    while (this.#memorySize > MEMORY_SIZE) this.#dropOldest()
  }

  /** Writes the lines so far, and all later ones, to `files`. */
  attachFiles(files: TextLog): void {
    this.#files = files
    this.flush()
  }

  /** Moves what is in memory to the disk, if there is one and it has room. */
  flush(): void {
    const files = this.#files
    if (files === undefined) return
    try {
      for (; this.#memory.length > 0; this.#dropOldest()) files.append(this.#line(0))
      this.failure = undefined
    } catch (error) {
      this.failure = printable((error as Error).message)
      this.#retryAt = this.#env.clock.monotonic() + RETRY_MS
    }
  }

  /** Every line that is kept, oldest first. */
  parts(): TextPart[] {
    let text = ''
    for (let at = 0; at < this.#memory.length; at++) text += this.#line(at)
    return [...(this.#files?.parts() ?? []), { text }]
  }

  close(): void {
    this.flush()
    this.#files?.close()
    this.#files = undefined
  }

  /** The line at that position in memory, as JSON. */
  #line(at: number): string {
    this.#formatter ??= lineFormatter()
    return this.#formatter(this.#memory.at(at).record)
  }

  #dropOldest(): void {
    this.#memorySize -= this.#memory.shift()?.size ?? 0
  }

  #addWarning({ level, time, fields, message }: LogEvent): void {
    const cause = (fields.err as { message?: unknown } | null | undefined)?.message
    const details = [fields.peer, fields.label, fields.pid && `${fields.pid}`, cause]
    const known = details.filter((detail) => typeof detail === 'string').join(', ')
    const text = (known === '' ? message : `${message}: ${known}`).slice(0, WARNING_LENGTH)
    if (this.recentWarnings.push({ level, time, text }) > WARNINGS_KEPT) this.recentWarnings.shift()
  }
}
