// Reads and writes at ONE, which one replica serves alone, and hinted handoff.
//
// The replica stores a write at ONE as a hint, and keeps it until the key's coordinator has written
// it to a quorum, even if the range has moved away meanwhile. A hint has a time but no epoch, and
// wins over any record with an earlier time. A change of coordinator therefore cannot lose it.

import { runAs } from '../../../kit/index.js'
import { idle } from '../background.js'
import { routeOf } from '../client/routing.js'
import type { Replica, ReplicaWorker } from '../replica.js'
import { effectOf, isRefusal, type KvAnswer, type KvRequest } from '../requests.js'
import { EVERY_RANGE } from '../ring/vnodes.js'
import { HINTS } from '../storage/range-digest.js'
import { makeRecord, timeOf, valueIn } from '../storage/record.js'

const HANDOFF_TIMEOUT_MS = 5000
const PAGE_KEYS = 512
const PAGE_BYTES = 16 * 2 ** 20
const ROUNDS_APART_MS = 20
const RETRY_MS = 500

export async function serveAtOne(replica: Replica, request: KvRequest): Promise<KvAnswer> {
  const refusal = replica.admit()
  if (refusal !== undefined) return refusal
  const { storage, runtime } = replica
  const { range, key } = request
  const { name } = runtime.origin
  if (!storage.heldPlacement(range)?.replicas.includes(storage.member) || storage.congested) {
    return { code: 'again', detail: `no replica answered: ${name} cannot serve the key now` }
  }
  const { answer, write } = effectOf(request, valueIn(storage.latest(range, key)), runtime)
  const record = write && makeRecord(0, storage.nextTime(), write)
  if (record !== undefined) storage.addHint(range, key, record)
  if (!(await storage.flushed())) {
    const detail = `no replica stored it: the disk is full on ${name}`
    if (record === undefined) return { code: 'again', detail }
    replica.activity.record(request, { code: 'refused', detail })
    return { code: 'refused', detail }
  }
  // The handoff starts before the answer, so that the client's next request finds the write at the
  // coordinator.
  if (record !== undefined) runAs(replica.actor, () => handOff(replica, range, key, record))
  replica.activity.record(request, answer)
  return answer
}

/** Hands off the hints that are left after a restart, or after a first try that failed. */
export async function handOffHints({ self, replica }: ReplicaWorker): Promise<never> {
  const { storage, view, changed } = replica
  const isReady = (range: number): boolean =>
    storage.digests.count(range, HINTS) > 0 && routeOf(view, range) !== undefined
  for (;;) {
    await changed.wait(self, 'hints', () => EVERY_RANGE.some(isReady))
    const progressed = await handOffPage(replica, EVERY_RANGE.filter(isReady))
    await idle(self, progressed ? ROUNDS_APART_MS : RETRY_MS)
  }
}

/** Resolves with whether any hint was handed off. */
async function handOffPage(replica: Replica, ranges: readonly number[]): Promise<boolean> {
  const { storage } = replica
  const handoffs: Promise<boolean>[] = []
  let bytes = 0
  for (const range of ranges) {
    for (const key of storage.keys('hints', range, '', Math.ceil(PAGE_KEYS / ranges.length))) {
      const record = bytes < PAGE_BYTES ? storage.hint(range, key) : undefined
      if (record === undefined) continue
      bytes += record.length
      handoffs.push(handOff(replica, range, key, record))
    }
  }
  return (await Promise.all(handoffs)).includes(true)
}

async function handOff(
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
    ms: HANDOFF_TIMEOUT_MS,
    hops: 0,
  })
  if (!replica.actor.isLive()) return false
  if (isRefusal(answer)) replica.retryHints()
  else replica.storage.removeHint(range, key, timeOf(value))
  replica.changed.notify('progress')
  return !isRefusal(answer)
}
