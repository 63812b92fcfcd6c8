import type { Runtime } from '../actor/runtime.js'
import type { Deadline } from '../actor/scheduling/deadline.js'
import { within } from '../actor/scheduling/deadline.js'
import type { Folder } from '../env/env.js'
import { blockedBy } from '../store/errors.js'
import { PeerOptions } from '../store/peer-options.js'
import type { Store } from '../store/store.js'
import { Locks } from './locks.js'
import { NodeLease } from './node-lease.js'
import { noteLease, readLeaseNote, revokeNotedLease } from './previous-lease.js'
import { SharedValues } from './shared-values.js'

/** What is written once on top of the store, whichever store that is. */
export class Coordination {
  readonly store: Store
  readonly lease: NodeLease
  readonly names: Locks
  readonly leaders: Locks
  readonly shared: SharedValues
  readonly #runtime: Runtime
  /** Resolves once the names of the node's earlier run are free. */
  #tidied: Promise<void> | undefined

  constructor(runtime: Runtime, store: Store, leaseMs: number) {
    this.#runtime = runtime
    this.store = store
    this.lease = new NodeLease(runtime, store, leaseMs)
    this.names = new Locks(runtime, store, this.lease, { prefix: 'names/', reacquire: true })
    this.leaders = new Locks(runtime, store, this.lease, { prefix: 'leaders/', reacquire: false })
    this.shared = new SharedValues(runtime, store)
  }

  /** Ends the lease of the run that had this folder before, and lets the next run do the same. */
  async resume(folder: Folder): Promise<void> {
    const note = await readLeaseNote(folder)
    if (note !== undefined) this.#tidied = revokeNotedLease(this.#runtime, this.store, folder, note)
    this.lease.granted = (lease) => noteLease(this.#runtime, this.store, folder, lease)
  }

  /** The default timeout of what must outlast a failover. */
  get failoverMs(): number {
    return this.#runtime.service(PeerOptions).failoverMs
  }

  /** Resolves once the store can commit, and this node knows its names, leaders and values. */
  async ready(limit: Deadline): Promise<void> {
    await this.store.ready(limit)
    if (this.#tidied !== undefined) {
      await within(this.#runtime, limit, this.#tidied, () =>
        blockedBy(this.#runtime, 'the node is still freeing the names of its earlier run'),
      )
    }
    for (const { cache: mirror } of [this.names, this.leaders, this.shared])
      await mirror.untilListed(limit)
  }

  close(): Promise<void> {
    for (const { cache: mirror } of [this.names, this.leaders, this.shared]) mirror.close()
    return this.lease.close()
  }
}
