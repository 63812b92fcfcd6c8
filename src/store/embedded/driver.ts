// The embedded store's one process. It connects the synchronous parts to the peers, the clock and
// the disk. Every event changes some state and wakes the driver, which then does all that is due in
// one pass. So a busy node makes large batches, and an idle node does nothing.

import type { Actor } from '../../actor/actor.js'
import type { Runtime } from '../../actor/runtime.js'
import { Condition } from '../../actor/scheduling/condition.js'
import { type Deadline, DeadlineTimer } from '../../actor/scheduling/deadline.js'
import type { Task } from '../../actor/scheduling/scheduler.js'
import type { TimerHandler } from '../../actor/scheduling/timers.js'
import { type Channel, type Peer, Peers } from '../../cluster/peers.js'
import type { LocalClient } from './client/client.js'
import { LifecycleController, type StoreOptions } from './lifecycle/controller.js'
import { MemberRemoval } from './lifecycle/remove-member.js'
import { RaftMember } from './member.js'
import {
  type ClusterInfo,
  hasLeader,
  initialStatus,
  type MemberIdentity,
  type PeerStatus,
} from './member-status.js'
import { type Refusal, type StoreMessage, StoreMsg } from './messages.js'
import { PeerTable } from './peer-table.js'
import { checkMessage } from './schemas.js'
import type { StoreContents, StoreCopy } from './store-copy.js'
import type { StoredWal } from './wal/reader.js'
import { WalWriter } from './wal/writer.js'

const REMEMBERED_IDENTITIES = 8

export class Driver implements Task, TimerHandler {
  identity: MemberIdentity
  member: RaftMember | undefined
  leaving: PeerStatus['leaving'] = null
  readonly peerTable: PeerTable
  readonly runtime: Runtime
  readonly peers: Peers
  readonly client: LocalClient
  readonly options: StoreOptions
  /** Receives the response to this node's own request to forget voters. */
  onForgetResponse: ((from: Peer, refusal: Refusal) => void) | undefined
  readonly #actor: Actor
  readonly #passEnded = new Condition()
  readonly #channel: Channel<StoreMessage>
  readonly #lifecycle: LifecycleController
  readonly #wal: WalWriter | undefined
  /** The peers that have the channel open. Each enters the peer table with its first status. */
  readonly #connected = new Set<Peer>()
  #removal: { requester: Peer; task: MemberRemoval } | undefined
  #timer: DeadlineTimer | undefined
  #wakeAt = Number.POSITIVE_INFINITY
  #awake = false
  #closed = false

