// Decides which cluster this node is in. It applies the rules of bootstrap.ts, merge.ts and
// unsafe-recovery.ts whenever a status changes, and keeps the timeouts that those rules wait for.

import type { Folder } from '../../../env/env.js'
import { RaftLog, type RaftProposal } from '../../../raft/log.js'
import { PeerOptions } from '../../peer-options.js'
import type { Driver } from '../driver.js'
import { type PeerTable, type StorePeer, voterOf } from '../peer-table.js'
import type { StorePayload } from '../state/commands.js'
import { StoreState } from '../state/state.js'
import { emptyContents, type StoreCopy } from '../store-copy.js'
import { planBootstrap } from './bootstrap.js'
import { decideMerge } from './merge.js'
import { REVISIONS_PER_MS, UnsafeRecovery } from './unsafe-recovery.js'

/** How soon to review again what no status announces, such as a seed that proves to be this node. */
const REVIEW_AGAIN_MS = 250
/** How long a node waits for its own cluster to elect a leader, before it moves to another. */
const MERGE_DELAY_MS = 1000
const LEASE_IDS = 2 ** 48

export interface StoreOptions {
  readonly folder: Folder | undefined
  readonly leaseMs: number
  /** Whether the node listens on a port that an earlier run may have had. */
  readonly fixedPort: boolean
  /** The node receives statuses but joins no cluster, so it gets no copy of the store. */
  joinDeferred?: boolean
}

export class LifecycleController {
  /** When to `review`, if no status changes. */
  deadline = 0
  recovery: UnsafeRecovery | undefined
  readonly #driver: Driver
  readonly #peerTable: PeerTable
  /** By the address of each missing voter, the function that stops dialling it. */
  readonly #dialling = new Map<string, () => void>()
  #reviewedVersion = -1
  #aloneSince: number
  #hasLeft = false
  /** Since when the node has meant to found a cluster, or to leave its own. */
  #intentSince: number | undefined

  constructor(driver: Driver) {
    this.#driver = driver
    this.#peerTable = driver.peerTable
    this.#aloneSince = driver.runtime.env.clock.monotonic()
  }

