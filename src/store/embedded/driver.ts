// The embedded store's one process. It connects the synchronous parts to the peers, the clock and
// the disk: every event changes some state and wakes it, and in its turn it does all that has
// become due. So a busy node makes large batches, and an idle one does nothing.

import type { Actor } from '../../actor/actor.js'
import type { Runtime } from '../../actor/runtime.js'
import type { Task } from '../../actor/scheduling/scheduler.js'
import type { Timer, TimerHandler } from '../../actor/scheduling/timers.js'
import { type Channel, type Peer, Peers } from '../../cluster/peers.js'
import type { Folder } from '../../env/env.js'
import type { Client } from './client/client.js'
import { Placement, type Resident, type Settings } from './lifecycle/controller.js'
import { Forgetting } from './lifecycle/remove-member.js'
import { Member } from './member.js'
import { blankCard, type Card, type Cluster, type Identity, isLed } from './member-status.js'
import { checkMessage } from './message-checks.js'
import type { Forgot, Message } from './messages.js'
import { type Contact, Roster } from './peer-table.js'
import type { Contents, Replica } from './replica.js'
import type { StoredLog } from './wal/reader.js'
import { Journal, type Subject } from './wal/writer.js'

const REMEMBERED_IDENTITIES = 8

export interface Disk {
  readonly folder: Folder
  readonly stored: StoredLog | undefined
}

export class Driver implements Task, TimerHandler, Subject, Resident {
  identity: Identity
  member: Member | undefined
  leaving: Card['leaving'] = null
  readonly roster: Roster
  /** Called at the end of each turn. */
  readonly watchers = new Set<() => void>()
  /** Gets the answer to this node's own request to forget. */
  forgot: ((from: Peer, answer: Forgot) => void) | undefined
  readonly #actor: Actor
  readonly #runtime: Runtime
  readonly #peers: Peers
  readonly #client: Client
  readonly #settings: Settings
  readonly #channel: Channel<Message>
  readonly #placement: Placement
  readonly #journal: Journal | undefined
  /** The peers that have the channel open. They are in the roster once their card has come. */
  readonly #connected = new Set<Peer>()
  #forgetting: { asker: Peer; task: Forgetting } | undefined
  #timer: Timer | undefined
  #wakeAt = Number.POSITIVE_INFINITY
  #awake = false
  #closed = false

