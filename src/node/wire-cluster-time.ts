import { actorOf } from '../actor/context.js'
import { child } from '../behaviours/child.js'
import { defineServer } from '../behaviours/server.js'
import { ClusterTime } from '../cluster/cluster-time.js'
import { Store } from '../store/store.js'
import type { Assembly } from './assembly.js'

const ClusterTimeServer = defineServer({
  name: 'cluster time',
  init: (time: ClusterTime, self) => time.open(actorOf(self)),
  handlers: {},
})

/** Provides `ClusterTime`. */
export async function wireClusterTime({ runtime, supervise }: Assembly): Promise<void> {
  const time = new ClusterTime(runtime, () => runtime.service(Store).status().voters)
  await supervise(child(ClusterTimeServer, runtime.provide(ClusterTime, time)))
}
