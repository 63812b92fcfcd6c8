// What tools show of the operations. It comes from one node's mirrors, and needs no majority.

import { atOnce, type Entry, type Runtime } from '../../../kit/index.js'
import { newest } from '../client/listing.js'
import { type Counts, Ledger } from '../manager/cache.js'
import { FULL } from '../storage/keys.js'
import { decodeRecord } from '../storage/record.js'
import type { ManagerStatus, OperationStatus } from '../types.js'
import { statusOf } from './status.js'

export interface Overview {
  readonly managers: ManagerStatus[]
  /** Of all that the cluster keeps. */
  readonly counts: Counts
  readonly bytes: number
  /** Whether submissions are refused because `bytes` is over the managers' capacity. */
  readonly full: boolean
  /** Newest first. */
  readonly latest: OperationStatus[]
}

/** `undefined` on a node that has never run a manager. */
export function overviewOf(runtime: Runtime, latest = 50): Overview | undefined {
  const ledger = runtime.lookUp(Ledger)
  if (ledger === undefined) return undefined
  const { open, ended, reservations, roster } = ledger
  const describe = (id: string): OperationStatus => {
    const { value } = (ended.get(id) ?? open.get(id)) as Entry
    return statusOf(runtime, id, decodeRecord(runtime, value), reservations.holder(id), roster)
  }
  // Roughly newest first, so that most are passed over after one comparison.
  const all = latest === 0 ? [] : [...ended.keys(), ...open.keys()].reverse()
  const ids = atOnce(newest(all, latest))
  return {
    managers: roster.describe(reservations.list()),
    counts: { ...ledger.counts },
    bytes: ledger.bytes,
    full: ledger.mirror.get(FULL) !== undefined,
    latest: ids.reverse().map(describe),
  }
}
