// What a member can say of itself at once.

import type { Replica } from '../replica.js'
import { newcomersOf } from '../ring/ring.js'
import { HINTS, KEYS, TOMBSTONES } from '../storage/range-digest.js'
import type { Counters } from './activity.js'

export interface MemberReport {
  readonly keys: number
  readonly tombstones: number
  /** Writes at ONE that are not on a majority yet. */
  readonly unshared: number
  readonly diskFull: boolean
  readonly counters: Counters
  /** Of the ranges that are moving to it: how many it has copied, and the keys it has of them. */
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
