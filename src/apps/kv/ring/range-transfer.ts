// A member's side of a move. A newcomer first copies the ranges from one replica, while quorums
// stay as they were. Once the move is joint, each future replica pulls the rest from enough of the
// present replicas to intersect every majority. The member announces each finished stage in its
// status, and the ring controller advances the move.

import { deadlineIn } from '../../../kit/index.js'
import { idle, runConcurrently } from '../background.js'
import { pull, versionedRangesOf } from '../repair/range-sync.js'
import type { ReplicaWorker } from '../replica.js'
import { FLOOR, OBSOLETE, WATERMARK } from '../storage/range-metadata.js'
import type { Storage } from '../storage/storage.js'
import { meetsEveryMajority, newcomersOf, type Placement, stageOf, votersOf } from './ring.js'
import { EVERY_RANGE } from './vnodes.js'

const CONCURRENCY = 4
const RETRY_MS = 250
const DELETE_PAGE_KEYS = 4096
const DELETE_PAGE_BYTES = 16 * 2 ** 20

export async function transferRanges(worker: ReplicaWorker): Promise<never> {
  const { self, replica } = worker
  const { storage, caughtUp, member } = replica
  let copying = false
  for (;;) {
    const { ring } = storage
    const placements = ring?.state.placements ?? []
    const due = placements.filter((placement) =>
      (placement.move?.joint ? placement.move.to : newcomersOf(placement)).includes(member),
    )
    const stages = due.map(stageOf)
    for (const stage of caughtUp) if (!stages.includes(stage)) caughtUp.delete(stage)
    const coming = new Set(due.flatMap(({ ranges }) => ranges))
    for (const range of replica.copied) if (!coming.has(range)) replica.copied.delete(range)
    replica.announce()
    const open = due.filter((placement) => !caughtUp.has(stageOf(placement)))
    if (copying !== due.length > 0) {
      copying = !copying
      const { log } = replica.runtime
      if (copying) log.info({ ranges: coming.size }, 'begins to copy KV ranges')
      else log.info({}, 'has no more KV ranges to copy')
    }
    const done = await runConcurrently(CONCURRENCY, open, (placement) => catchUp(worker, placement))
    replica.announce()
    const retryAt = done && !replica.diskFull ? undefined : deadlineIn(replica.runtime, RETRY_MS)
    await replica.changed.wait(self, 'ring', () => storage.ring !== ring, retryAt)
  }
}

async function catchUp(worker: ReplicaWorker, placement: Placement): Promise<boolean> {
  const { replica } = worker
  const { storage, view, member } = replica
  const { replicas, ranges, move } = placement
  if (ranges.some((range) => storage.heldPlacement(range) === undefined)) return false
  const holders = move?.pooling ? votersOf(placement) : replicas
  const pulledFrom = holders.includes(member) ? [member] : []
  const enough = (): boolean => {
    if (move?.pooling) return pulledFrom.length === holders.length
    return move?.joint ? meetsEveryMajority(placement, pulledFrom) : pulledFrom.length > 0
  }
  // Prefer a source that is leaving: its decommission counts the pages that it serves as progress.
  const stays = (source: string): number => Number(view.statuses.get(source)?.intent !== 'leaving')
  const sources = view.vnodes.clockwise(ranges[0] as number, holders)
  for (const source of sources.sort((a, b) => stays(a) - stays(b))) {
    if (enough() || source === member) continue
    const pulled = await pull(worker, source, versionedRangesOf(placement), (range) => {
      replica.copied.add(range)
    })
    if (pulled) pulledFrom.push(source)
  }
  // The member's own copy counts as a source only once the placement is on its disk, since only
  // then does it refuse the coordinators of earlier placements for good.
  const adopted = (storage.ring?.state.version ?? 0) >= placement.since
  if (!enough() || !adopted || !(await storage.flushed())) return false
  replica.caughtUp.add(stageOf(placement))
  replica.announceProgress()
  return true
}

/** Deletes the records of ranges that have moved away. Their hints stay until they are handed off. */
export async function deleteMovedRanges({ self, replica }: ReplicaWorker): Promise<never> {
  const { storage, changed } = replica
  const isObsolete = (range: number): boolean => storage.metadata(range, OBSOLETE) === 1
  for (;;) {
    await changed.wait(self, 'ring', () => EVERY_RANGE.some(isObsolete))
    const obsolete = EVERY_RANGE.filter(isObsolete)
    // Keys are listed from the disk, so whatever was written to these ranges must be there.
    if (!(await storage.flushed())) continue
    deletePage(storage, obsolete)
    replica.clearedFloors.clear()
    if (!(await storage.flushed())) await idle(self, RETRY_MS)
  }
}

function deletePage(storage: Storage, ranges: readonly number[]): void {
  let keys = 0
  let bytes = 0
  for (const range of ranges) {
    for (const key of storage.keys('records', range, '', DELETE_PAGE_KEYS - keys)) {
      bytes += storage.remove(range, key)
      if (++keys === DELETE_PAGE_KEYS || bytes > DELETE_PAGE_BYTES) return
    }
    for (const mark of [FLOOR, WATERMARK, OBSOLETE] as const) storage.setMetadata(range, mark, 0)
  }
}
