// The primary's garbage collection. It packs ended operations into pages, deletes those older than
// `keep` with their data and idempotency keys, and enforces the capacity. A page is written in the
// same transaction that deletes the records which move into it, so no record is lost or duplicated.

import {
  type Actor,
  appContext,
  deadlineIn,
  type Entry,
  MAX_OPERATIONS,
  retry,
  type StoreOperation,
  type Transaction,
  unchanged,
} from '../../../kit/index.js'
import { enforceCapacity } from '../storage/capacity.js'
import { removeIdempotencyKeys } from '../storage/idempotency-keys.js'
import { DATA, ENDED, highestSwept, PAGE, pageOf, SUMMARY, SWEPT } from '../storage/keys.js'
import { decodePage, KEYS_PER_PAGE, type PageSummary, pageWrites } from '../storage/page.js'
import { decodeRecord, otherBytesOf } from '../storage/record.js'
import { OperationsCache } from './cache.js'

const SWEEP_MS = 1000
/** The newest pages are not packed: they are still filling, and the observer shows their records. */
const UNPACKED_PAGES = 2
const PAGES_AT_ONCE = 8
const MOST_PAGES_PER_SWEEP = 256

export interface Retention {
  readonly keep: number
  readonly capacity: number
}

/** The change to one page. */
interface Rewrite {
  readonly transaction: Transaction
  /** The operations that the transaction deletes: the `once` field of each, by its id. */
  readonly dropped: Map<string, string | undefined>
}

/** Runs until `owner` ends. */
export async function runSweeper(owner: Actor, { keep, capacity }: Retention): Promise<void> {
  const { runtime } = owner
  const { store } = appContext(runtime)
  const cache = runtime.demand(OperationsCache)
  const transact = (transaction: Transaction) => store.transact(transaction, deadlineIn(runtime))
  const isExpired = (endedAt: number): boolean => endedAt + keep <= owner.now()
  let seenChanges: number | undefined
  let earliestEnd = Number.POSITIVE_INFINITY
  for (;;) {
    await owner.sleep(SWEEP_MS)
    if (seenChanges === cache.changes && !isExpired(earliestEnd)) continue
    const attempt = async (): Promise<void> => {
      seenChanges = cache.changes
      await enforceCapacity(runtime, cache, capacity)
      earliestEnd = await sweep()
    }
    await retry(runtime, () => owner.isLive(), attempt)
  }

  /** Resolves with the earliest end time among the operations that it saw. */
  async function sweep(): Promise<number> {
    const unpacked = new Map<string, Entry[]>()
    for (const [id, entry] of cache.ended) {
      if (unpacked.get(pageOf(id))?.push(entry) === undefined) unpacked.set(pageOf(id), [entry])
    }
    const pages = [...unpacked.keys()].sort()
    const due = new Set(pages.slice(0, -UNPACKED_PAGES))
    const expiry = owner.now() - keep
    let oldest = Number.POSITIVE_INFINITY
    const consider = (page: string, endedAt: number): void => {
      oldest = Math.min(oldest, endedAt)
      if (endedAt <= expiry) due.add(page)
    }
    for (const [page, summary] of cache.summaries) consider(page, summary.oldest)
    for (const page of pages.slice(-UNPACKED_PAGES)) {
      for (const { value } of unpacked.get(page) ?? []) {
        consider(page, decodeRecord(runtime, value).changedAt)
      }
    }
    const planPage = (page: string) => plan(page, unpacked.get(page) ?? [])
    const queue = [...due].slice(0, MOST_PAGES_PER_SWEEP)
    while (queue.length > 0 && owner.isLive()) {
      const rewrites = await Promise.all(queue.splice(0, PAGES_AT_ONCE).map(planPage))
      await markSwept(rewrites.flatMap(({ dropped }) => [...dropped.keys()].map(BigInt)))
      await Promise.all(rewrites.map(applyRewrite))
    }
    return oldest
  }

  /** Whatever does not fit in one transaction is left to the next sweep, as is a refused rewrite. */
  async function plan(name: string, unpacked: readonly Entry[]): Promise<Rewrite> {
    const key = PAGE + name
    const stored = await read(key)
    const page = decodePage(runtime, stored)
    const when = [unchanged(key, stored?.modified)]
    const deletedKeys: string[] = []
    for (const { key, value, modified } of unpacked) {
      page.set(key.slice(ENDED.length), value)
      when.push(unchanged(key, modified))
      deletedKeys.push(key)
    }
    const dropped: Rewrite['dropped'] = new Map()
    const counts: PageSummary['counts'] = {}
    let oldest = Number.POSITIVE_INFINITY
    let bytes = 0
    for (const [id, value] of page) {
      const { state, changedAt, once, data } = decodeRecord(runtime, value)
      const keys = typeof data === 'number' ? [DATA + id] : []
      const fits = deletedKeys.length + keys.length + KEYS_PER_PAGE <= MAX_OPERATIONS
      if (fits && isExpired(changedAt)) {
        page.delete(id)
        deletedKeys.push(...keys)
        dropped.set(id, once)
      } else {
        counts[state] = (counts[state] ?? 0) + 1
        oldest = Math.min(oldest, changedAt)
        bytes += otherBytesOf(value)
      }
    }
    const puts = page.size === 0 ? [] : pageWrites(name, page, { oldest, bytes, counts })
    if (page.size === 0) deletedKeys.push(key, SUMMARY + name)
    const deletions = deletedKeys.map((key): StoreOperation => ({ type: 'delete', key }))
    return { transaction: { when, apply: [...puts, ...deletions] }, dropped }
  }

  /** Raises SWEPT before `ids` are deleted, so that a retried submission cannot store one again. */
  async function markSwept(ids: readonly bigint[]): Promise<void> {
    const [highest] = ids.toSorted((one, other) => Number(other - one))
    if (highest === undefined) return
    const apply: StoreOperation[] = [{ type: 'put', key: SWEPT, value: Buffer.from(`${highest}`) }]
    for (;;) {
      const swept = await read(SWEPT)
      if (highestSwept(swept?.value) >= highest) return
      if ((await transact({ when: [unchanged(SWEPT, swept?.modified)], apply })).applied) return
    }
  }

  async function applyRewrite({ transaction, dropped }: Rewrite): Promise<void> {
    // The index entries go first: once the records are deleted, nothing points to them.
    await removeIdempotencyKeys(runtime, dropped)
    await transact(transaction)
  }

  async function read(key: string): Promise<Entry | undefined> {
    return (await transact({ when: [], apply: [{ type: 'get', key }] })).found[0]
  }
}
