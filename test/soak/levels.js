// Whether what a soak sampled has levelled off.
//
// The first third of the rounds is for warming up: code is compiled, and the store's bounded
// histories fill. Of each later third the lowest sample counts, since garbage, rejoining nodes and
// logs that await compaction add to a sample, and only a leak lifts the floor. From the middle third
// to the last, a floor may rise by its `slack`, and by `perOperation` for each transfer in between,
// since an operation is kept for a day. What has a `ceiling` instead may grow up to it. One such is the
// store's record of broadcasts, which the KV's ring takes hours to fill: what `holdsBroadcasts` may
// rise by as much as that did after the first third.

const KIB = 1024
const MIB = 1024 * KIB

const RULES = {
  heap: { slack: 768 * KIB, perOperation: 450 },
  code: { slack: 2 * MIB },
  // The log in memory swings between 4 and 8 MiB, and no sample need hit its lowest point.
  buffers: { slack: 2 * MIB, perOperation: 100, holdsBroadcasts: true },
  rss: { slack: 24 * MIB, perOperation: 1000 },
  handles: { slack: 4 },
  descriptors: { slack: 4 },
  processes: { slack: 10 },
  timers: { slack: 15 },
  storeKeys: { slack: 15 },
  // Each of the three leaders has up to 100 commits after its snapshot.
  leaderKeys: { ceiling: 330 },
  broadcasts: { ceiling: 9 * MIB },
  watchers: { slack: 4 },
  // Compacted at 8 MiB, and rotated at 256 MiB.
  raftLog: { ceiling: 9 * MIB },
  textLog: { ceiling: 256 * MIB },
  // The slack is for the leaders' commits, which come and go.
  snapshot: { slack: 512 * KIB, perOperation: 300, holdsBroadcasts: true },
  kvFile: { slack: MIB },
  otherFiles: { slack: 4 * KIB },
  // It holds up to two minutes of history, of which faults leave more or less.
  etcdFile: { slack: 2 * MIB, perOperation: 450, holdsBroadcasts: true },
}

/** What a node that was killed starts afresh, so that its samples are of different ages. */
const OF_A_LIFE = ['heap', 'code', 'buffers', 'rss']

/** Gives rows of `{ name, measure, first, middle, last, most, ok }`. */
export function judgeLevels(samples, spared) {
  const third = Math.floor(samples.length / 3)
  const thirds = [samples.slice(0, third), samples.slice(-2 * third, -third), samples.slice(-third)]
  const operations = thirds[2].at(-1).operations - thirds[1].at(-1).operations
  const keptBy = (rows) => rows.at(-1).of[spared[0]].broadcasts
  const broadcasts = keptBy(thirds[2]) - keptBy(thirds[0])
  const measuresOf = (name) =>
    Object.keys(samples[0].of[name]).filter(
      (each) => spared.includes(name) || !OF_A_LIFE.includes(each),
    )
  return Object.keys(samples[0].of).flatMap((name) =>
    measuresOf(name).map((measure) => {
      const values = (rows) => rows.map((row) => row.of[name][measure])
      const [first, middle, last] = thirds.map((rows) => Math.min(...values(rows)))
      const { slack, perOperation = 0, holdsBroadcasts, ceiling } = RULES[measure]
      const promised = perOperation * operations + (holdsBroadcasts ? broadcasts : 0)
      const most = ceiling ?? middle + slack + promised
      const judged = ceiling === undefined ? last : Math.max(...values(samples))
      return { name, measure, first, middle, last, most, ok: judged <= most }
    }),
  )
}
