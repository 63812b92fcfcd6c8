// The client's side of a scan. For each page, one replica of each range lists its keys and the
// other replicas send only their digest of the range. Where the digests differ, all replicas list
// the range, and a key on which they disagree is read with `get`. Every range needs as many answers
// as the level demands. Each page begins after the last key of the page before, so keys come once
// and in order, even while ranges move.

import { RookeryError } from '../../../api.js'
import { Condition, deadlineIn } from '../../../kit/index.js'
import { runConcurrently } from '../background.js'
import { howManyAnswered, type Level } from '../requests.js'
import { isQuorum, type Placement, type Ring, votersOf } from '../ring/ring.js'
import { EVERY_RANGE } from '../ring/vnodes.js'
import { depthAfter, type KeyListing, LEAST_DEPTH, type ListingRequest } from '../scan-page.js'
import { isSameWrite, valueIn } from '../storage/record.js'
import type { KvRouter, RequestOptions } from './router.js'
import { callMember, describeReach } from './routing.js'

/** How long to wait for the remaining members, once enough have answered. */
const STRAGGLER_MS = 100
const RETRY_MS = 50
const READS_AT_ONCE = 32

/** The timeout is for each page. */
interface Scan extends RequestOptions {
  readonly router: KvRouter
  readonly prefix: string
}

type ScanRow = [key: string, value: Buffer | undefined]
/** Each member's listing, and the ring that they were made under. */
type Gathered = { ring: Ring; listings: ReadonlyMap<string, KeyListing> }
type Cursor = Pick<ListingRequest, 'from' | 'depth'>

/** Yields the pages. A row without a value stands for a key that does not exist. */
export async function* scanPages(scan: Scan): AsyncGenerator<ScanRow[]> {
  let prefetched = readPage(scan, { from: '', depth: LEAST_DEPTH })
  for (;;) {
    const { rows, next } = await prefetched
    if (next === undefined) return yield rows
    // The reader may never ask for the prefetched page, so its failure must count as handled.
    prefetched = readPage(scan, { from: next, depth: depthAfter(rows.length) })
    prefetched.catch(() => {})
    yield rows
  }
}

async function readPage(scan: Scan, cursor: Cursor): Promise<{ rows: ScanRow[]; next?: string }> {
  const { view, context } = scan.router
  const deadline = context.runtime.env.clock.monotonic() + scan.timeout
  let listers: (string | undefined)[] = []
  const first = await gather(scan, cursor, deadline, (ring) => {
    listers = EVERY_RANGE.map((range) => ring.orderOf(range).find((one) => view.statuses.has(one)))
    return (member) => EVERY_RANGE.filter((range) => listers[range] === member)
  })
  const differing = EVERY_RANGE.filter((range) => {
    const listed = first.listings.get(listers[range] as string)?.digests[range] ?? Number.NaN
    return votersOf(first.ring.placementOf(range)).some((member) => {
      const listing = first.listings.get(member)
      return listing !== undefined && listing.digests[range] !== listed
    })
  })
  const second =
    differing.length > 0 && (await gather(scan, cursor, deadline, () => () => differing))
  const listings = [...first.listings.values(), ...(second ? second.listings.values() : [])]
  const [next] = listings.flatMap((listing) => listing.next ?? []).sort()
  const rows = second ? await reconcile(scan, second, next) : []
  const isDiffering = new Set(differing)
  for (const { keys, ranges, records } of first.listings.values()) {
    for (let at = 0; at < keys.length; at++) {
      const key = keys[at] as string
      if (next !== undefined && key >= next) break
      if (!isDiffering.has(ranges[at] as number)) rows.push([key, valueIn(records[at])])
    }
  }
  return { rows: rows.sort((a, b) => (a[0] < b[0] ? -1 : 1)), next }
}

/** Merges the listings of ranges whose digests differed. */
async function reconcile(scan: Scan, gathered: Gathered, until?: string): Promise<ScanRow[]> {
  const { ring, listings } = gathered
  const copies = new Map<string, { range: number; records: Buffer[] }>()
  for (const { keys, ranges, records } of listings.values()) {
    for (const [at, key] of keys.entries()) {
      if (until !== undefined && key >= until) break
      if (!copies.has(key)) copies.set(key, { range: ranges[at] as number, records: [] })
      copies.get(key)?.records.push(records[at] as Buffer)
    }
  }
  const rows: ScanRow[] = []
  const disputed: ScanRow[] = []
  for (const [key, { range, records }] of copies) {
    const [record] = records as [Buffer]
    const asked = votersOf(ring.placementOf(range)).filter((one) => listings.has(one))
    const row: ScanRow = [key, valueIn(record)]
    rows.push(row)
    if (records.length < asked.length || !records.every((one) => isSameWrite(one, record))) {
      disputed.push(row)
    }
  }
  await runConcurrently(READS_AT_ONCE, disputed, async (row) => {
    row[1] = (await scan.router.send('get', row[0], scan)) as Buffer | undefined
    return true
  })
  return rows
}

/** Asks each member to list the ranges that `assign` gives it, and retries until enough answer. */
async function gather(
  scan: Scan,
  cursor: Cursor,
  deadline: number,
  assign: (ring: Ring) => (member: string) => number[],
): Promise<Gathered> {
  const { level, signal, prefix } = scan
  const { context, view } = scan.router
  const { clock } = context.runtime.env
  for (;;) {
    const { ring } = view
    const seen = view.changeCount
    const listings = new Map<string, KeyListing>()
    const findLacking = (): Placement | undefined =>
      ring?.state.placements.find((placement) => !isEnough(level, placement, [...listings.keys()]))
    const replied = new Condition()
    let replies = 0
    const options = { timeout: Math.max(0, deadline - clock.monotonic()), signal }
    const rangesOf = ring && assign(ring)
    const calls = Object.keys(ring?.state.members ?? {}).map(async (member) => {
      const arg = { ...cursor, prefix, ranges: rangesOf?.(member) }
      const call = callMember(context, view, { member, method: 'list', arg }, options)
      const listing = (await call?.catch(() => {})) as KeyListing | undefined
      if (listing && listing.version === ring?.state.version) listings.set(member, listing)
      replies++
      replied.notify()
    })
    const allReplied = (): boolean => replies === calls.length
    await replied.wait(context, undefined, () => allReplied() || findLacking() === undefined)
    await replied.wait(context, undefined, allReplied, deadlineIn(context.runtime, STRAGGLER_MS))
    const lacking = findLacking()?.replicas
    if (ring !== undefined && lacking === undefined) return { ring, listings: new Map(listings) }
    const left = deadline - clock.monotonic()
    // A retry with no time left for the replies would report too few replicas in the error.
    if (left <= 2 * RETRY_MS) {
      const answered = lacking?.filter((member) => listings.has(member)).length ?? 0
      const detail = lacking ? howManyAnswered(answered, lacking.length) : describeReach(view, 0)
      throw new RookeryError('noQuorum', `cannot scan at ${level}: for some keys, ${detail}`)
    }
    const hasChanged = (): boolean => view.changeCount !== seen
    await view.changed.waitInCall(context, undefined, hasChanged, RETRY_MS, signal)
  }
}

function isEnough(level: Level, placement: Placement, answered: string[]): boolean {
  const has = (member: string): boolean => answered.includes(member)
  if (level === 'ONE') return placement.replicas.some(has)
  return level === 'ALL' ? votersOf(placement).every(has) : isQuorum(placement, answered)
}
