// What this node has asked of the store and waits for. It outlasts the driver and any cluster.

import type { Runtime } from '../../../actor/runtime.js'
import { inSlices } from '../../../actor/scheduling/slices.js'
import type { MemberId } from '../../../raft/configuration.js'
import type { LogEntry } from '../../../raft/log.js'
import { HAS_DATA_KEY } from '../../bookkeeping.js'
import { recover } from '../../retry.js'
import type { LeaseId, Listing, StoreObserver } from '../../store.js'
import type { Cluster } from '../member-status.js'
import type { MemberMessage } from '../messages.js'
import { PUT, TRANSACT } from '../state/commands.js'
import type { StoreState } from '../state/state.js'
import { Proposals } from './proposals.js'
import { Questions } from './read-index.js'
import { Watches } from './watches.js'

/** Sees what Raft's invariants are about, so that a test can check them across nodes. */
export interface Witness {
  elected(cluster: Cluster, term: number, leader: MemberId): void
  sent(cluster: Cluster, from: MemberId, to: MemberId, message: MemberMessage): void
  applied(cluster: Cluster, index: number, entry: LogEntry): void
}

export class Client {
  readonly proposals: Proposals
  readonly questions: Questions
  readonly watches: Watches
  readonly observers = new Set<StoreObserver>()
  witness: Witness | undefined
  /** The node keeps data of its cluster outside the store. */
  hasData = false
  readonly #runtime: Runtime

  constructor(runtime: Runtime) {
    this.#runtime = runtime
    this.proposals = new Proposals(runtime, runtime.origin.incarnation)
    this.questions = new Questions(runtime)
    this.watches = new Watches(runtime)
  }

  /** Lists `state` as it is now. A watch can begin at the listing's revision when it resolves. */
  list(state: StoreState, prefix: string): Promise<Listing> {
    const release = this.watches.retain(state.revision)
    const listing = inSlices(this.#runtime, state.list(prefix))
    return listing.finally(() => this.#runtime.env.clock.setImmediate(release))
  }

  noteData(): void {
    this.hasData = true
    this.#putDataKey().catch((error) => recover(this.#runtime, error).then(() => this.noteData()))
  }

  expiring(lease: LeaseId): void {
    for (const observer of [...this.observers]) observer.expiring(lease)
  }

  /** The node's leases are void from now on, and so are the writes that may rest on them. */
  moved(): void {
    this.proposals.close()
    for (const observer of [...this.observers]) observer.replaced()
    this.questions.startOver()
    // A rebuild may have lost the key.
    if (this.hasData) this.noteData()
  }

  /** The node has no copy of the store any more. */
  abandon(): void {
    this.moved()
    this.watches.restart(undefined)
  }

  close(): void {
    this.proposals.close()
    this.questions.close()
  }

  async #putDataKey(): Promise<void> {
    const limit = { at: Number.POSITIVE_INFINITY }
    await this.proposals.add(
      [TRANSACT, [], [[PUT, HAS_DATA_KEY, new Uint8Array(), null]], []],
      limit,
    )
  }
}
