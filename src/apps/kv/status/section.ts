import type { Replica } from '../replica.js'
import { nameOf } from '../ring/vnodes.js'
import { statusOf } from './inspection.js'
import type { KvReport } from './kv-report.js'
import { reportOf } from './report.js'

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
