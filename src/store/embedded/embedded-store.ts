// The Store that needs no set-up: Raft among the nodes themselves.

import type { Actor } from '../../actor/actor.js'
import type { Runtime } from '../../actor/runtime.js'
import { type Deadline, deadlineIn, hasPassed, within } from '../../actor/scheduling/deadline.js'
import { inSlices } from '../../actor/scheduling/slices.js'
import { ignore } from '../../actor/scheduling/wait.js'
import { Peers } from '../../cluster/peers.js'
import type { Folder } from '../../env/env.js'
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
import { Client, type Witness } from './client/client.js'
import { Driver } from './driver.js'
import type { Settings } from './lifecycle/controller.js'
import { DataMark } from './lifecycle/has-data.js'
import { authority, type Diagnosis, diagnose } from './lifecycle/remove-member.js'
import type { Question } from './messages.js'
import { examineLog } from './replica.js'
import { type Command, commandOf, GRANT, REVOKE } from './state/commands.js'
import { MIN_LEASE_MS } from './state/lessor.js'
import type { Result, StoreState } from './state/state.js'
import { readStoredLog, type StoredLog } from './wal/reader.js'

/** How long a node that stops may take to hand over. It does not wait for a silent majority. */
const HANDOVER_MS = 750

export class EmbeddedStore extends Store {
  readonly #runtime: Runtime
  readonly #folder: Folder | undefined
  readonly #dataMark: DataMark | undefined
  readonly #settings: Settings
  readonly #client: Client
  #driver: Driver | undefined
  /** Settles once the last driver has let go of the disk. */
  #released: Promise<void> | undefined
  #turnPending = false
  #decommissioned = false
  #stopped = false

  constructor(runtime: Runtime, folder: Folder | undefined, settings: Omit<Settings, 'onlooker'>) {
    super()
    this.#runtime = runtime
    this.#folder = folder
    this.#dataMark = folder && new DataMark(folder)
    const leaseMs = Math.max(MIN_LEASE_MS, settings.leaseMs)
    this.#settings = { ...settings, leaseMs, onlooker: false }
    this.#client = new Client(runtime)
  }

