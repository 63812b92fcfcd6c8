// The primary's garbage collection. It packs ended operations into pages, deletes those older than
// `keep` with their data and idempotency keys, and enforces the capacity. A page is written in the
// same transaction that deletes the records which move into it, so no record is lost or duplicated.

import {
  type Actor,
  appContext,
  deadlineIn,
  type Entry,
  encodeValue,
  MAX_OPERATIONS,
  retry,
  type StoreOperation,
  type Transaction,
  type TransactionResult,
  unchanged,
} from '../../../kit/index.js'
import { enforceCapacity } from '../storage/capacity.js'
import { removeIdempotencyKeys } from '../storage/idempotency-keys.js'
import {
  DATA,
  ENDED,
  highestSwept,
  KEY_BYTES,
  PAGE,
  pageOf,
  SUMMARY,
  SWEPT,
} from '../storage/keys.js'
import { decodePage, encodePage, type Page, type PageSummary } from '../storage/page.js'
import { decodeRecord, otherBytesOf } from '../storage/record.js'
import { OperationsCache } from './cache.js'

const SWEEP_MS = 1000
/** The newest pages are not packed: they are still filling, and the observer shows their records. */
const UNPACKED_PAGES = 2
const PAGES_AT_ONCE = 8
const MOST_PAGES_PER_SWEEP = 256
/** The page and its summary. */
const WRITES_PER_PAGE = 2

export interface Retention {
  readonly keep: number
  readonly capacity: number
}

/** The change to one page. */
interface Rewrite {
  readonly transaction: Transaction
  /** The ids of the operations that the transaction deletes. */
  readonly dropped: readonly bigint[]
  /** The `once` fields of those operations, by id. */
  readonly onceById: Map<string, string>
}

export class Sweeper {
  readonly #owner: Actor
  readonly #retention: Retention
  readonly #cache: OperationsCache

  constructor(owner: Actor, retention: Retention) {
    this.#owner = owner
    this.#retention = retention
    this.#cache = owner.runtime.demand(OperationsCache)
  }

