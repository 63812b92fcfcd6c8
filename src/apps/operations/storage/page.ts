// Ended operations, packed by the hundred. A key of its own would cost each ten times as much.

import { deflateRawSync, inflateRawSync } from 'node:zlib'
import { decodeValue, type Entry, encodeValue, type Runtime } from '../../../kit/index.js'
import type { OperationState } from '../types.js'

/** Records by id. */
export type Page = Map<string, Uint8Array>

/** What is known of a page without reading it. */
export interface PageSummary {
  /** When the first of its operations ended. */
  readonly oldest: number
  /** What it costs, with the other keys of its operations. */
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
