// Decides which cluster this node is in, from the rules of forming, merging and rebuilding, and
// keeps the clocks that those rules wait on.

import type { Runtime } from '../../../actor/runtime.js'
import type { Peers } from '../../../cluster/peers.js'
import { allVoters, type Configuration } from '../../../raft/configuration.js'
import { Log, type Proposal } from '../../../raft/log.js'
import { PeerOptions } from '../../peer-options.js'
import type { Cluster } from '../member-status.js'
import { type Contact, type Roster, voterOf } from '../peer-table.js'
import { type Contents, emptyContents, type Replica } from '../replica.js'
import { StoreState } from '../state/state.js'
import { planForming } from './bootstrap.js'
import { judgeMeeting } from './merge.js'
import { REVISIONS_PER_MS, Rebuilding } from './unsafe-recovery.js'

/** A seed that turns out to be this node brings no card, so nothing else would prompt a look. */
const LOOK_AGAIN_MS = 250
/** How long a node gives its own cluster to find a leader, when it sees one that has. */
const PATIENCE_MS = 1000
const LEASE_IDS = 2 ** 48

export interface Settings {
  readonly leaseMs: number
  /** Whether it listens on a port that an earlier run may have had. */
  readonly fixedPort: boolean
  /** It follows the cards, but joins no cluster, and so is sent nothing of the store. */
  onlooker: boolean
}

/** The node, as far as these decisions change it. */
export interface Resident {
  readonly replica: Replica | undefined
  enter(contents: Contents): void
  leave(): void
  /** Its replica goes on as the first member of another cluster. */
  refound(cluster: Cluster): void
}

export class Placement {
  /** When to `review`, if no card changes. */
  deadline = 0
  rebuilding: Rebuilding | undefined
  readonly #runtime: Runtime
  readonly #peers: Peers
  readonly #roster: Roster
  readonly #resident: Resident
  readonly #settings: Settings
  readonly #sought = new Map<string, () => void>()
  #reviewedVersion = -1
  #aloneSince: number
  #hasLeft = false
  /** Since when the node has meant to found, or to leave. */
  #intentSince: number | undefined

  constructor(
    runtime: Runtime,
    peers: Peers,
    roster: Roster,
    resident: Resident,
    settings: Settings,
  ) {
    this.#runtime = runtime
    this.#peers = peers
    this.#roster = roster
    this.#resident = resident
    this.#settings = settings
    this.#aloneSince = runtime.env.clock.monotonic()
  }

