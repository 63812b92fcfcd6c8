// A replica's side of a scan: the next keys of some of its ranges, in one order, and the digests of all.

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
  /** Of these, it lists the ones that it has. */
  readonly ranges: readonly number[]
  /** How many keys of each range it looks at. */
  readonly depth: number
}

export interface KeyListing {
  /** Of the ring that says which ranges it has. */
  readonly version: number
  readonly keys: string[]
  /** Of each key. */
  readonly ranges: Uint8Array
  /** Tombstones too. */
  readonly records: Buffer[]
  /** The first key that it has not covered, if there is one. */
  readonly next: string | undefined
  /** By range. Replicas with the same digest would list the same. NaN is like no other. */
  readonly digests: Float64Array
}

/** Deep enough for a page that is larger than the last, and no deeper where values are large. */
export function depthAfter(keys: number): number {
  return Math.min(LEAST_DEPTH + Math.ceil((4 * keys) / EVERY_RANGE.length), MOST_DEPTH)
}

export async function listKeys(
  storage: Storage,
  request: ListingRequest,
): Promise<KeyListing | undefined> {
  // Keys are listed from the disk, so a digest holds only if all that it counts has got there.
  const before = digestsOf(storage)
  if (!(await storage.flushed())) return undefined
  const { ring, member } = storage
  if (ring === undefined) return undefined
  const own = ring.state.placements.filter((placement) => votersOf(placement).includes(member))
  const held = new Set(own.flatMap(({ ranges }) => ranges))
  for (const range of held) if (storage.heldPlacement(range) === undefined) return undefined
  const page = pageOf(storage, {
    ...request,
    ranges: request.ranges.filter((one) => held.has(one)),
  })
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
