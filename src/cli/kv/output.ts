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

/** A string as it is, but for control characters; any other value as JavaScript writes it. */
export function oneLine(value: unknown): string {
  return printable(typeof value === 'string' ? value : inspect(value, WHOLE))
}

/** Results on stdout, as text or as JSON lines, at the pace of whoever reads them. */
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

  /** Resolves with how many there were. */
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
    // The lines of one page of a scan leave in one write.
    if (stdout.writableCorked === 0) {
      stdout.cork()
      process.nextTick(() => stdout.uncork())
    }
    if (!stdout.write(`${line}\n`)) await once(stdout, 'drain')
  }
}
