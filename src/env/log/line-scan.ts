// Finds a query's lines in a log, a bounded step at a time.

import { isAscii } from 'node:buffer'
import { closeSync, constants, fstatSync, openSync, readSync } from 'node:fs'
import { brotliCompressSync, constants as zlib } from 'node:zlib'
import { systemCode } from '../disk/synced-files.js'
import type { LineQuery, SearchResult, TextPart } from '../env.js'
import { compilePattern, type LinePattern } from './line-pattern.js'

/** Longer than any line of a log, and small enough to stay in the processor's cache. */
const BLOCK_BYTES = 120 * 1024
const STEP_OUTPUT_BYTES = 1024 * 1024
const NEWLINE = 10
const FASTEST = { params: { [zlib.BROTLI_PARAM_QUALITY]: 0 } }

export class LineScan {
  readonly #query: LineQuery
  readonly #pattern: LinePattern
  readonly #blocks: Generator<Buffer>
  #count = 0

  constructor(query: LineQuery, parts: readonly TextPart[]) {
    this.#query = query
    this.#pattern = compilePattern(query)
    this.#blocks = blocksOf(parts)
  }

  /** `onBlock` gets the size of each searched block, and ends the step by returning false. */
  next(onBlock: (bytes: number) => boolean = () => true): SearchResult {
    const output: Buffer[] = []
    let done = false
    for (let written = 0; !done && written < STEP_OUTPUT_BYTES; ) {
      const block = this.#blocks.next()
      const lines = this.#search(block.done ? Buffer.of() : block.value)
      if (lines.length > 0) output.push(lines)
      written += lines.length
      done = block.done === true || this.#count === this.#query.maxCount
      if (!done && !onBlock(block.value.length)) break
    }
    const lines = output.length > 0 ? brotliCompressSync(Buffer.concat(output), FASTEST) : undefined
    return { lines, count: this.#count, done }
  }

  close(): void {
    this.#blocks.return(undefined)
  }

  /** `block` is whole lines. */
  #search(block: Buffer): Buffer {
    const { line, finder, bytewise } = this.#pattern
    const { invert = false, countOnly, maxCount } = this.#query
    const ascii = isAscii(block)
    const encoding = ascii || bytewise ? 'latin1' : 'utf8'
    const text = block.toString(encoding)
    const lineAt = (start: number, end: number): string =>
      ascii || !bytewise ? text.slice(start, end) : block.toString('utf8', start, end)
    let selected = ''
    /** Takes the lines from `start` up to `end`. */
    const select = (start: number, end: number): void => {
      let at = start
      for (; at < end && this.#count !== maxCount; this.#count++) at = text.indexOf('\n', at) + 1
      if (!countOnly) selected += text.slice(start, at)
    }
    let unmatched = 0
    finder.lastIndex = 0
    for (let hit = finder.exec(text); hit && hit.index < text.length; hit = finder.exec(text)) {
      const start = hit.index === 0 ? 0 : text.lastIndexOf('\n', hit.index - 1) + 1
      const end = text.indexOf('\n', hit.index)
      finder.lastIndex = end + 1
      if (line !== undefined && !line.test(lineAt(start, end))) continue
      if (invert) select(unmatched, start)
      else select(start, end + 1)
      unmatched = end + 1
    }
    if (invert) select(unmatched, text.length)
    return Buffer.from(selected, encoding)
  }
}

/** Each block ends with a newline, and is valid until the next one is asked for. */
function* blocksOf(parts: readonly TextPart[]): Generator<Buffer> {
  for (const part of parts) {
    if ('path' in part) yield* blocksOfFile(part.path)
    else if (part.text !== '') yield Buffer.from(part.text)
  }
}

function* blocksOfFile(path: string): Generator<Buffer> {
  let descriptor: number
  try {
    descriptor = openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW)
  } catch (error) {
    // Log rotation has deleted the file.
    if (systemCode(error) === 'ENOENT') return
    throw error
  }
  try {
    const buffer = Buffer.allocUnsafe(BLOCK_BYTES + 1)
    const { size } = fstatSync(descriptor)
    for (let position = 0; position < size; ) {
      const length = readSync(descriptor, buffer, 0, BLOCK_BYTES, position)
      if (length === 0) return
      const end = buffer.lastIndexOf(NEWLINE, length - 1) + 1
      position += end || length
      if (end === 0) buffer[length] = NEWLINE
      yield buffer.subarray(0, end || length + 1)
    }
  } finally {
    closeSync(descriptor)
  }
}