  constructor(actor: Actor, client: LocalClient, options: StoreOptions, stored?: StoredWal) {
    const { folder } = options
    const { runtime } = actor
    const { manifest, contents } = stored ?? {}
    this.#actor = actor
    this.runtime = runtime
    this.peers = runtime.service(Peers)
    this.client = client
    this.options = options
    const member = manifest?.cluster ? manifest.member : runtime.env.uniqueId()
    this.identity = { member, former: manifest?.former ?? [] }
    const status = initialStatus(this.identity, folder !== undefined)
    this.peerTable = new PeerTable({ peer: this.peers.own, status })
    this.#lifecycle = new LifecycleController(this)
    this.#wal = folder && new WalWriter(runtime, folder, stored, this)
    this.#channel = this.peers.open<StoreMessage>(actor, 'store', 'control', {
      up: (peer) => {
        this.#connected.add(peer)
        this.#sendStatus(peer)
      },
      down: (peer) => this.#down(peer),
      message: (peer, message) => this.#receive(peer, message),
    })
    if (contents !== undefined) this.enter(contents)
    this.wake()
  }

  get copy(): StoreCopy | undefined {
    return this.member?.copy
  }

  indispensableUntil(): number {
    const givenUp = this.#closed || this.#lifecycle.recovery?.yielded
    if (givenUp || this.member === undefined) return Number.NEGATIVE_INFINITY
    return this.member.indispensableUntil
  }

  wake(): void {
    if (this.#awake) return
    this.#awake = true
    this.runtime.scheduler.schedule(this)
  }

  /** Wakes the driver, and tests `predicate` after each pass. Resolves with false at the deadline. */
  until(predicate: () => boolean, deadline: Deadline): Promise<boolean> {
    let woken = false
    const met = this.#passEnded.until(this.runtime, undefined, () => woken && predicate(), deadline)
    woken = true
    this.wake()
    return met
  }

  fire(): void {
    this.#wakeAt = Number.POSITIVE_INFINITY
    this.wake()
  }

  run(budget: number): number {
    this.#awake = false
    try {
      if (!this.#closed) this.#pass(this.runtime.env.clock.monotonic())
    } catch (error) {
      this.crash(error)
    }
    return budget
  }

  crash(error: unknown): void {
    this.#actor.crash(error)
  }

  post(to: Peer, message: StoreMessage): void {
    if (to !== this.peerTable.own.peer) this.#channel.send(to, message)
    else this.#receive(to, message)
  }

  enter(contents: StoreContents): void {
    this.member = new RaftMember(contents, this)
    this.#clusterChanged()
  }

  /** Gives up the log, and with it the member id. */
  leave(): void {
    const { member, former } = this.identity
    const hadLog = this.copy?.empty === false
    const withoutData = hadLog && !this.peerTable.own.status.lasting
    if (hadLog) this.client.abandon()
    this.member = undefined
    this.peerTable.members.clear()
    this.identity = {
      member: this.runtime.env.uniqueId(),
      former: withoutData ? [member, ...former].slice(0, REMEMBERED_IDENTITIES) : former,
    }
    this.#clusterChanged()
  }

  /** Continues with the same log, as the first member of a rebuilt cluster. */
  rebuildAs(cluster: ClusterInfo): void {
    // The node's lease ran out during the wait, and must not revive now that it is the sole voter.
    if (this.indispensableUntil() !== Number.POSITIVE_INFINITY) this.client.storeReplaced()
    ;(this.copy as StoreCopy).cluster = cluster
    this.#clusterChanged()
  }

  /** With `orderly`, the WAL is flushed first. With `erase`, the WAL is deleted. */
  async close(orderly: boolean, erase: boolean): Promise<void> {
    this.#closed = true
    if (erase) this.member = undefined
    this.#timer?.cancel()
    this.#lifecycle.close()
    await this.#wal?.close(orderly)
  }

  #pass(now: number): void {
    const { member } = this
    const { version } = this.peerTable
    const more = member?.run(now)
    const leadership = member?.leadership
    const diskFailed = this.#wal?.failure !== undefined
    if (diskFailed || (this.leaving === 'lead' && leadership?.successor() !== undefined)) {
      leadership?.handOver(now)
    }
    this.#publishStatus()
    if (this.#lifecycle.review(now)) this.#publishStatus()
    const votersDue = this.#removal !== undefined && this.#advanceRemoval()
    this.#wal?.writeIfDue()
    this.#passEnded.notify()
    if (more || votersDue || version !== this.peerTable.version) this.wake()
    else this.#sleep()
  }

  #sleep(): void {
    const deadline = Math.min(
      this.#lifecycle.deadline,
      this.member?.deadline ?? Number.POSITIVE_INFINITY,
      this.#wal?.deadline ?? Number.POSITIVE_INFINITY,
    )
    if (deadline >= this.#wakeAt) return
    this.#wakeAt = deadline
    this.#timer?.cancel()
    this.#timer = new DeadlineTimer(this.runtime, { at: deadline }, this)
  }

  #down(peer: Peer): void {
    if (this.#removal?.requester === peer) this.#respondToForget('the connection was lost')
    this.#connected.delete(peer)
    this.peerTable.nodes.delete(peer)
    this.#syncMembers()
  }

  #receive(peer: Peer, message: StoreMessage): void {
    if (this.#closed) return
    checkMessage(message)
    const { peerTable } = this
    const node = peerTable.nodes.get(peer)
    const now = this.runtime.env.clock.monotonic()
    if (message.type === StoreMsg.Status) this.#receiveStatus(peer, message.card, now)
    else if (message.type === StoreMsg.ForgetResponse)
      this.onForgetResponse?.(peer, message.refusal)
    else if (message.type === StoreMsg.ForgetRequest) {
      this.#respondToForget('another request to forget has taken its place')
      this.#removal = { requester: peer, task: new MemberRemoval(message) }
    } else if (node !== undefined && peerTable.members.get(node.status.member) === node) {
      this.member?.receive(node.status.member, message, now)
    }
    this.wake()
  }

  #receiveStatus(peer: Peer, status: PeerStatus, now: number): void {
    const { peerTable } = this
    const node = peerTable.nodes.get(peer)
    const duplicate = peerTable.find(status.member)
    if (node === undefined && duplicate !== undefined && duplicate.peer.name !== peer.name) {
      const message = 'two nodes have one identity: a dataDir was copied; give one an empty folder'
      this.runtime.log.warn({ nodes: [duplicate.peer.name, peer.name] }, message)
    }
    if (node?.status.standing === 'leading' && status.standing !== 'leading') {
      this.copy?.raft.leaderLost(node.status.member, now)
    }
    if (node === undefined) peerTable.nodes.set(peer, { peer, status })
    else node.status = status
    this.#syncMembers()
  }

  #clusterChanged(): void {
    this.#publishStatus()
    this.#syncMembers()
  }

  /** Tells Raft which connected peers have joined this node's cluster, and which have left it. */
  #syncMembers(): void {
    const { peerTable, member } = this
    const now = this.runtime.env.clock.monotonic()
    peerTable.version++
    this.wake()
    if (member === undefined) return
    const { cluster, raft } = member.copy
    for (const [id, { peer, status }] of peerTable.members) {
      const unchanged = status.member === id && status.cluster?.id === cluster.id
      if (unchanged && peerTable.nodes.has(peer)) continue
      peerTable.members.delete(id)
      member.disconnect(id, now)
    }
    for (const node of peerTable.nodes.values()) {
      const { status } = node
      if (status.cluster?.id !== cluster.id || peerTable.find(status.member) !== undefined) continue
      peerTable.members.set(status.member, node)
      raft.connect(status.member, now)
    }
  }

  #publishStatus(): void {
    const { own } = this.peerTable
    const status = this.#status()
    const keys = Object.keys(status) as (keyof PeerStatus)[]
    if (keys.every((key) => status[key] === own.status[key])) return
    if (status.standing !== own.status.standing) {
      const { log } = this.runtime
      const fields = { cluster: status.cluster?.id, leader: this.member?.leader()?.peer.name }
      if (status.standing === 'following') log.info(fields, "follows the store's leader")
      else if (hasLeader(own.status) && !hasLeader(status)) {
        log.info({ cluster: own.status.cluster?.id }, 'the store has no leader')
      }
    }
    own.status = status
    this.peerTable.version++
    for (const peer of this.#connected) this.#sendStatus(peer)
  }

  #sendStatus(to: Peer): void {
    this.#channel.send(to, { type: StoreMsg.Status, card: this.peerTable.own.status })
  }

  #status(): PeerStatus {
    const { member, peerTable, leaving } = this
    const status = { ...initialStatus(this.identity, this.#wal !== undefined), leaving }
    if (member === undefined) return status
    const { copy } = member
    const { raft } = copy
    status.cluster = copy.cluster
    status.standing = member.role()
    status.founding = raft.log.configuration.founders !== undefined
    if (status.standing !== 'following') status.configuration = raft.log.configuration
    if (status.standing === 'leading') status.size = peerTable.size()
    if (hasLeader(status)) {
      status.lasting = copy.durable && copy.state.dataKeys > 0
    } else if (status.standing === 'leaderless') {
      Object.assign(status, raft.log.last)
      status.lasting = status.disk && copy.mayHaveData()
      status.indispensable = this.indispensableUntil() === Number.POSITIVE_INFINITY
      status.rebuilding = this.#lifecycle.recovery?.underWay ?? false
    }
    status.lasting ||= this.client.hasData && status.disk && !copy.empty && !status.founding
    status.lasting &&= !peerTable.own.peer.hidden
    return status
  }

  /** Returns whether it has made a change of voters due, which takes another pass. */
  #advanceRemoval(): boolean {
    const leadership = this.member?.leadership
    const settled = leadership?.voters.settled
    const outcome = this.#removal?.task.advance(this.member, this.#lifecycle)
    if (outcome !== undefined) this.#respondToForget(outcome)
    return settled !== leadership?.voters.settled
  }

  #respondToForget(refusal: Refusal): void {
    if (this.#removal === undefined) return
    const { requester } = this.#removal
    this.#removal = undefined
    this.#lifecycle.declareLost([])
    this.post(requester, { type: StoreMsg.ForgetResponse, refusal })
  }
}
