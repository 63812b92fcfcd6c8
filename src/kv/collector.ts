// Drops tombstones once nothing that they hide can come back. A range's first replica:
//
//   1. takes a new epoch that all replicas promise, so that no write of a lower one is accepted;
//   2. pulls from each of them and has each pull from it, so that all have the same lower records;
//   3. makes sure that no member has a write at ONE for the range in its outbox, since that may have
//      been shared already, and sharing it again would undo a later delete;
//   4. has all of them make the epoch their floor. They refuse lower records from then on, and so no
//      longer need the tombstones below it.
//
// It leaves ranges alone while they move, and a member that returns to a range begins it empty.

import { rest } from './bell.js'
import { EVERY_RANGE } from './points.js'
import { isIn, pull, type Scope, scopesOf } from './pull.js'
import { epochOf, isTombstone } from './record.js'
import type { Replica } from './replica.js'
import { tryCall } from './requests.js'
import type { Placement, Ring } from './ring.js'
import { FLOOR, type Storage } from './storage.js'
import { TOMBSTONES, UNSHARED } from './tally.js'
import { inLanes, type Worker } from './worker.js'

const ROUNDS_APART_MS = 30_000
const PAGE_KEYS = 512
const LANES = 8
const PATIENCE = { timeout: 600_000 }

export async function collectTombstones(worker: Worker): Promise<never> {
  const { self, replica } = worker
  const { storage, view } = replica
  for (;;) {
    await rest(self, ROUNDS_APART_MS)
    await dropBelowFloors(replica)
    const { ring } = storage
    if (ring === undefined || storage.tally.total(TOMBSTONES) === 0) continue
    if (!witnessesOf(ring).every((member) => view.cards.has(member))) continue
    for (const placement of ring.state.placements) {
      if (placement.move === undefined) await collect(worker, ring, placement)
    }
  }
}

/** The members that may have something in their outbox. */
function witnessesOf({ state: { members } }: Ring): string[] {
  return Object.keys(members).filter((member) => members[member]?.state !== 'gone')
}

async function collect(worker: Worker, ring: Ring, placement: Placement): Promise<void> {
  const { self, replica } = worker
  const { storage, coordinator, member } = replica
  const ask = <T>(to: string, method: string, arg?: unknown): Promise<T | undefined> =>
    tryCall<T>(self, replica.pidOf(to), method, arg, PATIENCE)
  const scopes = scopesOf(placement).filter(
    ([range]) => ring.orderOf(range)[0] === member && storage.tally.count(range, TOMBSTONES) > 0,
  )
  if (scopes.length === 0) return
  const others = placement.replicas.filter((other) => other !== member)
  const tenures = scopes.map(([range]) => coordinator.renew(range))
  await Promise.all(tenures.map(({ heardByAll }) => heardByAll))
  if (
    !tenures.every(
      ({ fence, placement: { since } }) => fence.unanimous && since === placement.since,
    )
  )
    return
  for (const other of others) if (!(await pull(worker, other, scopes))) return
  for (const other of others) if (!(await ask(other, 'pull', { source: member, scopes }))) return
  for (const tenure of tenures) tenure.clean = true
  const busy = await Promise.all(witnessesOf(ring).map((one) => ask<number[]>(one, 'unshared')))
  const floors = scopes.flatMap((scope, index): Floor[] =>
    busy.every((ranges) => ranges?.includes(scope[0]) === false)
      ? [{ scope, epoch: tenures[index]?.epoch as number }]
      : [],
  )
  await Promise.all(placement.replicas.map((voter) => ask(voter, 'floors', floors)))
}

export interface Floor {
  readonly scope: Scope
  readonly epoch: number
}

/** The ranges for which the outbox has something, or may have after a power cut. */
export async function unsharedRanges(storage: Storage): Promise<number[] | undefined> {
  const ranges = EVERY_RANGE.filter((range) => storage.tally.count(range, UNSHARED) > 0)
  return (await storage.flushed()) ? ranges : undefined
}

export function raiseFloors(replica: Replica, floors: readonly Floor[]): Promise<void> {
  const { storage } = replica
  for (const { scope, epoch } of floors) {
    if (isIn(storage, scope)) storage.raise(scope[0], FLOOR, epoch)
  }
  return dropBelowFloors(replica)
}

async function dropBelowFloors(replica: Replica): Promise<void> {
  const { storage, clearedFloors } = replica
  const floors = EVERY_RANGE.map((range) => storage.mark(range, FLOOR))
  const due = EVERY_RANGE.filter((range) => floors[range] !== (clearedFloors.get(range) ?? 0))
  // Tombstones are listed from the disk, and none below a floor comes after the floor is there.
  if (due.length === 0 || !(await storage.flushed())) return
  await inLanes(LANES, due, async (range) => {
    const cleared = await dropBelow(replica, range, floors[range] as number)
    if (cleared) clearedFloors.set(range, floors[range] as number)
    return cleared
  })
}

async function dropBelow(replica: Replica, range: number, floor: number): Promise<boolean> {
  const { storage, activity, actor } = replica
  for (let from: string | undefined = ''; from !== undefined; await rest(actor, 0)) {
    // The range may have left and come back.
    if (storage.mark(range, FLOOR) < floor) return false
    const keys: string[] = storage.keys('tombstones', range, from, PAGE_KEYS + 1)
    from = keys[PAGE_KEYS]
    for (const key of keys) {
      const record = storage.record(range, key)
      if (record === undefined || !isTombstone(record) || epochOf(record) >= floor) continue
      storage.remove(range, key)
      activity.counters.collected++
    }
    if (!(await storage.flushed())) return false
  }
  return true
}