  /** The node's own status must be up to date. Returns false if nothing was due for review. */
  review(now: number): boolean {
    if (now < this.deadline && this.#reviewedVersion === this.#peerTable.version) return false
    this.deadline = Number.POSITIVE_INFINITY
    if (this.#driver.options.joinDeferred) return false
    this.#reviewedVersion = this.#peerTable.version
    const { copy } = this.#driver
    if (copy === undefined || copy.empty) this.#bootstrap(copy, now)
    else if (!this.#merge(copy, now)) this.#rebuild(copy, now)
    this.#dialMissingVoters()
    return true
  }

  declareLost(names: readonly string[]): void {
    if (this.recovery !== undefined) this.recovery.declared = names
    this.deadline = 0
  }

  close(): void {
    for (const stopDialling of this.#dialling.values()) stopDialling()
  }

  #bootstrap(joining: StoreCopy | undefined, now: number): void {
    const known = this.#driver.options.fixedPort || this.#hasLeft
    const plan = planBootstrap(this.#peerTable, this.#driver.peers, known)
    if (plan.type !== 'found') this.#intentSince = undefined
    if (plan.type === 'join' && plan.cluster.id === joining?.cluster.id) return
    if (joining !== undefined) this.#leave(now)
    if (plan.type === 'join') {
      this.#driver.enter(emptyContents(plan.cluster))
      return
    }
    if (this.#driver.peers.seeds().size > 0) this.deadline = now + REVIEW_AGAIN_MS
    if (plan.type === 'wait' || this.#peerTable.own.status.leaving !== null) return
    this.#intentSince ??= now
    const due = Math.max(this.#intentSince, this.#aloneSince + plan.aloneMs) + plan.afterMs
    if (now < due) this.deadline = Math.min(this.deadline, due)
    else this.#found(plan.founders)
  }

  #found(founders: number | undefined): void {
    const { env } = this.#driver.runtime
    const id = env.uniqueId()
    const founded = Math.max(1, Math.floor(env.clock.now()))
    const voters = [voterOf(this.#peerTable.own)]
    const configuration = founders === undefined ? { voters } : { voters, founders }
    this.#intentSince = undefined
    this.#driver.enter({
      ...emptyContents({ id, origin: id, rebuilds: 0, founded }),
      // With its base at index 1, the log makes every joining node fetch a snapshot of this state.
      log: new RaftLog({ index: 1, term: 0, configuration }),
      state: new StoreState({
        revision: BigInt(founded) * BigInt(REVISIONS_PER_MS),
        lastLease: BigInt(Math.floor(env.random() * LEASE_IDS)),
        leases: [],
      }),
      commit: 1,
    })
  }

  /** Returns whether the node has left its cluster. */
  #merge(copy: StoreCopy, now: number): boolean {
    const { status } = this.#peerTable.own
    const { voters } = copy.raft.log.configuration
    if (status.founding && voters.every((voter) => this.#peerTable.provesGone(voter))) {
      this.#leave(now)
      return true
    }
    const decision = decideMerge(this.#peerTable)
    if (decision.type === 'refuse') this.#refuse(decision.other)
    if (decision.type !== 'leave') {
      this.#intentSince = undefined
      return false
    }
    this.#intentSince ??= now
    const due = this.#intentSince + (decision.delayed ? MERGE_DELAY_MS : 0)
    // A leader's status does not count data in entries that it has yet to apply.
    const unsure = status.standing === 'leading' && copy.mayHaveData()
    if (now < due || unsure) {
      this.deadline = unsure ? now + REVIEW_AGAIN_MS : due
      return false
    }
    const { peer, status: theirs } = decision.other
    const fields = { from: status.cluster?.id, to: theirs.cluster?.id, through: peer.name }
    const { log } = this.#driver.runtime
    if (theirs.standing === 'leading') log.info(fields, 'moves to another cluster')
    else log.warn(fields, 'waits for a cluster that has data on disk, but no leader')
    this.#leave(now)
    return true
  }

  #refuse({ peer, status }: StorePeer): void {
    const { own } = this.#peerTable
    const reason =
      `${own.peer.name} and ${peer.name} are in different clusters (${own.status.cluster?.id} and ` +
      `${status.cluster?.id}), and both have data on disk, so they cannot merge. Correct the ` +
      'seeds, or start the nodes of one side with an empty dataDir'
    this.#driver.runtime.log.error({ peer: peer.name }, reason)
    this.#driver.peers.refuse(peer, reason)
  }

  #leave(now: number): void {
    this.#aloneSince = now
    this.#hasLeft = true
    this.#intentSince = undefined
    this.#driver.leave()
    this.recovery = undefined
  }

  #rebuild(copy: StoreCopy, now: number): void {
    const { env, log } = this.#driver.runtime
    const longestOption = (): number => this.#driver.runtime.service(PeerOptions).longestLeaseEverMs
    this.recovery ??= new UnsafeRecovery(copy, this.#peerTable, longestOption)
    const { recovery } = this
    const step = recovery.review(now)
    if (step === undefined) {
      this.deadline = Math.min(this.deadline, recovery.deadline)
      return
    }
    const lost = this.#peerTable.missing(copy.raft.log.configuration).map(({ name }) => name)
    const configuration = { voters: [voterOf(this.#peerTable.own)] }
    const proposals: RaftProposal<StorePayload>[] = [{ type: 'voters', configuration }]
    if (step === 'rebuild') {
      log.warn({ lost }, 'rebuilds the cluster; what only the lost voters had is lost')
      proposals.push({ type: 'rebuild', revision: recovery.nextRevision(now, env.clock.now()) })
      this.#driver.rebuildAs(recovery.nextCluster(env.uniqueId()))
    } else log.info({ lost }, 'carries on without the other voter, which is gone')
    this.recovery = undefined
    copy.raft.forceNewCluster(proposals, now)
  }

  /** The store dials its voters itself: gossip forgets a node that stays away, or at a restart. */
  #dialMissingVoters(): void {
    const { copy, peers } = this.#driver
    const missing = copy === undefined ? [] : this.#peerTable.missing(copy.raft.log.configuration)
    const addresses = missing
      .flatMap(({ address }) => address ?? [])
      .filter((address) => address !== peers.own.address)
    for (const [address, stopDialling] of this.#dialling) {
      if (addresses.includes(address)) continue
      this.#dialling.delete(address)
      stopDialling()
    }
    for (const address of addresses) {
      if (!this.#dialling.has(address)) this.#dialling.set(address, peers.keepDialling(address))
    }
  }
}
