// What a member reports about itself. It needs no disk access. The field names are the wire format.

import type { Replica } from '../replica.js'
import { newcomersOf } from '../ring/ring.js'
import { nameOf } from '../ring/vnodes.js'
import { HINTS, KEYS, TOMBSTONES } from '../storage/range-digest.js'
import { statusOf } from './inspection.js'
import type { KvReport } from './kv-report.js'

export interface MemberReport {
  readonly keys: number
  readonly tombstones: number
  /** The hints: writes at ONE that have not been handed off yet. */
  readonly unshared: number
  readonly diskFull: boolean
  readonly counters: Replica['activity']['counters']
  /** Of the ranges that are moving to the member: how many it has copied, and its keys in them. */
  readonly incoming: { readonly done: number; readonly keys: number }
}

export function reportOf({ storage, activity, copied, diskFull, member }: Replica): MemberReport {
  const { digests, ring } = storage
  const incoming = (ring?.state.placements ?? [])
    .filter((placement) => newcomersOf(placement).includes(member))
    .flatMap(({ ranges }) => ranges)
  return {
    keys: digests.total(KEYS),
    tombstones: digests.total(TOMBSTONES),
    unshared: digests.total(HINTS),
    diskFull,
    counters: { ...activity.counters },
    incoming: {
      done: incoming.filter((range) => copied.has(range)).length,
      keys: incoming.reduce((sum, range) => sum + digests.count(range, KEYS), 0),
    },
  }
}

/** The KV's section of a node's report. */
export function kvSection(replica: Replica): KvReport | undefined {
  const { view, member } = replica
  if (view.ring?.state.members[member] === undefined) return undefined
  const own = reportOf(replica)
  const reports = new Map([[member, own]])
  const { ranges, members, moves, stranded } = statusOf(view.ring, view.reached, reports)
  const move = moves.find(({ to }) => to === nameOf(member))
  const listed = members.filter(({ share, up }) => up || share > 0)
  return {
    ranges,
    shares: listed.map(({ name, share, up }) => ({ node: name, share, up })),
    stranded: { share: stranded.ranges / ranges.length, missing: stranded.missing },
    copy: move && { ranges: move.ranges, done: move.done, keys: move.keys },
    keys: own.keys,
    diskFull: own.diskFull,
    counters: own.counters,
  }
}
