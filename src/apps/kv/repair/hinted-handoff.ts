// Reads and writes at ONE, which a replica serves alone.
//
// Such a write goes to the replica's outbox, and stays there until the key's coordinator has brought
// it to a majority, also if the replica has been replaced meanwhile. It has a time but no epoch, and
// wins over what was written earlier by that time. So it is not lost to a mere change of coordinator.

import { rest } from '../bell.js'
import { routeOf } from '../client/routing.js'
import type { Replica } from '../replica.js'
import { type Answer, effectOf, isRefusal, type Request } from '../requests.js'
import { EVERY_RANGE } from '../ring/vnodes.js'
import { UNSHARED } from '../storage/range-digest.js'
import { makeRecord, timeOf, valueIn } from '../storage/record.js'
import type { Worker } from '../worker.js'

const SHARE_MS = 5000
const PAGE_KEYS = 512
const PAGE_BYTES = 16 * 2 ** 20
const ROUNDS_APART_MS = 20
const RETRY_MS = 500

export async function serveAlone(replica: Replica, request: Request): Promise<Answer> {
  const { storage, runtime } = replica
  const { range, key } = request
  const { name } = runtime.origin
  if (!storage.holding(range)?.replicas.includes(storage.member) || storage.congested) {
    return { code: 'again', detail: `no replica answered: ${name} cannot serve the key now` }
  }
  const { answer, write } = effectOf(request, valueIn(storage.latest(range, key)), runtime)
  const record = write && makeRecord(0, storage.nextTime(), write)
  if (record !== undefined) storage.addUnshared(range, key, record)
  if (!(await storage.flushed())) {
    const detail = `no replica stored it: the disk is full on ${name}`
    if (record === undefined) return { code: 'again', detail }
    replica.activity.record(request, { code: 'refused', detail })
    return { code: 'refused', detail }
  }
  if (record !== undefined) {
    // Before the answer, so that the client's next request finds it at the coordinator.
    share(replica, range, key, record).catch(
      (error) => replica.actor.isLive() && replica.actor.crash(error),
    )
  }
  replica.activity.record(request, answer)
  return answer
}

/** Shares what is left in the outbox after a restart, or after a first try that failed. */
export async function emptyOutbox({ self, replica }: Worker): Promise<never> {
  const { storage, view, outboxBell } = replica
  for (;;) {
    const heard = outboxBell.rings
    if (storage.tally.total(UNSHARED) === 0) {
      await outboxBell.wait(self, heard)
      continue
    }
    const changes = view.bell.rings
    const ranges = EVERY_RANGE.filter(
      (range) => storage.tally.count(range, UNSHARED) > 0 && routeOf(view, range) !== undefined,
    )
    if (ranges.length === 0) await view.bell.wait(self, changes)
    else await rest(self, (await sharePage(replica, ranges)) ? ROUNDS_APART_MS : RETRY_MS)
  }
}

/** Whether any of it was shared. */
async function sharePage(replica: Replica, ranges: readonly number[]): Promise<boolean> {
  const { storage } = replica
  const shares: Promise<boolean>[] = []
  let bytes = 0
  for (const range of ranges) {
    for (const key of storage.keys('outbox', range, '', Math.ceil(PAGE_KEYS / ranges.length))) {
      const record = bytes < PAGE_BYTES ? storage.unshared(range, key) : undefined
      if (record === undefined) continue
      bytes += record.length
      shares.push(share(replica, range, key, record))
    }
  }
  return (await Promise.all(shares)).includes(true)
}

async function share(
  replica: Replica,
  range: number,
  key: string,
  value: Buffer,
): Promise<boolean> {
  const answer = await replica.serve({
    kind: 'share',
    key,
    range,
    level: 'QUORUM',
    value,
    expected: undefined,
    ms: SHARE_MS,
    hops: 0,
  })
  if (!replica.actor.isLive()) return false
  if (isRefusal(answer)) replica.outboxBell.ring()
  else replica.storage.removeUnshared(range, key, timeOf(value))
  return !isRefusal(answer)
}
