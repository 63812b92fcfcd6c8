// A replica's side of a scan: the next keys of the requested ranges, sorted, and the digest of
// every range. The types are the wire format.

import { votersOf } from './ring/ring.js'
import { EVERY_RANGE } from './ring/vnodes.js'
import { HINTS, KEYS, TOMBSTONES } from './storage/range-digest.js'
import type { Storage } from './storage/storage.js'

export const LEAST_DEPTH = 8
const MOST_DEPTH = 128
const PAGE_BYTES = 2 ** 20

export interface ListingRequest {
  readonly prefix: string
  readonly from: string
  /** The replica lists those of these ranges that it holds. */
  readonly ranges: readonly number[]
  /** How many keys to read from each range. */
  readonly depth: number
}

export interface KeyListing {
  /** The version of the ring by which the replica chose its ranges. */
  readonly version: number
  readonly keys: string[]
  /** The range of each key. */
  readonly ranges: Uint8Array
  /** The record of each key, which may be a tombstone. */
  readonly records: Buffer[]
  /** The first key that the listing does not cover, if there is one. */
  readonly next: string | undefined
  /** By range. Replicas with equal digests would list the same records. NaN means "unknown". */
  readonly digests: Float64Array
}

/** The depth that follows a page of `keys` keys. Pages grow, unless their values are large. */
export function depthAfter(keys: number): number {
  return Math.min(LEAST_DEPTH + Math.ceil((4 * keys) / EVERY_RANGE.length), MOST_DEPTH)
}

export async function listKeys(
  storage: Storage,
  request: ListingRequest,
): Promise<KeyListing | undefined> {
  // Keys are listed from the disk, so a digest is valid only if it stays the same over the flush.
  const before = digestsOf(storage)
  if (!(await storage.flushed())) return undefined
  const { ring, member } = storage
  if (ring === undefined) return undefined
  const own = ring.state.placements.filter((placement) => votersOf(placement).includes(member))
  const held = new Set(own.flatMap(({ ranges }) => ranges))
  for (const range of held) if (storage.heldPlacement(range) === undefined) return undefined
  const ranges = request.ranges.filter((range) => held.has(range))
  const page = pageOf(storage, { ...request, ranges })
  const digests = digestsOf(storage).map((digest, range) =>
    digest === before[range] ? digest : Number.NaN,
  )
  return (await storage.flushed()) ? { version: ring.state.version, digests, ...page } : undefined
}

function digestsOf({ digests }: Storage): Float64Array {
  return Float64Array.from(EVERY_RANGE, (range) =>
    digests.count(range, HINTS) === 0 ? digests.digestOf(range) : Number.NaN,
  )
}

function pageOf(
  storage: Storage,
  { prefix, from, ranges, depth }: ListingRequest,
): Pick<KeyListing, 'keys' | 'ranges' | 'records' | 'next'> {
  const { digests } = storage
  const found = new Map<string, number>()
  let next: string | undefined
  const gather = (kind: 'records' | 'hints', range: number): void => {
    const keys = storage.keys(kind, range, from, depth + 1, prefix)
    const beyond = keys[depth]
    if (beyond !== undefined && (next === undefined || beyond < next)) next = beyond
    for (const key of keys) if (next === undefined || key < next) found.set(key, range)
  }
  for (const range of ranges) {
    if (digests.count(range, KEYS) + digests.count(range, TOMBSTONES) > 0) gather('records', range)
    if (digests.count(range, HINTS) > 0) gather('hints', range)
  }
  const keys: string[] = []
  const rangeOfEach: number[] = []
  const records: Buffer[] = []
  let bytes = 0
  for (const key of [...found.keys()].sort()) {
    if (bytes >= PAGE_BYTES && (next === undefined || key < next)) next = key
    if (next !== undefined && key >= next) break
    const range = found.get(key) as number
    const record = storage.latest(range, key)
    if (record === undefined) continue
    bytes += record.length
    keys.push(key)
    rangeOfEach.push(range)
    records.push(record)
  }
  return { keys, ranges: new Uint8Array(rangeOfEach), records, next }
}