  /** The node's own card must be up to date. Returns whether there was anything to look at. */
  review(now: number): boolean {
    if (now < this.deadline && this.#reviewedVersion === this.#roster.version) return false
    this.deadline = Number.POSITIVE_INFINITY
    if (this.#settings.onlooker) return false
    this.#reviewedVersion = this.#roster.version
    const { replica } = this.#resident
    if (replica === undefined || replica.empty) this.#form(replica, now)
    else if (!this.#merge(replica, now)) this.#rebuild(replica, now)
    this.#seekVoters()
    return true
  }

  declareLost(names: readonly string[]): void {
    if (this.rebuilding !== undefined) this.rebuilding.declared = names
    this.deadline = 0
  }

  close(): void {
    for (const giveUp of this.#sought.values()) giveUp()
  }

  #form(joining: Replica | undefined, now: number): void {
    const known = this.#settings.fixedPort || this.#hasLeft
    const plan = planForming(this.#roster, this.#peers, known)
    if (plan.type !== 'found') this.#intentSince = undefined
    if (plan.type === 'join' && plan.cluster.id === joining?.cluster.id) return
    if (joining !== undefined) this.#leave(now)
    if (plan.type === 'join') {
      this.#resident.enter(emptyContents(plan.cluster))
      return
    }
    if (this.#peers.seeds().size > 0) this.deadline = now + LOOK_AGAIN_MS
    if (plan.type === 'wait' || this.#roster.own.card.leaving !== null) return
    this.#intentSince ??= now
    const due = Math.max(this.#intentSince, this.#aloneSince + plan.aloneMs) + plan.afterMs
    if (now < due) this.deadline = Math.min(this.deadline, due)
    else this.#found(plan.founders)
  }

  #found(founders: number | undefined): void {
    const { env } = this.#runtime
    const id = env.uniqueId()
    const founded = Math.max(1, Math.floor(env.clock.now()))
    const voters = [voterOf(this.#roster.own)]
    const configuration = founders === undefined ? { voters } : { voters, founders }
    this.#intentSince = undefined
    this.#resident.enter({
      cluster: { id, origin: id, rebuilds: 0, founded },
      // Starting after index 1 makes every newcomer ask for a snapshot, which has the rest of this.
      log: new Log({ index: 1, term: 0, configuration }),
      state: new StoreState({
        revision: BigInt(founded) * BigInt(REVISIONS_PER_MS),
        lastLease: BigInt(Math.floor(env.random() * LEASE_IDS)),
        leases: [],
      }),
      ballot: { term: 0, vote: null },
      commit: 1,
    })
  }

  /** Returns whether the node has left its cluster. */
  #merge(replica: Replica, now: number): boolean {
    const { card } = this.#roster.own
    const { voters } = replica.raft.log.configuration
    if (card.founding && voters.every((voter) => this.#roster.provesGone(voter))) {
      this.#leave(now)
      return true
    }
    const verdict = judgeMeeting(this.#roster)
    if (verdict.type === 'refuse') this.#refuse(verdict.other)
    if (verdict.type !== 'leave') {
      this.#intentSince = undefined
      return false
    }
    this.#intentSince ??= now
    const due = this.#intentSince + (verdict.patience ? PATIENCE_MS : 0)
    // A leader's card does not count what it has yet to apply.
    const unsure = card.standing === 'leading' && replica.mayHaveLastingData()
    if (now < due || unsure) {
      this.deadline = unsure ? now + LOOK_AGAIN_MS : due
      return false
    }
    const { peer, card: theirs } = verdict.other
    const fields = { from: card.cluster?.id, to: theirs.cluster?.id, through: peer.name }
    if (theirs.standing === 'leading') this.#runtime.log.info(fields, 'moves to another cluster')
    else this.#runtime.log.warn(fields, 'waits for a cluster that has data on disk, but no leader')
    this.#leave(now)
    return true
  }

  #refuse({ peer, card }: Contact): void {
    const { own } = this.#roster
    const reason =
      `${own.peer.name} and ${peer.name} are in different clusters (${own.card.cluster?.id} and ` +
      `${card.cluster?.id}), and both have data on disk, so they cannot merge. Correct the ` +
      'seeds, or start the nodes of one side with an empty dataDir'
    this.#runtime.log.error({ peer: peer.name }, reason)
    this.#peers.refuse(peer, reason)
  }

  #leave(now: number): void {
    this.#aloneSince = now
    this.#hasLeft = true
    this.#intentSince = undefined
    this.#resident.leave()
    this.rebuilding = undefined
  }

  #rebuild(replica: Replica, now: number): void {
    const { env, log } = this.#runtime
    const longestOption = (): number => this.#runtime.service(PeerOptions).longestLeaseEverMs
    this.rebuilding ??= new Rebuilding(replica, this.#roster, longestOption)
    const { rebuilding } = this
    const step = rebuilding.review(now)
    if (step === undefined) {
      this.deadline = Math.min(this.deadline, rebuilding.deadline)
      return
    }
    const lost = rebuilding.missing().map(({ name }) => name)
    const configuration: Configuration = { voters: [voterOf(this.#roster.own)] }
    const proposals: Proposal[] = [{ type: 'voters', configuration }]
    if (step === 'carryOn') log.info({ lost }, 'carries on without the other voter, which is gone')
    else {
      log.warn({ lost }, 'rebuilds the cluster; what only the lost voters had is lost')
      proposals.push({ type: 'rebuild', revision: rebuilding.nextRevision(now, env.clock.now()) })
      this.#resident.refound(rebuilding.nextCluster(env.uniqueId()))
    }
    this.rebuilding = undefined
    replica.raft.seize(proposals, now)
  }

  /** Gossip forgets a node that stays away, and knows none after a restart. */
  #seekVoters(): void {
    const configuration = this.#resident.replica?.raft.log.configuration ?? { voters: [] }
    const addresses = allVoters(configuration)
      .filter(({ id }) => this.#roster.find(id) === undefined)
      .flatMap(({ address }) => (address === this.#peers.own.address ? [] : (address ?? [])))
    for (const [address, giveUp] of this.#sought) {
      if (addresses.includes(address)) continue
      this.#sought.delete(address)
      giveUp()
    }
    for (const address of addresses) {
      if (!this.#sought.has(address)) this.#sought.set(address, this.#peers.keepDialling(address))
    }
  }
}
