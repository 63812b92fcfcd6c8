// What tools show of the operations. It comes from one node's cache, and needs no majority.

import { atOnce, type Entry, type Runtime } from '../../../kit/index.js'
import { newest } from '../client/listing.js'
import { OperationsCache, type StateCounts } from '../manager/cache.js'
import { FULL } from '../storage/keys.js'
import { decodeRecord } from '../storage/record.js'
import type { ManagerStatus, OperationStatus } from '../types.js'
import { statusOf } from './status.js'

export interface OperationsOverview {
  readonly managers: ManagerStatus[]
  /** How many operations the cluster keeps, by state. */
  readonly counts: StateCounts
  readonly bytes: number
  /** Whether submissions are refused because `bytes` is over the managers' capacity. */
  readonly full: boolean
  /** Newest first. */
  readonly latest: OperationStatus[]
}

/** `undefined` on a node that has never run a manager. */
export function overviewOf(runtime: Runtime, latest = 50): OperationsOverview | undefined {
  const cache = runtime.lookUp(OperationsCache)
  if (cache === undefined) return undefined
  const { open, ended, reservations, managerTable } = cache
  const describe = (id: string): OperationStatus => {
    const { value } = (ended.get(id) ?? open.get(id)) as Entry
    return statusOf(
      runtime,
      id,
      decodeRecord(runtime, value),
      reservations.holder(id),
      managerTable,
    )
  }
  // Roughly newest first, so that most are passed over after one comparison.
  const all = latest === 0 ? [] : [...ended.keys(), ...open.keys()].reverse()
  const ids = atOnce(newest(all, latest))
  return {
    managers: managerTable.describe(reservations.list()),
    counts: { ...cache.counts },
    bytes: cache.bytes,
    full: cache.watchCache.get(FULL) !== undefined,
    latest: ids.reverse().map(describe),
  }
}
