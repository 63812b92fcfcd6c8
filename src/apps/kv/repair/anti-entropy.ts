// Anti-entropy: makes the replicas of a range converge without anyone reading its keys. Replicas
// only diverge when a member comes or goes, the ring changes, or a write misses a replica, and each
// of those changes the membership view. So a member compares its digests with the other replicas'
// after each change of its view, and otherwise every ten minutes. It pulls the ranges that differ.

import { idle } from '../background.js'
import type { ReplicaWorker } from '../replica.js'
import { votersOf } from '../ring/ring.js'
import { FLOOR } from '../storage/range-metadata.js'
import { pull, summariesOf, type VersionedRange, versionedRangesOf } from './range-sync.js'

const QUIET_MS = 500
const RETRY_MS = 5000
const INTERVAL_MS = 600_000
/** Digests also differ while a write is in flight, so a difference is checked twice. */
const RECHECK_MS = 50

export async function runAntiEntropy(worker: ReplicaWorker): Promise<never> {
  const { self, replica } = worker
  const { view } = replica
  for (;;) {
    await idle(self, QUIET_MS)
    const seen = view.changeCount
    let agreed = true
    for (const other of view.reached) {
      if (other !== replica.member && !(await repairFrom(worker, other))) agreed = false
    }
    await view.waitForChange(self, seen, agreed ? INTERVAL_MS : RETRY_MS)
  }
}

async function repairFrom(worker: ReplicaWorker, other: string): Promise<boolean> {
  const { storage, member } = worker.replica
  const shared = (storage.ring?.state.placements ?? [])
    .filter((placement) => [member, other].every((one) => votersOf(placement).includes(one)))
    .flatMap(versionedRangesOf)
  const suspects = await differing(worker, other, shared)
  if (suspects.length === 0) return true
  await idle(worker.self, RECHECK_MS)
  const confirmed = await differing(worker, other, suspects)
  return confirmed.length === 0 || pull(worker, other, confirmed)
}

async function differing(
  worker: ReplicaWorker,
  other: string,
  scopes: VersionedRange[],
): Promise<VersionedRange[]> {
  if (scopes.length === 0) return scopes
  const { storage } = worker.replica
  const before = scopes.map(([range]) => storage.digests.digestOf(range))
  const summaries = await summariesOf(worker, other, scopes)
  return scopes.filter(([range], index) => {
    const { digest, floor = 0 } = summaries?.[index] ?? {}
    if (floor > storage.metadata(range, FLOOR)) return true
    return digest !== before[index] && digest !== storage.digests.digestOf(range)
  })
}
