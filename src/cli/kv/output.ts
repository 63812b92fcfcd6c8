import { once } from 'node:events'
import { inspect } from 'node:util'
import { printable } from '../../env/errors.js'
import { formatRecord } from './backup-format.js'

const WHOLE = {
  depth: null,
  maxArrayLength: null,
  maxStringLength: null,
  breakLength: Number.POSITIVE_INFINITY,
  compact: true,
}

/** A string with its control characters escaped, or any other value as `util.inspect` shows it. */
export function oneLine(value: unknown): string {
  return printable(typeof value === 'string' ? value : inspect(value, WHOLE))
}

/** Writes results to stdout, as text or as JSON lines, with backpressure. */
export class Output {
  readonly #json: boolean

  constructor(json: boolean) {
    this.#json = json
  }

  async line(text: string, json: () => string): Promise<void> {
    await this.#write(this.#json ? json() : text)
  }

  async heading(text: string): Promise<void> {
    if (!this.#json) await this.#write(text)
  }

  /** Prints the entries, and resolves with their count. */
  async entries(entries: AsyncIterable<[string, unknown]>, indent = ''): Promise<number> {
    let count = 0
    for await (const [key, value] of entries) {
      count++
      const text = this.#json
        ? formatRecord(key, value)
        : `${indent}${printable(key)}\t${oneLine(value)}`
      await this.#write(text)
    }
    return count
  }

  async #write(line: string): Promise<void> {
    const { stdout } = process
    // Corking sends the lines of one page of a scan in one write.
    if (stdout.writableCorked === 0) {
      stdout.cork()
      process.nextTick(() => stdout.uncork())
    }
    if (!stdout.write(`${line}\n`)) await once(stdout, 'drain')
  }
}
