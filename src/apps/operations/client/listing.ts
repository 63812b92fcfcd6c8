// Lists operations without a snapshot of the store. A record moves from OPEN to ENDED to a page, and
// these are read in the same order, so no record is missed and a later read of one is the newer.

import { RookeryError } from '../../../api.js'
import { forEach, inSlices, type Steps } from '../../../kit/index.js'
import { statusOf } from '../status/status.js'
import { ENDED, OPEN, PAGE, pageOf, RESERVATIONS, SUMMARY } from '../storage/keys.js'
import { decodePage, decodeSummary } from '../storage/page.js'
import { decodeRecord, stateOf } from '../storage/record.js'
import { type ListOptions, type OperationState, type OperationStatus, STATES } from '../types.js'
import type { StoreSession } from './store-session.js'

const PAGES_PER_READ = 16
const LONGEST_LIST = 100_000
const IDS_PER_SORT = 4096

/** The newest `limit` operations that match, oldest first. */
export async function list(
  session: StoreSession,
  { states = STATES, limit = Number.POSITIVE_INFINITY, before }: ListOptions = {},
): Promise<OperationStatus[]> {
  const { runtime } = session
  const records = new Map<string, Uint8Array>()
  const collect = (id: string, record: Uint8Array): boolean => {
    const wanted = states.includes(stateOf(record)) && (before === undefined || BigInt(id) < before)
    if (wanted) records.set(id, record)
    else records.delete(id)
    return wanted
  }
  const [open, locks, managerTable] = await Promise.all([
    session.list(OPEN),
    session.lockRecords(RESERVATIONS),
    session.managerTable(),
  ])
  for (const entries of [open, await session.list(ENDED)]) {
    const steps = forEach(entries, ([id, { value }]) => void collect(id, value))
    await inSlices(runtime, steps)
  }
  const { pages, count } = await pagesWith(session, states, before)
  checkLength(Math.min(limit, count))
  for (let packed = 0; pages.length > 0 && packed < Math.min(limit, LONGEST_LIST + 1); ) {
    const { found } = await session.read(pages.splice(-PAGES_PER_READ))
    for (const entry of found) {
      for (const [id, record] of decodePage(runtime, entry)) packed += Number(collect(id, record))
    }
  }
  checkLength(Math.min(limit, records.size))
  const reservations = new Map(locks.map((lock) => [lock.key, lock]))
  const statuses: OperationStatus[] = []
  const describe = (id: string): void => {
    const record = decodeRecord(runtime, records.get(id) as Uint8Array)
    statuses.push(statusOf(runtime, id, record, reservations.get(id), managerTable))
  }
  const ids = await inSlices(runtime, newest(records.keys(), limit))
  await inSlices(runtime, forEach(ids, describe))
  return statuses
}

/** The `count` highest ids, in ascending order. They sort as text, since all have the same length. */
export function* newest(ids: Iterable<string>, count: number): Steps<string[]> {
  const kept: string[] = []
  // Sorting again is cheap: the part that is sorted already takes one comparison for each id.
  const trim = (): void => void kept.sort().splice(0, kept.length - count)
  let seen = 0
  /** The lowest id in `kept`, once that has `count` ids. */
  let oldest = ''
  for (const id of ids) {
    if (id > oldest) kept.push(id)
    if (++seen % IDS_PER_SORT !== 0) continue
    yield trim()
    if (kept.length === count) oldest = kept[0] ?? oldest
  }
  trim()
  return kept
}

function checkLength(length: number): void {
  if (length <= LONGEST_LIST) return
  const message = `a list may have ${LONGEST_LIST} operations, and more than that match; narrow it with states or limit, and page through it with before`
  throw new RookeryError('tooLarge', message)
}

/** The keys of the pages that may have a match, oldest first, and how many matches are certain. */
async function pagesWith(
  session: StoreSession,
  states: readonly OperationState[],
  before: bigint | undefined,
): Promise<{ pages: string[]; count: number }> {
  const pages: string[] = []
  const last = before === undefined ? undefined : BigInt(pageOf(String(before)))
  let count = 0
  for (const [page, entry] of await session.list(SUMMARY)) {
    if (last !== undefined && BigInt(page) > last) continue
    const { counts } = decodeSummary(session.runtime, entry)
    const matches = [...new Set(states)].reduce((sum, state) => sum + (counts[state] ?? 0), 0)
    if (matches > 0) pages.push(PAGE + page)
    if (BigInt(page) !== last) count += matches
  }
  return { pages: pages.sort(), count }
}
