// For a far node: a million idle servers, each with a name, under one supervisor.

import { monitorEventLoopDelay } from 'node:perf_hooks'
import { type ActorNode, child, defineServer, defineSupervisor } from 'rookery'

export const CROWD = 1_000_000

const User = defineServer({ name: 'user', init() {}, handlers: {} })

/** Tells the longest time for which the node's event loop has stalled since it started. */
export const Stalls = defineServer({
  name: 'stalls',
  init() {
    const delays = monitorEventLoopDelay({ resolution: 1 })
    delays.enable()
    return delays
  },
  handlers: { longestMs: (delays) => delays.max / 1e6 },
})

export const exposes = [Stalls]

export async function setUp(node: ActorNode): Promise<void> {
  const users = await node.start(defineSupervisor({ name: 'users', children: [] }))
  for (let id = 0; id < CROWD; id++) {
    await node.call(users, 'startChild', child(User, undefined, { name: ['n', 'l', ['user', id]] }))
  }
}
