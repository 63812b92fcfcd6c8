// Services: processes of the node that an application starts on first use, such as the KV's server.

import type { BaseContext } from '../actor/context.js'
import type { ProcessId } from '../actor/pid.js'
import { type Child, child } from './child.js'
import { defineSupervisor } from './supervisor.js'

export class Services {
  readonly #system: BaseContext
  readonly #root: ProcessId

  /** `root` is the supervisor of the node's own processes. */
  constructor(system: BaseContext, root: ProcessId) {
    this.#system = system
    this.#root = root
  }

  /**
   * Starts the service in a later task, and restarts it whenever it ends, until the node stops. Its
   * own supervisor never gives up, so its crashes cannot use up the root's restarts.
   */
  start(service: Child): void {
    const supervisor = defineSupervisor({
      name: 'service',
      maxRestarts: Number.POSITIVE_INFINITY,
      backoff: { min: 10, max: 5000 },
      children: [service],
    })
    this.#system.cast(this.#root, 'startChild', child(supervisor))
  }
}
