// Every file in workloads/ is a workload, named after the file. Its default export has:
//
//   create(chaos)  Called once for a seed, before any node starts (chaos.js has what `chaos` offers).
//                  It returns an object with any of these:
//     started(node)  A node has started, for the first time or again. Start the work on it here.
//     check()        Throws if an invariant is broken. Called throughout, and before each fault.
//     settle()       The faults and loops are over, and all nodes run and reach each other. Resolves
//                    once they agree and have made progress; throws otherwise.
//     conclude()     All workloads have settled. For checks that another one's writes would upset.
//   always         It is part of every seed's mix. For one that only watches.
//   needsDisk      It runs only on clusters that have disks.
//   exposes        Behaviours that every node exposes.
//   real(cluster)  An experiment on OS processes, for `--real`. See ../support/real-cluster.js.

import { readdirSync } from 'node:fs'
import { basename } from 'node:path'

const folder = new URL('workloads/', import.meta.url)

export const WORKLOADS = await Promise.all(
  readdirSync(folder)
    .filter((file) => file.endsWith('.js'))
    .sort()
    .map(async (file) => ({
      name: basename(file, '.js'),
      ...(await import(new URL(file, folder))).default,
    })),
)
