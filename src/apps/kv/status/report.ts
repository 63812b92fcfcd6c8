// A member's reply to 'report'. It needs no disk access. The field names are the wire format.

import type { Replica } from '../replica.js'
import { newcomersOf } from '../ring/ring.js'
import { HINTS, KEYS, TOMBSTONES } from '../storage/range-digest.js'
import type { KvCounters } from './activity.js'

export interface MemberReport {
  readonly keys: number
  readonly tombstones: number
  /** The hints: writes at ONE that have not been handed off yet. */
  readonly unshared: number
  readonly diskFull: boolean
  readonly counters: KvCounters
  /** Of the ranges that are moving to the member: how many it has copied, and its keys in them. */
  readonly incoming: { readonly done: number; readonly keys: number }
}

export function reportOf({
  storage,
  activity,
  copied,
  diskFull: full,
  member,
}: Replica): MemberReport {
  const { digests, ring } = storage
  const incoming = (ring?.state.placements ?? [])
    .filter((placement) => newcomersOf(placement).includes(member))
    .flatMap(({ ranges }) => ranges)
  return {
    keys: digests.total(KEYS),
    tombstones: digests.total(TOMBSTONES),
    unshared: digests.total(HINTS),
    diskFull: full,
    counters: { ...activity.counters },
    incoming: {
      done: incoming.filter((range) => copied.has(range)).length,
      keys: incoming.reduce((sum, range) => sum + digests.count(range, KEYS), 0),
    },
  }
}
