// Services: processes of the node that an application starts on first use, such as the KV's server.

import { type Child, child } from './child.js'
import { defineSupervisor } from './supervisor.js'

/**
 * Gives a service a supervisor of its own that never gives up, so that a service which keeps
 * crashing cannot use up the restarts of the node's root supervisor and stop the node.
 */
export function superviseService(service: Child): Child {
  const backoff = { min: 10, max: 5000 }
  const maxRestarts = Number.POSITIVE_INFINITY
  return child(defineSupervisor({ name: 'service', maxRestarts, backoff, children: [service] }))
}