  constructor(actor: Actor, client: Client, settings: Settings, disk: Disk | undefined) {
    const { runtime } = actor
    const peers = runtime.service(Peers)
    const { manifest, contents } = disk?.stored ?? {}
    this.#actor = actor
    this.#runtime = runtime
    this.#peers = peers
    this.#client = client
    this.#settings = settings
    const member = manifest?.cluster ? manifest.member : runtime.env.uniqueId()
    this.identity = { member, former: manifest?.former ?? [] }
    this.roster = new Roster({
      peer: peers.own,
      card: blankCard(this.identity, disk !== undefined),
    })
    this.#placement = new Placement(runtime, peers, this.roster, this, settings)
    this.#journal = disk && new Journal(runtime, disk.folder, disk.stored, this)
    this.#channel = peers.open<Message>(actor, 'store', 'control', {
      up: (peer) => this.#up(peer),
      down: (peer) => this.#down(peer),
      message: (peer, message) => this.#receive(peer, message),
    })
    if (contents !== undefined) this.enter(contents)
    this.wake()
  }

  get replica(): Replica | undefined {
    return this.member?.replica
  }

  indispensableUntil(): number {
    const givenUp = this.#closed || this.#placement.rebuilding?.yielded
    if (givenUp || this.member === undefined) return Number.NEGATIVE_INFINITY
    return this.member.indispensableUntil
  }

  wake(): void {
    if (this.#awake) return
    this.#awake = true
    this.#runtime.scheduler.schedule(this)
  }

  fire(): void {
    this.#wakeAt = Number.POSITIVE_INFINITY
    this.wake()
  }

  run(budget: number): number {
    this.#awake = false
    try {
      if (!this.#closed) this.#turn(this.#runtime.env.clock.monotonic())
    } catch (error) {
      this.crash(error)
    }
    return budget
  }

  crash(error: unknown): void {
    this.#actor.crash(error)
  }

  post(to: Peer, message: Message): void {
    if (to !== this.roster.own.peer) this.#channel.send(to, message)
    else this.#receive(to, message)
  }

  enter(contents: Contents): void {
    this.member = new Member(contents, {
      runtime: this.#runtime,
      peers: this.#peers,
      roster: this.roster,
      client: this.#client,
      leaseMs: this.#settings.leaseMs,
      post: (to, message) => this.#channel.send(to.peer, message),
    })
    this.#resettle()
  }

  leave(): void {
    const { member, former } = this.identity
    const hadLog = this.replica?.empty === false
    const withoutData = hadLog && !this.roster.own.card.lasting
    if (hadLog) this.#client.abandon()
    this.member = undefined
    this.roster.members.clear()
    this.identity = {
      member: this.#runtime.env.uniqueId(),
      former: withoutData ? [member, ...former].slice(0, REMEMBERED_IDENTITIES) : former,
    }
    this.#resettle()
  }

  refound(cluster: Cluster): void {
    // Its own lease has run out meanwhile, and must not come back to life when it votes alone.
    if (this.indispensableUntil() !== Number.POSITIVE_INFINITY) this.#client.moved()
    ;(this.replica as Replica).cluster = cluster
    this.#resettle()
  }

  /** With `erase`, the log on disk is given up. */
  async close(orderly: boolean, erase: boolean): Promise<void> {
    this.#closed = true
    if (erase) this.member = undefined
    if (this.#timer !== undefined) this.#runtime.timers.cancel(this.#timer)
    this.#placement.close()
    await this.#journal?.close(orderly)
  }

  #turn(now: number): void {
    const { member } = this
    const { version } = this.roster
    const more = member?.run(now)
    const leadership = member?.leadership
    const unfit = this.#journal?.failure !== undefined
    if (unfit || (this.leaving === 'lead' && leadership?.successor() !== undefined)) {
      leadership?.handOver(now)
    }
    this.#publish()
    if (this.#placement.review(now)) this.#publish()
    const forgetting = this.#forgetting !== undefined && this.#forget()
    this.#journal?.keep()
    for (const watcher of this.watchers) watcher()
    if (more || forgetting || version !== this.roster.version) this.wake()
    else this.#sleep()
  }

  #sleep(): void {
    const { timers } = this.#runtime
    const deadline = Math.min(
      this.#placement.deadline,
      this.member?.deadline ?? Number.POSITIVE_INFINITY,
      this.#journal?.deadline ?? Number.POSITIVE_INFINITY,
    )
    if (deadline >= this.#wakeAt) return
    this.#wakeAt = deadline
    if (this.#timer !== undefined) timers.cancel(this.#timer)
    this.#timer = timers.at(deadline, this, false)
  }

  #up(peer: Peer): void {
    this.#connected.add(peer)
    this.#channel.send(peer, { type: 'card', card: this.roster.own.card })
  }

  #down(peer: Peer): void {
    if (this.#forgetting?.asker === peer) this.#answerForget('the connection was lost')
    this.#connected.delete(peer)
    this.roster.contacts.delete(peer)
    this.#relink()
  }

  #receive(peer: Peer, message: Message): void {
    if (this.#closed) return
    checkMessage(message)
    const { roster } = this
    const contact = roster.contacts.get(peer)
    const now = this.#runtime.env.clock.monotonic()
    if (message.type === 'card') this.#meet(peer, contact, message.card, now)
    else if (message.type === 'forgot') this.forgot?.(peer, message)
    else if (message.type === 'forget') {
      this.#answerForget('another request to forget has taken its place')
      this.#forgetting = { asker: peer, task: new Forgetting(message, roster) }
    } else if (contact !== undefined && roster.members.get(contact.card.member) === contact) {
      this.member?.receive(contact.card.member, message, now)
    }
    this.wake()
  }

  #meet(peer: Peer, contact: Contact | undefined, card: Card, now: number): void {
    const { roster } = this
    const twin = roster.find(card.member)
    if (contact === undefined && twin !== undefined && twin.peer.name !== peer.name) {
      const message = 'two nodes have one identity: a dataDir was copied; give one an empty folder'
      this.#runtime.log.warn({ nodes: [twin.peer.name, peer.name] }, message)
    }
    if (contact?.card.standing === 'leading' && card.standing !== 'leading') {
      this.replica?.raft.resigned(contact.card.member, now)
    }
    if (contact === undefined) roster.contacts.set(peer, { peer, card })
    else contact.card = card
    this.#relink()
  }

  #resettle(): void {
    this.#publish()
    this.#relink()
  }

  /** Tells Raft of the nodes that have come into this cluster, and of those that are gone from it. */
  #relink(): void {
    const { roster, member } = this
    const now = this.#runtime.env.clock.monotonic()
    roster.version++
    this.wake()
    if (member === undefined) return
    const { cluster, raft } = member.replica
    for (const [id, { peer, card }] of roster.members) {
      if (card.member === id && card.cluster?.id === cluster.id && roster.contacts.has(peer))
        continue
      roster.members.delete(id)
      member.disconnect(id, now)
    }
    for (const contact of roster.contacts.values()) {
      const { card } = contact
      if (card.cluster?.id !== cluster.id || roster.find(card.member) !== undefined) continue
      roster.members.set(card.member, contact)
      raft.connect(card.member, now)
    }
  }

  #publish(): void {
    const { own } = this.roster
    const card = this.#card()
    let same = true
    for (const key in card) same &&= card[key as keyof Card] === own.card[key as keyof Card]
    if (same) return
    if (card.standing !== own.card.standing) {
      const fields = { cluster: card.cluster?.id, leader: this.member?.leader()?.peer.name }
      if (card.standing === 'following')
        this.#runtime.log.info(fields, "follows the store's leader")
      else if (isLed(own.card) && !isLed(card)) {
        this.#runtime.log.info({ cluster: own.card.cluster?.id }, 'the store has no leader')
      }
    }
    own.card = card
    this.roster.version++
    for (const peer of this.#connected) this.#channel.send(peer, { type: 'card', card })
  }

  #card(): Card {
    const { member, roster } = this
    const card: { -readonly [K in keyof Card]: Card[K] } = blankCard(
      this.identity,
      this.#journal !== undefined,
    )
    card.leaving = this.leaving
    if (member === undefined) return card
    const { replica } = member
    const { raft } = replica
    card.cluster = replica.cluster
    card.standing = member.standing()
    card.founding = raft.log.configuration.founders !== undefined
    if (card.standing !== 'following') card.configuration = raft.log.configuration
    if (card.standing === 'leading') card.size = roster.size()
    if (isLed(card)) {
      card.lasting = replica.durable && replica.state.lastingKeys > 0
    } else if (card.standing === 'leaderless') {
      Object.assign(card, raft.log.last)
      card.lasting = card.disk && replica.mayHaveLastingData()
      card.indispensable = this.indispensableUntil() === Number.POSITIVE_INFINITY
      card.rebuilding = this.#placement.rebuilding?.underWay ?? false
    }
    card.lasting ||= this.#client.hasData && card.disk && !replica.empty && !card.founding
    card.lasting &&= !roster.own.peer.hidden
    return card
  }

  /** Returns whether it has set something off. */
  #forget(): boolean {
    const leadership = this.member?.leadership
    const settled = leadership?.voters.settled
    const outcome = this.#forgetting?.task.advance(this.replica, leadership, this.#placement)
    if (outcome !== undefined) this.#answerForget(outcome)
    return settled !== leadership?.voters.settled
  }

  #answerForget(refusal: string | null): void {
    const asker = this.#forgetting?.asker
    this.#forgetting = undefined
    if (asker === undefined) return
    this.#placement.declareLost([])
    this.post(asker, { type: 'forgot', refusal })
  }
}
