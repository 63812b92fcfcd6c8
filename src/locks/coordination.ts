import type { Runtime } from '../actor/runtime.js'
import { type Deadline, within } from '../actor/scheduling/deadline.js'
import type { Folder } from '../env/env.js'
import { blockedBy } from '../store/errors.js'
import type { Store } from '../store/store.js'
import { Locks } from './locks.js'
import { NodeLease } from './node-lease.js'
import { readSavedLease, revokeSavedLease, saveLease } from './previous-lease.js'
import { SharedValues } from './shared-values.js'

/** The node's lease, locks and shared values, which work alike on either store. */
export class Coordination {
  readonly store: Store
  readonly lease: NodeLease
  readonly names: Locks
  readonly leaders: Locks
  readonly shared: SharedValues
  readonly #runtime: Runtime
  /** Resolves once the locks of the node's previous run are free. */
  #previousLeaseRevoked: Promise<void> | undefined

  constructor(runtime: Runtime, store: Store, leaseMs: number) {
    this.#runtime = runtime
    this.store = store
    this.lease = new NodeLease(runtime, store, leaseMs)
    this.names = new Locks(runtime, store, this.lease, { prefix: 'names/', reacquire: true })
    this.leaders = new Locks(runtime, store, this.lease, { prefix: 'leaders/', reacquire: false })
    this.shared = new SharedValues(runtime, store)
  }

  /** Revokes the lease of the previous run in this folder, and saves this run's for the next. */
  async resume(folder: Folder): Promise<void> {
    const saved = await readSavedLease(folder)
    if (saved !== undefined)
      this.#previousLeaseRevoked = revokeSavedLease(this.#runtime, this.store, folder, saved)
    this.lease.onGranted = (lease) => saveLease(this.#runtime, this.store, folder, lease)
  }

  /** Resolves once the store can commit, and this node knows its names, leaders and values. */
  async ready(deadline: Deadline): Promise<void> {
    await this.store.ready(deadline)
    if (this.#previousLeaseRevoked !== undefined) {
      await within(this.#runtime, deadline, this.#previousLeaseRevoked, () =>
        blockedBy(this.#runtime, 'the node is still freeing the names of its earlier run'),
      )
    }
    for (const { cache } of [this.names, this.leaders, this.shared])
      await cache.untilListed(deadline)
  }

  close(): Promise<void> {
    for (const { cache } of [this.names, this.leaders, this.shared]) cache.close()
    return this.lease.close()
  }
}
