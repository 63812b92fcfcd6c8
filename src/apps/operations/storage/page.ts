// Ended operations, compressed in pages of a hundred. A key for each would cost ten times the memory.

import { deflateRawSync, inflateRawSync } from 'node:zlib'
import { decodeValue, type Entry, encodeValue, type Put, type Runtime } from '../../../kit/index.js'
import type { OperationState } from '../types.js'
import { KEY_BYTES, PAGE, SUMMARY } from './keys.js'

/** The page and its summary. */
export const KEYS_PER_PAGE = 2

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

/** The writes of a page and its summary, to whose `bytes` they add their own. */
export function pageWrites(name: string, page: Page, summary: PageSummary): Put[] {
  const value = deflateRawSync(encodeValue(page))
  const bytes = summary.bytes + KEYS_PER_PAGE * KEY_BYTES + value.length
  return [
    { type: 'put', key: PAGE + name, value },
    { type: 'put', key: SUMMARY + name, value: encodeValue({ ...summary, bytes }) },
  ]
}

/** Without an entry, the page is empty. */
export function decodePage(runtime: Runtime, entry: Entry | undefined): Page {
  return entry ? (decodeValue(inflateRawSync(entry.value), runtime) as Page) : new Map()
}

export function decodeSummary(runtime: Runtime, { value }: Entry): PageSummary {
  return decodeValue(value, runtime) as PageSummary
}
