// Agrees on a range's next watermark: the time up to which its tombstones may be dropped. A
// watermark must stay below every hint that is still to be handed off, or the implied tombstone
// would outrank that write. So the coordinator proposes a time, and every member advances its clock
// past it and replies with a limit below its oldest hint. The wire's word for it is `horizon`.

import { idle } from '../background.js'
import type { Replica, ReplicaWorker } from '../replica.js'
import { tryCall } from '../requests.js'
import type { Ring } from '../ring/ring.js'
import { nameOf } from '../ring/vnodes.js'
import { HINTS, TOMBSTONES } from '../storage/range-digest.js'
import { WATERMARK } from '../storage/range-metadata.js'
import { timeOf } from '../storage/record.js'
import type { Storage } from '../storage/storage.js'

/** Tombstone GC stops waiting for an absent member's hints only when both of these are exceeded. */
const LONGEST_ABSENCE_MS = 7 * 24 * 3_600_000
const MOST_TOMBSTONES = 4096
/** A member with more hints for one range does not read them, and the range's watermark stays. */
const MOST_HINTS = 1024
const NO_WATERMARK = -1

export interface WatermarkProposal {
  readonly horizon: number
  readonly ranges: readonly number[]
  /** The members that are unreachable, and so cannot limit the watermark. */
  readonly missing: readonly string[]
}

/** The coordinator's side. Returns the new watermarks by range, for the ranges that can have one. */
export async function agreeOnWatermarks(
  { self, replica }: ReplicaWorker,
  { state: { members } }: Ring,
  wanted: readonly number[],
): Promise<Map<number, number>> {
  const { storage, view, runtime } = replica
  const listed = Object.keys(members).filter((member) => members[member]?.state !== 'gone')
  const present = listed.filter((member) => view.statuses.has(member))
  const missing = listed.filter((member) => !present.includes(member))
  const ranges = wanted.filter(
    (range) => missing.length === 0 || storage.digests.count(range, TOMBSTONES) > MOST_TOMBSTONES,
  )
  const watermarks = new Map<number, number>()
  if (ranges.length === 0 || !areLongAway(replica, missing)) return watermarks
  const horizon = Math.ceil(storage.digests.time / 1000)
  const proposal: WatermarkProposal = { horizon, ranges, missing }
  const limits = await Promise.all(
    present.map((member) => tryCall<number[]>(self, replica.pidOf(member), 'horizons', proposal)),
  )
  for (const [index, range] of ranges.entries()) {
    const watermark = Math.min(horizon, ...limits.map((one) => one?.[index] ?? NO_WATERMARK))
    if (watermark >= storage.metadata(range, WATERMARK)) watermarks.set(range, watermark)
  }
  if (missing.length > 0 && watermarks.size > 0) {
    const message = 'KV tombstones no longer wait for nodes that have been away for over a week'
    runtime.log.warn({ nodes: missing.map(nameOf), ranges: watermarks.size }, message)
  }
  return watermarks
}

/** A member's side: its limit for each range. Its future hints are later than the proposal. */
export async function limitWatermarks(
  replica: Replica,
  { horizon, ranges, missing }: WatermarkProposal,
): Promise<number[] | undefined> {
  const { storage, actor } = replica
  if (!areLongAway(replica, missing)) return undefined
  storage.passTime(horizon * 1000)
  // Hints are listed from the disk.
  if (!(await storage.flushed())) return undefined
  const limits: number[] = []
  for (const range of ranges) {
    if (storage.digests.count(range, HINTS) > 0) await idle(actor, 0)
    limits.push(beforeOldestHint(storage, range, horizon))
  }
  return limits
}

/** Any one wall clock may be wrong, the leader's too, so each member also checks its own `lostAt`. */
function areLongAway({ view, runtime }: Replica, members: readonly string[]): boolean {
  return members.every((member) => {
    const memberState = view.ring?.state.members[member]
    if (memberState?.state !== 'away') return false
    const since = Math.max(memberState.since, view.lostAt.get(member) ?? 0)
    return runtime.env.clock.now() - since > LONGEST_ABSENCE_MS
  })
}

function beforeOldestHint(storage: Storage, range: number, proposed: number): number {
  const keys = storage.keys('hints', range, '', MOST_HINTS + 1)
  if (keys.length > MOST_HINTS) return NO_WATERMARK
  let limit = proposed
  for (const key of keys) {
    const record = storage.hint(range, key)
    if (record !== undefined) limit = Math.min(limit, Math.ceil(timeOf(record) / 1000) - 1)
  }
  return limit
}
