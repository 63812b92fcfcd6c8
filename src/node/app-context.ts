// An application's view of its node. docs/internals/kit.md shows how to use it.

import type { Actor } from '../actor/actor.js'
import type { Runtime } from '../actor/runtime.js'
import type { Child } from '../behaviours/child.js'
import { ClusterTime } from '../cluster/cluster-time.js'
import { Peers } from '../cluster/peers.js'
import type { Folder } from '../env/env.js'
import { Reporter } from '../inspection/reporter.js'
import { Coordination } from '../locks/coordination.js'
import type { Locks } from '../locks/locks.js'
import type { NodeLease } from '../locks/node-lease.js'
import { Budget } from '../store/budget.js'
import { PeerOptions } from '../store/peer-options.js'
import type { Store } from '../store/store.js'
import type { Wiring } from './wiring.js'

export function appContext(runtime: Runtime): AppContext {
  return runtime.service(AppContext)
}

export class AppContext {
  /** The cluster's consistent store, embedded or etcd. */
  readonly store: Store
  /** The cluster-wide locks by which leaders are elected. */
  readonly leaders: Locks
  /** The lease under which this node holds all its locks. */
  readonly lease: NodeLease
  readonly peers: Peers
  /** The limit on the data that every node keeps in memory. */
  readonly budget: Budget
  /** The open, locked `dataDir`, in which an application opens its table. */
  readonly folder: Folder | undefined
  /** Starts a process in a later tick, and restarts it whenever it ends, until the node stops. */
  readonly startService: (service: Child) => void
  readonly #runtime: Runtime
  readonly #decommissionHooks = new Set<{ run(): Promise<void> }>()

  constructor({ runtime, folder, startService }: Wiring) {
    const { store, leaders, lease } = runtime.service(Coordination)
    this.store = store
    this.leaders = leaders
    this.lease = lease
    this.peers = runtime.service(Peers)
    this.budget = runtime.service(Budget)
    this.folder = folder
    this.startService = startService
    this.#runtime = runtime
  }

  /** The default timeout of a request that must outlast a failover. */
  get failoverMs(): number {
    return this.#runtime.service(PeerOptions).failoverMs
  }

  /** The time on which most members' wall clocks agree, for whatever falls due or expires. */
  clusterTime(): number {
    return this.#runtime.service(ClusterTime).now()
  }

  /**
   * Adds a section to the node's status report, until `owner` ends. `read` returns plain data, and
   * must be cheap. Asked for the `listings` that only the observer shows, it may return a promise.
   */
  addStatusSection(owner: Actor, name: string, read: (listings: boolean) => unknown): void {
    this.#runtime.service(Reporter).addSection(owner, name, read)
  }

  /** Until `owner` ends, `node.decommission()` first awaits `run`, and fails if that rejects. */
  onDecommission(owner: Actor, run: () => Promise<void>): void {
    const hook = { run, onExit: () => this.#decommissionHooks.delete(hook) }
    this.#decommissionHooks.add(hook)
    owner.addExitHook(hook)
  }

  /** For `node.decommission()`, not for applications. */
  async runDecommissionHooks(): Promise<void> {
    for (const { run } of this.#decommissionHooks) await run()
  }
}
