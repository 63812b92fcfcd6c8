// The Store that needs no set-up: Raft among the nodes themselves.

import type { Actor } from '../../actor/actor.js'
import type { Runtime } from '../../actor/runtime.js'
import { coalesce } from '../../actor/scheduling/coalesce.js'
import { type Deadline, deadlineIn, hasPassed } from '../../actor/scheduling/deadline.js'
import { inSlices } from '../../actor/scheduling/slices.js'
import { ignore } from '../../actor/scheduling/wait.js'
import { Peers } from '../../cluster/peers.js'
import { RookeryError } from '../../env/errors.js'
import { votes } from '../../raft/configuration.js'
import { noQuorum, unknownOutcome } from '../errors.js'
import {
  checkTransaction,
  type Lease,
  type LeaseId,
  type Listing,
  onlyReads,
  Store,
  type StoreObserver,
  type StoreStatus,
  type Transaction,
  type TransactionResult,
  type Watcher,
} from '../store.js'
import { LocalClient } from './client/client.js'
import { Driver } from './driver.js'
import type { StoreOptions } from './lifecycle/controller.js'
import { HasDataFile } from './lifecycle/has-data.js'
import { type Diagnosis, diagnose, forgetTarget } from './lifecycle/remove-member.js'
import { sameCluster } from './member-status.js'
import { type Refusal, StoreMsg } from './messages.js'
import type { StorePeer } from './peer-table.js'
import { commandOf, GRANT, REVOKE } from './state/commands.js'
import { MIN_LEASE_MS } from './state/lessor.js'
import { scanForData } from './store-copy.js'
import { readWal } from './wal/reader.js'

/** How long a stopping node waits to give up its leadership or vote, if the majority is silent. */
const HANDOVER_MS = 750

