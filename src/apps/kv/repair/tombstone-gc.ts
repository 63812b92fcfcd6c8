// Tombstone GC. Two numbers replace a range's dropped tombstones: an epoch, the floor, and a time,
// the watermark. A key without a record counts as having a tombstone of that epoch and time. So no
// old copy, late repair or old hint brings a deleted key back, however long its member was away.
//
// The range's coordinator:
//   1. prepares an epoch that it writes nothing under, so that no lower one reaches a quorum again;
//   2. pulls from the replicas that promised, and then has every write that a quorum has accepted;
//   3. makes the epoch its floor. Each other replica adopts the floor after pulling from it.
//
// The watermark rises only as far as all members agree (gc-watermark.ts). While a member is down it
// stays, and only the tombstones that reads of absent keys have left are dropped: their time is not
// above it.

import { idle, runConcurrently } from '../background.js'
import { routeOf } from '../client/routing.js'
import type { Replica, ReplicaWorker } from '../replica.js'
import { tryCall } from '../requests.js'
import { isQuorum, type Placement } from '../ring/ring.js'
import { EVERY_RANGE } from '../ring/vnodes.js'
import { TOMBSTONES } from '../storage/range-digest.js'
import { FLOOR } from '../storage/range-metadata.js'
import { agreeOnWatermarks } from './gc-watermark.js'
import { holds, pull, type VersionedRange, versionedRangesOf } from './range-sync.js'

const ROUNDS_APART_MS = 30_000
/** This many tombstones are not worth a new epoch, unless the watermark can rise. */
const FEW_TOMBSTONES = 16
const PAGE_KEYS = 512
const CONCURRENCY = 8
const CALL_OPTIONS = { timeout: 600_000 }

export async function collectTombstones(worker: ReplicaWorker): Promise<never> {
  const kept = new Map<number, number>()
  for (;;) {
    await idle(worker.self, ROUNDS_APART_MS)
    await collectOnce(worker, kept)
  }
}

/**
 * One round of GC. `kept` has each range's count of tombstones after its last round. Without a new
 * watermark, a range is collected again only once that count has doubled.
 */
export async function collectOnce(worker: ReplicaWorker, kept: Map<number, number>): Promise<void> {
  const { storage, view, member } = worker.replica
  await dropImplied(worker.replica)
  const { ring } = storage
  if (ring === undefined) return
  const countOf = (range: number): number => storage.digests.count(range, TOMBSTONES)
  const isOwn = (range: number): boolean => routeOf(view, range)?.member === member
  const own = EVERY_RANGE.filter((range) => countOf(range) > 0 && isOwn(range))
  const watermarks = await agreeOnWatermarks(worker, ring, own)
  const watermarkOf = (range: number): number => watermarks.get(range) ?? 0
  const grown = own.filter((range) => countOf(range) > 2 * (kept.get(range) ?? 0) + FEW_TOMBSTONES)
  const due = new Set([...watermarks.keys(), ...grown])
  for (const placement of ring.state.placements) {
    const scopes = versionedRangesOf(placement).filter(([range]) => due.has(range))
    if (placement.move !== undefined || scopes.length === 0) continue
    if (!(await collect(worker, placement, scopes, watermarkOf))) continue
    for (const [range] of scopes) kept.set(range, countOf(range))
  }
}

async function collect(
  worker: ReplicaWorker,
  placement: Placement,
  scopes: readonly VersionedRange[],
  watermarkOf: (range: number) => number,
): Promise<boolean> {
  const { self, replica } = worker
  const { storage, view, coordinator, member } = replica
  const stillHeld = (): boolean => scopes.every((scope) => holds(storage, scope))
  if (!stillHeld()) return false
  const epochs = scopes.map(([range]) => coordinator.reserveEpoch(range))
  await Promise.all(epochs.map(({ allReplied }) => allReplied))
  const promised = placement.replicas.filter((one) =>
    epochs.every(({ prepare }) => prepare.agreed.includes(one)),
  )
  if (!promised.includes(member) || !isQuorum(placement, promised)) return false
  for (const other of promised) {
    if (other !== member && !(await pull(worker, other, scopes))) return false
  }
  if (!stillHeld()) return false
  for (const { range, number } of epochs) storage.raiseFloor(range, number, watermarkOf(range))
  const request = { source: member, scopes }
  const others = placement.replicas.filter((other) => other !== member && view.statuses.has(other))
  const taken = await Promise.all(
    others.map((other) => tryCall(self, replica.pidOf(other), 'floors', request, CALL_OPTIONS)),
  )
  if (!taken.every(Boolean)) replica.noteMiss()
  await dropImplied(replica)
  return true
}

export async function adoptFloors(
  replica: Replica,
  source: string,
  scopes: readonly VersionedRange[],
): Promise<boolean> {
  const pulled = await pull({ self: replica.actor, replica }, source, scopes)
  await dropImplied(replica)
  return pulled
}

async function dropImplied(replica: Replica): Promise<void> {
  const { storage, clearedFloors } = replica
  const floors = EVERY_RANGE.map((range) => storage.metadata(range, FLOOR))
  const due = EVERY_RANGE.filter((range) => floors[range] !== (clearedFloors.get(range) ?? 0))
  // Tombstones are listed from the disk. After this flush, `merge` stores no implied one.
  if (due.length === 0 || !(await storage.flushed())) return
  await runConcurrently(CONCURRENCY, due, async (range) => {
    const cleared = await dropImpliedOf(replica, range)
    if (cleared) clearedFloors.set(range, floors[range] as number)
    return cleared
  })
}

async function dropImpliedOf(replica: Replica, range: number): Promise<boolean> {
  const { storage, activity, actor } = replica
  for (let from: string | undefined = ''; from !== undefined; await idle(actor, 0)) {
    const keys: string[] = storage.keys('tombstones', range, from, PAGE_KEYS + 1)
    from = keys[PAGE_KEYS]
    for (const key of keys) {
      const record = storage.record(range, key)
      if (record === undefined || !storage.isImplied(range, record)) continue
      storage.remove(range, key)
      activity.counters.collected++
    }
    if (!(await storage.flushed())) return false
  }
  return true
}
