// The pull by which a replica gets all that another replica, the source, has of some ranges. Range
// transfer, anti-entropy and tombstone GC all use it.
//
// The puller first compares digests. Where they differ, it sends the key, epoch and time of its own
// records, a page at a time, and gets back the records that it lacks. An interrupted pull therefore
// resumes without fetching a record twice. Both sides must keep the same version of the placement
// throughout, so the source already refuses every coordinator from before `placement.fenced`.

import { runConcurrently } from '../background.js'
import type { ReplicaWorker } from '../replica.js'
import { tryCall } from '../requests.js'
import type { Placement } from '../ring/ring.js'
import { FLOOR, PROMISED, WATERMARK } from '../storage/range-metadata.js'
import { epochOf, outranks, timeOf } from '../storage/record.js'
import type { Storage } from '../storage/storage.js'

const PAGE_KEYS = 1024
const PAGE_BYTES = 2 ** 20
const CONCURRENCY = 4
const CALL_OPTIONS = { timeout: 30_000 }

/** A range, and the `since` of its placement. The wire's word for it is `scope`. */
export type VersionedRange = readonly [range: number, since: number]

export interface RangeSummary {
  readonly digest: number
  readonly promised: number
  readonly floor: number
  readonly horizon: number
  /** The source's hybrid logical clock. */
  readonly time: number
}

export interface PageRequest {
  readonly scope: VersionedRange
  /** The floor in the source's summary. If that has risen since, the page fails. */
  readonly floor: number
  readonly from: string
  /** The puller's keys from `from` on. `stamps` has an epoch and a time for each. */
  readonly keys: readonly string[]
  readonly stamps: readonly number[]
  /** The first key after the puller's list, unless the list reaches the end of the range. */
  readonly until: string | undefined
}

export interface RecordPage {
  readonly keys: string[]
  readonly records: Buffer[]
  readonly next: string | undefined
}

export function versionedRangesOf({ ranges, since }: Placement): VersionedRange[] {
  return ranges.map((range) => [range, since])
}

export function holds(storage: Storage, [range, since]: VersionedRange): boolean {
  return storage.heldPlacement(range)?.since === since
}

/** The source's side. A range that it does not hold under that placement gets `null`. */
export async function summarize(
  storage: Storage,
  scopes: readonly VersionedRange[],
): Promise<(RangeSummary | null)[] | undefined> {
  const summaries = scopes.map((scope) => {
    if (!holds(storage, scope)) return null
    const [range] = scope
    return {
      digest: storage.digests.digestOf(range),
      promised: storage.metadata(range, PROMISED),
      floor: storage.metadata(range, FLOOR),
      horizon: storage.metadata(range, WATERMARK),
      time: storage.digests.time,
    }
  })
  // Pages are listed from the disk, so everything that the digests count must be there.
  return (await storage.flushed()) ? summaries : undefined
}

/** The source's side: the records of a page that the puller lacks. */
export async function readRecordPage(
  storage: Storage,
  request: PageRequest,
): Promise<RecordPage | undefined> {
  const { scope, floor, from, keys: known, stamps, until } = request
  const [range] = scope
  if (!holds(storage, scope) || floor !== storage.metadata(range, FLOOR)) return undefined
  const keys: string[] = []
  const records: Buffer[] = []
  const unmatched = new Map(known.map((key, index) => [key, index]))
  const stampAt = (index: number): number => stamps[index] as number
  const offer = (key: string, record: Buffer): void => {
    const at = unmatched.get(key)
    unmatched.delete(key)
    const isLacking = at === undefined || outranks(record, stampAt(2 * at), stampAt(2 * at + 1))
    if (!isLacking) return
    keys.push(key)
    records.push(record)
  }
  const next = walk(storage, range, from, until, offer)
  const implied = storage.impliedTombstone(range)
  for (const key of unmatched.keys()) {
    if (implied !== undefined && storage.record(range, key) === undefined) offer(key, implied)
  }
  // A write whose commit fails here is reported as refused, so it must not survive on the puller.
  return (await storage.flushed()) ? { keys, records, next } : undefined
}

export function summariesOf(
  { self, replica }: ReplicaWorker,
  source: string,
  scopes: readonly VersionedRange[],
): Promise<(RangeSummary | null)[] | undefined> {
  return tryCall(self, replica.pidOf(source), 'summarize', scopes, CALL_OPTIONS)
}

/**
 * Resolves with whether this disk now has all that the source had of the ranges at the time of the
 * call, including its promises and floors. `done` is called for each range that is complete.
 */
export async function pull(
  worker: ReplicaWorker,
  source: string,
  scopes: readonly VersionedRange[],
  done?: (range: number) => void,
): Promise<boolean> {
  const { storage } = worker.replica
  const summaries = await summariesOf(worker, source, scopes)
  if (summaries === undefined) return false
  const finish = async (scope: VersionedRange, summary: RangeSummary): Promise<boolean> => {
    const { promised, floor, horizon, time } = summary
    if (!holds(storage, scope)) return false
    storage.raise(scope[0], PROMISED, promised)
    storage.raiseFloor(scope[0], floor, horizon)
    storage.digests.observe(time)
    if (!(await storage.flushed())) return false
    done?.(scope[0])
    return true
  }
  const outcomes: (boolean | Promise<boolean>)[] = []
  const differing: [VersionedRange, RangeSummary][] = []
  for (const [index, scope] of scopes.entries()) {
    const summary = summaries[index]
    if (!summary) outcomes.push(false)
    else if (summary.digest !== storage.digests.digestOf(scope[0])) differing.push([scope, summary])
    else outcomes.push(finish(scope, summary))
  }
  const copied = await runConcurrently(CONCURRENCY, differing, async ([scope, summary]) => {
    return (await pullPages(worker, source, scope, summary.floor)) && finish(scope, summary)
  })
  return (await Promise.all(outcomes)).every(Boolean) && copied
}

async function pullPages(
  { self, replica }: ReplicaWorker,
  source: string,
  scope: VersionedRange,
  floor: number,
): Promise<boolean> {
  const { storage, activity } = replica
  const [range] = scope
  for (let from: string | undefined = ''; from !== undefined; ) {
    const keys: string[] = []
    const stamps: number[] = []
    const until = walk(storage, range, from, undefined, (key, record) => {
      keys.push(key)
      stamps.push(epochOf(record), timeOf(record))
    })
    // The stamps may be of unflushed writes. If their commit fails, the page lacks those records.
    const listed = storage.flushed()
    const request: PageRequest = { scope, floor, from, keys, stamps, until }
    const pid = replica.pidOf(source)
    const page = await tryCall<RecordPage>(self, pid, 'page', request, CALL_OPTIONS)
    if (!(await listed) || page === undefined || !holds(storage, scope)) return false
    for (const [index, key] of page.keys.entries()) {
      if (storage.merge(range, key, page.records[index] as Buffer)) activity.counters.copied++
    }
    if (!(await storage.flushed())) return false
    from = page.next
  }
  return true
}

/** Visits a page of records. Returns where the next page begins, or `until` if none is left. */
function walk(
  storage: Storage,
  range: number,
  from: string,
  until: string | undefined,
  visit: (key: string, record: Buffer) => void,
): string | undefined {
  let bytes = 0
  for (const [index, key] of storage.keys('records', range, from, PAGE_KEYS + 1).entries()) {
    if (until !== undefined && key >= until) break
    if (index === PAGE_KEYS || bytes >= PAGE_BYTES) return key
    const record = storage.record(range, key)
    if (record === undefined) continue
    bytes += record.length
    visit(key, record)
  }
  return until
}
