import type { Runtime } from '../../../kit/index.js'
import { localKvStatus } from './inspection.js'
import type { KvReport } from './kv-report.js'

/** The KV's section of a node's report. */
export function kvSection(runtime: Runtime): KvReport | undefined {
  const status = localKvStatus(runtime)
  const own = status?.members.find(({ counters }) => counters !== undefined)
  if (status === undefined || own === undefined) return undefined
  const { ranges, members, moves, stranded } = status
  const move = moves.find(({ to }) => to === own.name)
  const listed = members.filter(({ share, up }) => up || share > 0)
  return {
    ranges,
    shares: listed.map(({ name, share, up }) => ({ node: name, share, up })),
    stranded: { share: stranded.ranges / ranges.length, missing: stranded.missing },
    copy: move && { ranges: move.ranges, done: move.done, keys: move.keys },
    keys: own.keys ?? 0,
    diskFull: own.diskFull ?? false,
    counters: own.counters ?? {},
  }
}