  /** Runs until `owner` ends. */
  async run(): Promise<void> {
    const owner = this.#owner
    let seen: number | undefined
    let oldest = Number.POSITIVE_INFINITY
    for (;;) {
      await owner.sleep(SWEEP_MS)
      if (seen === this.#cache.changes && !this.#isExpired(oldest)) continue
      const attempt = async (): Promise<void> => {
        seen = this.#cache.changes
        await enforceCapacity(owner.runtime, this.#cache, this.#retention.capacity)
        oldest = await this.#sweep()
      }
      await retry(owner.runtime, () => owner.isLive(), attempt)
    }
  }

  #isExpired(endedAt: number): boolean {
    return endedAt + this.#retention.keep <= this.#owner.now()
  }

  /** Resolves with the earliest end time among the operations that it saw. */
  async #sweep(): Promise<number> {
    const { runtime } = this.#owner
    const unpacked = new Map<string, Entry[]>()
    for (const [id, entry] of this.#cache.ended) {
      if (unpacked.get(pageOf(id))?.push(entry) === undefined) unpacked.set(pageOf(id), [entry])
    }
    const pages = [...unpacked.keys()].sort()
    const due = new Set(pages.slice(0, -UNPACKED_PAGES))
    const expiry = this.#owner.now() - this.#retention.keep
    let oldest = Number.POSITIVE_INFINITY
    const consider = (page: string, endedAt: number): void => {
      oldest = Math.min(oldest, endedAt)
      if (endedAt <= expiry) due.add(page)
    }
    for (const [page, summary] of this.#cache.summaries) consider(page, summary.oldest)
    for (const page of pages.slice(-UNPACKED_PAGES)) {
      for (const { value } of unpacked.get(page) ?? []) {
        consider(page, decodeRecord(runtime, value).changedAt)
      }
    }
    const queue = [...due].slice(0, MOST_PAGES_PER_SWEEP)
    while (queue.length > 0 && this.#owner.isLive()) {
      const batch = queue.splice(0, PAGES_AT_ONCE)
      const rewrites = await Promise.all(
        batch.map((page) => this.#plan(page, unpacked.get(page) ?? [])),
      )
      await this.#markSwept(rewrites.flatMap(({ dropped }) => dropped))
      await Promise.all(rewrites.map((rewrite) => this.#apply(rewrite)))
    }
    return oldest
  }

  /** Whatever does not fit in one transaction is left to the next sweep, as is a refused rewrite. */
  async #plan(name: string, unpacked: readonly Entry[]): Promise<Rewrite> {
    const { runtime } = this.#owner
    const key = PAGE + name
    const stored = await this.#read(key)
    const page = decodePage(runtime, stored)
    const when = [unchanged(key, stored?.modified)]
    const deletedKeys: string[] = []
    for (const { key, value, modified } of unpacked) {
      page.set(key.slice(ENDED.length), value)
      when.push(unchanged(key, modified))
      deletedKeys.push(key)
    }
    const onceById = new Map<string, string>()
    const ids = [...page.keys()]
    const summary = this.#dropExpired(page, deletedKeys, onceById)
    const dropped = ids.filter((id) => !page.has(id)).map(BigInt)
    const puts: StoreOperation[] = []
    if (page.size === 0) deletedKeys.push(key, SUMMARY + name)
    else {
      const value = encodePage(page)
      const bytes = summary.bytes + WRITES_PER_PAGE * KEY_BYTES + value.length
      puts.push({ type: 'put', key, value })
      puts.push({ type: 'put', key: SUMMARY + name, value: encodeValue({ ...summary, bytes }) })
    }
    const deletions = deletedKeys.map((key): StoreOperation => ({ type: 'delete', key }))
    return { transaction: { when, apply: [...puts, ...deletions] }, dropped, onceById }
  }

  /** Raises SWEPT before `ids` are deleted, so that a retried submission cannot store one again. */
  async #markSwept(ids: readonly bigint[]): Promise<void> {
    const [highest] = ids.toSorted((one, other) => Number(other - one))
    if (highest === undefined) return
    const apply: StoreOperation[] = [{ type: 'put', key: SWEPT, value: Buffer.from(`${highest}`) }]
    for (;;) {
      const swept = await this.#read(SWEPT)
      if (highestSwept(swept?.value) >= highest) return
      if ((await this.#transact({ when: [unchanged(SWEPT, swept?.modified)], apply })).applied)
        return
    }
  }

  async #apply({ transaction, onceById }: Rewrite): Promise<void> {
    // The index entries go first: once the records are deleted, nothing points to them.
    await removeIdempotencyKeys(this.#owner.runtime, onceById)
    await this.#transact(transaction)
  }

  async #read(key: string): Promise<Entry | undefined> {
    return (await this.#transact({ when: [], apply: [{ type: 'get', key }] })).found[0]
  }

  #transact(transaction: Transaction): Promise<TransactionResult> {
    const { runtime } = this.#owner
    return appContext(runtime).store.transact(transaction, deadlineIn(runtime))
  }

  /**
   * Removes the expired records from `page`, adds their data keys to `deletedKeys` and their `once`
   * fields to `onceById`, and returns the summary of the records that remain.
   */
  #dropExpired(page: Page, deletedKeys: string[], onceById: Map<string, string>): PageSummary {
    const counts: PageSummary['counts'] = {}
    let oldest = Number.POSITIVE_INFINITY
    let bytes = 0
    for (const [id, value] of page) {
      const { state, changedAt, once, data } = decodeRecord(this.#owner.runtime, value)
      const keys = typeof data === 'number' ? [DATA + id] : []
      const fits = deletedKeys.length + keys.length + WRITES_PER_PAGE <= MAX_OPERATIONS
      if (fits && this.#isExpired(changedAt)) {
        page.delete(id)
        deletedKeys.push(...keys)
        if (once) onceById.set(id, once)
      } else {
        counts[state] = (counts[state] ?? 0) + 1
        oldest = Math.min(oldest, changedAt)
        bytes += otherBytesOf(value)
      }
    }
    return { oldest, bytes, counts }
  }
}