  /** Makes `actor` the driver. After a crash, the next one starts as the node did: from the disk. */
  async start(actor: Actor): Promise<void> {
    const folder = this.#folder
    await this.#released
    const disk = folder && { folder, stored: await this.#read(folder) }
    await this.#dataMark?.load()
    const marked = this.#dataMark?.names(disk?.stored?.contents?.cluster)
    if (marked && !this.#runtime.service(Peers).own.hidden) this.markHasData()
    const driver = new Driver(actor, this.#client, this.#settings, disk)
    this.#driver = driver
    if (disk?.stored?.tornBytes) {
      const fields = { dataDir: disk.folder.path, bytes: disk.stored.tornBytes }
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

  /** Hands over the lead, and without a disk the vote, which this node can never use again. */
  async stop(): Promise<void> {
    const driver = this.#driver
    if (driver === undefined) return
    const leaving = this.#folder === undefined || this.#decommissioned ? 'vote' : 'lead'
    const hopeless = (): boolean => !driver.replica?.raft.reachesMajority()
    await this.#handOver(driver, leaving, deadlineIn(this.#runtime, HANDOVER_MS), hopeless).catch(
      () => this.#runtime.log.info({}, 'stops without having handed over'),
    )
    this.#stopped = true
    this.#client.close()
    const { replica } = driver
    const keptElsewhere = replica?.durable && !votes(replica.applied.configuration, replica.raft.id)
    await driver.close(true, this.#decommissioned && keptElsewhere === true)
    await this.#dataMark?.saving?.catch(ignore)
  }

  async transact(transaction: Transaction, limit: Deadline): Promise<TransactionResult> {
    checkTransaction(transaction)
    const command = commandOf(transaction)
    const result = await (onlyReads(transaction)
      ? this.#ask({ about: 'index' }, limit, (state) => state.transact(command))
      : this.#propose(command, limit))
    if (result === 'leaseGone') throw new RookeryError('notFound', 'the lease has ended')
    return result as TransactionResult
  }

  async list(prefix: string, limit: Deadline): Promise<Listing> {
    return this.#ask({ about: 'index' }, limit, (state) => this.#client.list(state, prefix))
  }

  watch(prefix: string, revision: bigint, watcher: Watcher): () => void {
    return this.#client.watches.add(prefix, revision, watcher)
  }

  async grant(ms: number, limit: Deadline): Promise<Lease> {
    return (await this.#propose([GRANT, Math.max(MIN_LEASE_MS, ms)], limit)) as Lease
  }

  async renew(id: LeaseId, limit: Deadline): Promise<Lease | undefined> {
    const question = { about: 'lease', lease: id } as const
    return this.#ask(question, limit, (_state, ms) => (ms === 0 ? undefined : { id, ms }))
  }

  async revoke(lease: LeaseId, limit: Deadline): Promise<void> {
    await this.#propose([REVOKE, lease], limit)
  }

  indispensableUntil(): number {
    return this.#driver?.indispensableUntil() ?? Number.NEGATIVE_INFINITY
  }

  observe(observer: StoreObserver): () => void {
    this.#client.observers.add(observer)
    return () => this.#client.observers.delete(observer)
  }

  async ready(limit: Deadline): Promise<void> {
    this.#settings.onlooker = false
    await this.#ask({ about: 'readiness' }, limit, () => undefined)
  }

  override async untilSharedWith(node: string, limit: Deadline): Promise<void> {
    const driver = this.#driver
    if (driver === undefined || this.#stopped) return
    const peers = this.#runtime.service(Peers)
    const peer = peers.list().find(({ name }) => name === node)
    if (peer === undefined) return
    const together = (): boolean => {
      const { own, contacts } = driver.roster
      const theirs = contacts.get(peer)?.card
      if (theirs === undefined) return !peers.list().includes(peer)
      const [one, other] = [own.card.cluster, theirs.cluster]
      return one === null || other === null || one.id === other.id
    }
    // Clusters that cannot merge yet do so when they can.
    await this.#until(driver, limit, together).catch(() => {})
  }

  override markHasData(): void {
    if (this.#client.hasData) return
    this.#client.noteData()
    this.#driver?.wake()
  }

  override persistHasData(): Promise<void> | undefined {
    const cluster = this.#driver?.replica?.cluster
    return cluster && this.#dataMark?.save(cluster)
  }

  override memoryBytes(): number {
    return this.#driver?.replica?.state.bytes ?? 0
  }

  status(): StoreStatus {
    const member = this.#driver?.member
    const configuration = member?.replica.applied.configuration
    if (member === undefined || member.replica.empty || configuration?.founders !== undefined) {
      return { cluster: undefined, leader: undefined, voters: [] }
    }
    return {
      cluster: member.replica.cluster.id,
      leader: member.leader()?.peer.name,
      voters: configuration?.voters.map(({ name }) => name) ?? [],
    }
  }

  hasQuorum(): boolean {
    return this.#driver?.member?.leader() !== undefined
  }

  durable(): boolean {
    return this.#driver?.replica?.durable ?? false
  }

  async decommission(limit: Deadline): Promise<void> {
    const driver = this.#running()
    try {
      await this.#handOver(driver, 'vote', limit, () => false)
      this.#decommissioned = true
    } catch (error) {
      driver.leaving = null
      driver.wake()
      throw error
    }
  }

  /** For a tool that has met no node yet: it fetches no copy of the store until `ready` is called. */
  deferJoin(): void {
    this.#settings.onlooker = true
  }

  /** Never waits, and needs no majority. */
  diagnose(): Diagnosis {
    return diagnose(this.#running().roster)
  }

  /** How far this node's copy of the log is. */
  progress(): { term: number; committed: number } | undefined {
    const raft = this.#driver?.replica?.raft
    return raft && { term: raft.term, committed: raft.commit }
  }

  /** Drops voters that are down. With `force`, also if they are needed for a majority. */
  async forget(names: readonly string[], force: boolean, limit: Deadline): Promise<void> {
    const driver = this.#running()
    await this.#until(driver, limit, () => authority(driver.roster) !== undefined)
    const peer = authority(driver.roster)?.peer
    if (peer === undefined) throw noQuorum()
    let refusal: string | null | undefined
    driver.forgot = (from, answer) => {
      if (from === peer) refusal = answer.refusal
    }
    driver.post(peer, { type: 'forget', names, force })
    const cutOff = (): boolean =>
      peer !== driver.roster.own.peer && !driver.roster.contacts.has(peer)
    await this.#until(driver, limit, () => refusal !== undefined || cutOff(), unknownOutcome)
    if (refusal === undefined) throw unknownOutcome()
    if (refusal !== null) throw new RookeryError('refused', refusal)
  }

  /** For the checks of a simulation. */
  testifyTo(witness: Witness): void {
    this.#client.witness = witness
  }

  async #read(folder: Folder): Promise<StoredLog | undefined> {
    const stored = await readStoredLog(folder, (steps) => inSlices(this.#runtime, steps))
    if (stored?.contents !== undefined) await inSlices(this.#runtime, examineLog(stored.contents))
    return stored
  }

  #handOver(
    driver: Driver,
    leaving: 'lead' | 'vote',
    limit: Deadline,
    hopeless: () => boolean,
  ): Promise<void> {
    const led = driver.member?.leadership !== undefined
    driver.leaving = leaving
    return this.#until(driver, limit, () => {
      const { member, roster } = driver
      if (member === undefined || hopeless()) return true
      const { raft } = member.replica
      if (raft.leader === raft.id) {
        if (leaving === 'lead') return member.leadership?.successor() === undefined
        const heirs = [...roster.members.values()].filter(
          ({ peer, card }) => !peer.hidden && peer.address !== undefined && card.leaving === null,
        )
        return heirs.length === 0 && raft.reachesMajority()
      }
      const seated = raft.log.configurationsFrom(raft.commit).some((each) => votes(each, raft.id))
      if (leaving === 'vote' && seated) return false
      return !led || raft.leader !== undefined
    })
  }

  #until(
    driver: Driver,
    limit: Deadline,
    condition: () => boolean,
    verdict: () => Error = noQuorum,
  ): Promise<void> {
    let watcher: () => void
    const met = new Promise<void>((resolve) => {
      watcher = () => {
        if (condition()) resolve()
      }
      driver.watchers.add(watcher)
    })
    driver.wake()
    return within(this.#runtime, limit, met, verdict).finally(() => driver.watchers.delete(watcher))
  }

  #propose(command: Command, limit: Deadline): Promise<Result> {
    this.#admit(limit)
    return this.#client.proposals.add(command, limit)
  }

  #ask<T>(
    question: Question,
    limit: Deadline,
    finish: (state: StoreState, value: number) => T,
  ): Promise<T> {
    this.#admit(limit)
    return this.#client.questions.add(question, limit, finish)
  }

  /** The driver waits for the end of the turn, so that one batch takes all that comes until then. */
  #admit(limit: Deadline): void {
    if (this.#stopped) throw stopped()
    if (hasPassed(this.#runtime, limit)) throw noQuorum()
    if (this.#turnPending) return
    this.#turnPending = true
    this.#runtime.env.clock.setImmediate(this.#endTurn)
  }

  readonly #endTurn = (): void => {
    this.#turnPending = false
    this.#driver?.wake()
  }

  #running(): Driver {
    if (this.#driver === undefined || this.#stopped) throw stopped()
    return this.#driver
  }
}

function stopped(): RookeryError {
  return new RookeryError('stopped', "the node's store has stopped")
}
