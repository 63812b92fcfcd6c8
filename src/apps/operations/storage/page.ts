// Ended operations, compressed in pages of a hundred. A key for each would cost ten times the memory.

import { deflateRawSync, inflateRawSync } from 'node:zlib'
import { decodeValue, type Entry, encodeValue, type Runtime } from '../../../kit/index.js'
import type { OperationState } from '../types.js'

/** Records by id. */
export type Page = Map<string, Uint8Array>

/** What is known of a page without reading it. */
export interface PageSummary {
  /** The earliest end time of the page's operations. */
  readonly oldest: number
  /** The memory that the page takes, with its operations' data and idempotency keys. */
  readonly bytes: number
  readonly counts: Partial<Record<OperationState, number>>
}

export function encodePage(page: Page): Uint8Array {
  return deflateRawSync(encodeValue(page))
}

/** Without an entry, the page is empty. */
export function decodePage(runtime: Runtime, entry: Entry | undefined): Page {
  return entry ? (decodeValue(inflateRawSync(entry.value), runtime) as Page) : new Map()
}

export function decodeSummary(runtime: Runtime, { value }: Entry): PageSummary {
  return decodeValue(value, runtime) as PageSummary
}
