// Lists operations. One moves from open to ended to a page, and the store is read in that order, so
// none is missed, and what is read later is newer.

import type { Inquiry } from './inquiry.js'
import { ENDED, OPEN, PAGE, RESERVATIONS, SUMMARY } from './keys.js'
import { decodePage, decodeSummary } from './page.js'
import { decodeRecord, stateOf } from './record.js'
import { statusOf } from './status.js'
import type { OperationState, OperationStatus } from './types.js'

const PAGES_A_READ = 16

/** The newest `limit` of those in one of `states`, oldest first. */
export async function listOperations(
  inquiry: Inquiry,
  states: readonly OperationState[],
  limit: number,
): Promise<OperationStatus[]> {
  const { runtime } = inquiry
  const records = new Map<string, Uint8Array>()
  const note = (id: string, record: Uint8Array): boolean => {
    const wanted = states.includes(stateOf(record))
    if (wanted) records.set(id, record)
    else records.delete(id)
    return wanted
  }
  const [open, claims, roster] = await Promise.all([
    inquiry.list(OPEN),
    inquiry.claims(RESERVATIONS),
    inquiry.roster(),
  ])
  for (const [id, { value }] of [...open, ...(await inquiry.list(ENDED))]) note(id, value)
  const pages = await pagesWith(inquiry, states)
  for (let packed = 0; pages.length > 0 && packed < limit; ) {
    const { found } = await inquiry.read(pages.splice(-PAGES_A_READ))
    for (const entry of found) {
      for (const [id, record] of decodePage(runtime, entry)) packed += Number(note(id, record))
    }
  }
  const reservations = new Map(claims.map((claim) => [claim.key, claim]))
  return newest(records.keys(), limit).map((id) => {
    const record = decodeRecord(runtime, records.get(id) as Uint8Array)
    return statusOf(runtime, id, record, reservations.get(id), roster)
  })
}

/** Oldest first. The ids of one partition have the same number of digits. */
export function newest(ids: Iterable<string>, count: number): string[] {
  const sorted = [...ids].sort()
  return sorted.slice(Math.max(0, sorted.length - count))
}

async function pagesWith(inquiry: Inquiry, states: readonly OperationState[]): Promise<string[]> {
  const keys: string[] = []
  for (const [page, entry] of await inquiry.list(SUMMARY)) {
    const { counts } = decodeSummary(inquiry.runtime, entry)
    if (states.some((state) => counts[state])) keys.push(PAGE + page)
  }
  return keys
}
