// A replica's side of a scan: the next keys of all its ranges, in one order.

import { EVERY_RANGE } from './points.js'
import { votersOf } from './ring.js'
import type { Storage } from './storage.js'
import { KEYS, TOMBSTONES, UNSHARED } from './tally.js'

const KEYS_PER_RANGE = 32
const PAGE_BYTES = 2 ** 20

export interface ListingRequest {
  readonly prefix: string
  readonly from: string
}

export interface Listing {
  /** Of the ring that says which ranges it has listed. */
  readonly version: number
  readonly keys: string[]
  /** Tombstones too. */
  readonly records: Buffer[]
  /** The first key that it has not covered, if there is one. */
  readonly next: string | undefined
}

export async function listKeys(
  storage: Storage,
  { prefix, from }: ListingRequest,
): Promise<Listing | undefined> {
  if (storage.ring === undefined) return undefined
  const { tally, member } = storage
  const ranges = new Map<string, number>()
  let next: string | undefined
  const gather = (shelf: 'records' | 'outbox', range: number): void => {
    const keys = storage.keys(shelf, range, from, KEYS_PER_RANGE + 1, prefix)
    const beyond = keys[KEYS_PER_RANGE]
    if (beyond !== undefined && (next === undefined || beyond < next)) next = beyond
    for (const key of keys) if (next === undefined || key < next) ranges.set(key, range)
  }
  for (const range of EVERY_RANGE) {
    if (!votersOf(storage.ring.placementOf(range)).includes(member)) continue
    if (storage.holding(range) === undefined) return undefined
    if (tally.count(range, KEYS) + tally.count(range, TOMBSTONES) > 0) gather('records', range)
    if (tally.count(range, UNSHARED) > 0) gather('outbox', range)
  }
  const keys: string[] = []
  const records: Buffer[] = []
  let bytes = 0
  for (const key of [...ranges.keys()].sort()) {
    if (bytes >= PAGE_BYTES && (next === undefined || key < next)) next = key
    if (next !== undefined && key >= next) break
    const record = storage.latest(ranges.get(key) as number, key)
    if (record === undefined) continue
    bytes += record.length
    keys.push(key)
    records.push(record)
  }
  const listing = { version: storage.ring.state.version, keys, records, next }
  return (await storage.flushed()) ? listing : undefined
}
