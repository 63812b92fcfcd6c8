// Three simulated nodes with the embedded store, for the suites that run on etcd too.

import { overSeeds } from './embedded-store.js'

export { overSeeds }

export function onCluster(body) {
  return overSeeds(3, async (sim) => {
    const nodes = await sim.cluster(3, { logger: false })
    const seeds = nodes.map((node) => node.address)
    await body({
      nodes,
      time: sim,
      isolate: (node) =>
        sim.partition(
          [node],
          nodes.filter((other) => other !== node),
        ),
      heal: () => sim.heal(),
      join: (options) => sim.startNode({ seeds, ...options }),
    })
  })
}
