// This node's requests and watches. They outlast a crash of the driver and a move between clusters.

import type { Runtime } from '../../../actor/runtime.js'
import { NO_DEADLINE } from '../../../actor/scheduling/deadline.js'
import { inSlices } from '../../../actor/scheduling/slices.js'
import { HAS_DATA_KEY } from '../../bookkeeping.js'
import { retry } from '../../retry.js'
import type { LeaseId, Listing, StoreObserver } from '../../store.js'
import { PUT, type StoreCommand, TRANSACT } from '../state/commands.js'
import type { StoreState } from '../state/state.js'
import { Proposals } from './proposals.js'
import { LeaderQueries } from './read-index.js'
import { Watches } from './watches.js'

export class LocalClient {
  readonly proposals: Proposals
  readonly queries: LeaderQueries
  readonly watches: Watches
  readonly observers = new Set<StoreObserver>()
  /** The node keeps data of its cluster outside the store. */
  hasData = false
  readonly #runtime: Runtime

  constructor(runtime: Runtime) {
    this.#runtime = runtime
    this.proposals = new Proposals(runtime)
    this.queries = new LeaderQueries(runtime)
    this.watches = new Watches(runtime)
  }

  /** Lists `state` as it is now. A watch can begin at the listing's revision when it resolves. */
  list(state: StoreState, prefix: string): Promise<Listing> {
    const release = this.watches.retain(state.revision)
    const listing = inSlices(this.#runtime, state.list(prefix))
    return listing.finally(() => this.#runtime.env.clock.setImmediate(release))
  }

  markHasData(): void {
    this.hasData = true
    const command: StoreCommand = [TRANSACT, [], [[PUT, HAS_DATA_KEY, new Uint8Array(), null]], []]
    const put = () => this.proposals.add(command, NO_DEADLINE)
    void retry(this.#runtime, () => true, put)
  }

  /** The node has a new state, from a snapshot or its WAL, and so skips the log before that. */
  restored(state: StoreState): void {
    state.changed = (revision, changes) => this.watches.changed(revision, changes)
    this.proposals.failInFlight()
    this.watches.restart(state.revision)
  }

  /** Must be called before this node stores or acknowledges the lease's expiry. */
  expiring(lease: LeaseId): void {
    for (const observer of [...this.observers]) observer.expiring(lease)
  }

  /** The node is in another cluster now. Its leases are void, and so are its pending writes. */
  storeReplaced(): void {
    this.proposals.close()
    for (const observer of [...this.observers]) observer.replaced()
    this.queries.startOver()
    // A rebuild may have lost `HAS_DATA_KEY`.
    if (this.hasData) this.markHasData()
  }

  /** The node has no copy of the store any more. */
  abandon(): void {
    this.storeReplaced()
    this.watches.restart(undefined)
  }

  close(): void {
    this.proposals.close()
    this.queries.close()
  }
}