export class EmbeddedStore extends Store {
  readonly #runtime: Runtime
  readonly #hasDataFile: HasDataFile | undefined
  readonly #options: StoreOptions
  readonly #client: LocalClient
  #driver: Driver | undefined
  /** Settles once a crashed driver has closed the WAL. */
  #released: Promise<void> | undefined
  /** Wakes the driver after this tick, so that one batch takes all of the tick's requests. */
  readonly #wakeAfterTick = coalesce(
    (task) => this.#runtime.env.clock.setImmediate(task),
    () => this.#driver?.wake(),
  )
  #decommissioned = false
  #stopped = false

  constructor(runtime: Runtime, options: StoreOptions) {
    super()
    this.#runtime = runtime
    this.#hasDataFile = options.folder && new HasDataFile(options.folder)
    this.#options = { ...options, leaseMs: Math.max(MIN_LEASE_MS, options.leaseMs) }
    this.#client = new LocalClient(runtime)
  }

  /** Makes `actor` the driver. After a crash, the next driver recovers from the WAL. */
  async start(actor: Actor): Promise<void> {
    const { folder } = this.#options
    await this.#released
    const stored = folder && (await readWal(folder, (steps) => inSlices(this.#runtime, steps)))
    if (stored?.contents !== undefined) await inSlices(this.#runtime, scanForData(stored.contents))
    await this.#hasDataFile?.load()
    const marked = this.#hasDataFile?.records(stored?.contents?.cluster)
    if (marked && !this.#runtime.service(Peers).own.hidden) this.markHasData()
    const driver = new Driver(actor, this.#client, this.#options, stored)
    this.#driver = driver
    if (stored?.tornBytes) {
      const fields = { dataDir: folder?.path, bytes: stored.tornBytes }
      this.#runtime.log.info(fields, 'dropped a torn write at the end of the log')
    }
    actor.addExitHook({
      onExit: () => {
        if (this.#stopped) return
        this.#driver = undefined
        this.#released = driver.close(false, false)
        this.#client.abandon()
      },
    })
  }

  /** Transfers leadership. A node without a disk also gives up its vote, since it cannot return. */
  async stop(): Promise<void> {
    const driver = this.#driver
    if (driver === undefined) return
    const leaving = this.#options.folder === undefined || this.#decommissioned ? 'vote' : 'lead'
    const hasHandedOver = startHandOver(driver, leaving)
    const done = (): boolean => !driver.copy?.raft.reachesMajority() || hasHandedOver()
    const handedOver = await driver.until(done, deadlineIn(this.#runtime, HANDOVER_MS))
    if (!handedOver) this.#runtime.log.info({}, 'stops without having handed over')
    this.#stopped = true
    this.#client.close()
    const { copy } = driver
    const keptElsewhere = copy?.durable && !votes(copy.applied.configuration, copy.raft.id)
    await driver.close(true, this.#decommissioned && keptElsewhere === true)
    await this.#hasDataFile?.saving?.catch(ignore)
  }

  async transact(transaction: Transaction, deadline: Deadline): Promise<TransactionResult> {
    checkTransaction(transaction)
    const command = commandOf(transaction)
    const { queries, proposals } = this.#admit(deadline)
    const result = await (onlyReads(transaction)
      ? queries.add({ about: 'index' }, deadline, (state) => state.transact(command))
      : proposals.add(command, deadline))
    if (result === 'leaseGone') throw new RookeryError('notFound', 'the lease has ended')
    return result as TransactionResult
  }

  async list(prefix: string, deadline: Deadline): Promise<Listing> {
    const client = this.#admit(deadline)
    return client.queries.add({ about: 'index' }, deadline, (state) => client.list(state, prefix))
  }

  watch(prefix: string, revision: bigint, watcher: Watcher): () => void {
    return this.#client.watches.add(prefix, revision, watcher)
  }

  async grant(ms: number, deadline: Deadline): Promise<Lease> {
    const { proposals } = this.#admit(deadline)
    return (await proposals.add([GRANT, Math.max(MIN_LEASE_MS, ms)], deadline)) as Lease
  }

  async renew(id: LeaseId, deadline: Deadline): Promise<Lease | undefined> {
    const query = { about: 'lease', lease: id } as const
    const { queries } = this.#admit(deadline)
    return queries.add(query, deadline, (_state, ms) => (ms === 0 ? undefined : { id, ms }))
  }

  async revoke(lease: LeaseId, deadline: Deadline): Promise<void> {
    await this.#admit(deadline).proposals.add([REVOKE, lease], deadline)
  }

  indispensableUntil(): number {
    return this.#driver?.indispensableUntil() ?? Number.NEGATIVE_INFINITY
  }

  observe(observer: StoreObserver): () => void {
    this.#client.observers.add(observer)
    return () => this.#client.observers.delete(observer)
  }

  async ready(deadline: Deadline): Promise<void> {
    this.#options.joinDeferred = false
    await this.#admit(deadline).queries.add({ about: 'readiness' }, deadline, () => undefined)
  }

  override async untilSharedWith(node: string, deadline: Deadline): Promise<void> {
    const driver = this.#driver
    if (driver === undefined || this.#stopped) return
    const peers = this.#runtime.service(Peers)
    const peer = peers.list().find(({ name }) => name === node)
    if (peer === undefined) return
    const together = (): boolean => {
      const { own, nodes } = driver.peerTable
      const theirs = nodes.get(peer)?.status
      if (theirs === undefined) return !peers.list().includes(peer)
      return !own.status.cluster || !theirs.cluster || sameCluster(own.status, theirs)
    }
    // A timeout is no error: clusters that cannot merge yet do so later.
    await driver.until(together, deadline)
  }

  override markHasData(): void {
    if (this.#client.hasData) return
    this.#client.markHasData()
    this.#driver?.wake()
  }

  override persistHasData(): Promise<void> | undefined {
    const cluster = this.#driver?.copy?.cluster
    return cluster && this.#hasDataFile?.save(cluster)
  }

  override memoryBytes(): number {
    return this.#driver?.copy?.state.bytes ?? 0
  }

  status(): StoreStatus {
    const member = this.#driver?.member
    if (!member?.copy.serving) return { cluster: undefined, leader: undefined, voters: [] }
    const { cluster, applied } = member.copy
    const voters = applied.configuration.voters.map(({ name }) => name)
    return { cluster: cluster.id, leader: member.leader()?.peer.name, voters }
  }

  hasQuorum(): boolean {
    return this.#driver?.member?.leader() !== undefined
  }

  durable(): boolean {
    return this.#driver?.copy?.durable ?? false
  }

  async decommission(deadline: Deadline): Promise<void> {
    const driver = this.#running()
    if (!(await driver.until(startHandOver(driver, 'vote'), deadline))) {
      driver.leaving = null
      driver.wake()
      throw noQuorum()
    }
    this.#decommissioned = true
  }

  /** Keeps the node from fetching a copy of the store until `ready`. Call it before connecting. */
  deferJoin(): void {
    this.#options.joinDeferred = true
  }

  /** The voters, and which of them are in reach. Never waits, and needs no majority. */
  diagnose(): Diagnosis {
    return diagnose(this.#running().peerTable)
  }

  /** Resolves with whether a leader that has a majority came in reach before the deadline. */
  untilMajority(deadline: Deadline): Promise<boolean> {
    const driver = this.#running()
    return driver.until(() => diagnose(driver.peerTable).majority, deadline)
  }

  /** This node's Raft term and commit index. */
  progress(): { term: number; committed: number } | undefined {
    const raft = this.#driver?.copy?.raft
    return raft && { term: raft.term, committed: raft.commit }
  }

  /** Removes voters that are down. With `force`, rebuilds the cluster if it has no majority. */
  async forget(names: readonly string[], force: boolean, deadline: Deadline): Promise<void> {
    const driver = this.#running()
    const { peerTable } = driver
    const found = await driver.until(() => forgetTarget(peerTable) !== undefined, deadline)
    const peer = forgetTarget(peerTable)?.peer
    if (!found || peer === undefined) throw noQuorum()
    let refusal: Refusal | undefined
    driver.onForgetResponse = (from, response) => {
      if (from === peer) refusal = response
    }
    driver.post(peer, { type: StoreMsg.ForgetRequest, names, force })
    const cutOff = (): boolean => peer !== peerTable.own.peer && !peerTable.nodes.has(peer)
    await driver.until(() => refusal !== undefined || cutOff(), deadline)
    if (refusal === undefined) throw unknownOutcome()
    if (refusal !== null) throw new RookeryError('refused', refusal)
  }

  /** The client, for one request. Throws if the request is too late. */
  #admit(deadline: Deadline): LocalClient {
    if (this.#stopped) throw stopped()
    if (hasPassed(this.#runtime, deadline)) throw noQuorum()
    this.#wakeAfterTick()
    return this.#client
  }

  #running(): Driver {
    if (this.#driver === undefined || this.#stopped) throw stopped()
    return this.#driver
  }
}

/** Returns a function that tells whether the node has got rid of its leadership or its vote. */
function startHandOver(driver: Driver, leaving: 'lead' | 'vote'): () => boolean {
  const wasLeader = driver.member?.leadership !== undefined
  driver.leaving = leaving
  return () => {
    const { member, peerTable } = driver
    if (member === undefined) return true
    const { raft } = member.copy
    if (raft.leader === raft.id) {
      if (leaving === 'lead') return member.leadership?.successor() === undefined
      return ![...peerTable.members.values()].some(couldBecomeVoter) && raft.reachesMajority()
    }
    if (leaving === 'vote' && raft.isVoter()) return false
    return !wasLeader || raft.leader !== undefined
  }
}

function couldBecomeVoter({ peer, status }: StorePeer): boolean {
  return !peer.hidden && peer.address !== undefined && status.leaving === null
}

function stopped(): RookeryError {
  return new RookeryError('stopped', "the node's store has stopped")
}
