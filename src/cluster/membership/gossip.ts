// Disseminates membership, so that one seed is enough to learn of every node, and drives the
// failure detector.
//
// A node tells its neighbours of each member that it connects to. They dial that member, and tell
// theirs. For anti-entropy, new peers compare digests of their member lists, as does a random pair
// every few seconds, and exchange the lists (push-pull) if the digests differ. Hidden nodes only
// receive gossip, so a tool that connects to two clusters does not merge them.

import type { Actor } from '../../actor/actor.js'
import { after } from '../../actor/callbacks.js'
import { isIncarnation, isNodeName } from '../../actor/pid.js'
import { coalesce } from '../../actor/scheduling/coalesce.js'
import { Condition } from '../../actor/scheduling/condition.js'
import type { Deadline } from '../../actor/scheduling/deadline.js'
import { isBoolean, isString, objectOf, type Shape, taggedUnion } from '../../codec/schema.js'
import { damaged } from '../../codec/tokens.js'
import { formatAddress, parseAddress } from '../../env/network/address.js'
import type { Channels } from '../channels.js'
import { type Channel, isMember, type Peer } from '../peers.js'
import type { Connection } from '../transport/connection.js'
import type { Mesh, MeshObserver } from '../transport/mesh.js'
import { FailureDetector, type Interest } from './failure-detector.js'
import { MAX_MEMBERS, type MemberAddress, type MemberList } from './member-list.js'

const ANTI_ENTROPY_MS = 5000
const ANNOUNCE_DELAY_MS = 20
/** The most digests sent to new peers between two polls. When many connect, a few are enough. */
const MAX_COMPARISONS = 4

type Message =
  | { type: 'digest'; digest: string }
  /** `cards` is the wire name of the members. `reply` asks for the receiver's list in return. */
  | { type: 'members'; cards: MemberAddress[]; reply: boolean }
  | { type: 'suspect'; names: readonly string[] }
  | { type: 'forget'; names: readonly string[] }

function boundedList(item: Shape): Shape {
  return (list) => Array.isArray(list) && list.length <= MAX_MEMBERS && list.every(item)
}

const isMembers = boundedList(objectOf({ name: isNodeName, incarnation: isIncarnation }))
const isMessage = taggedUnion('type', {
  digest: objectOf({ digest: isString }),
  members: objectOf({ cards: isMembers, reply: isBoolean }),
  suspect: objectOf({ names: boundedList(isString) }),
  forget: objectOf({ names: boundedList(isString) }),
})

/** A `join` that waits for connections to the members that `peer` has. */
interface Join {
  readonly peer: Peer
  /** The members not connected yet. It is unset until the peer's member list arrives. */
  missing?: Set<string>
}

export class Gossip implements MeshObserver {
  readonly detector: FailureDetector
  readonly #actor: Actor
  readonly #mesh: Mesh
  readonly #channels: Channels
  readonly #members: MemberList
  readonly #channel: Channel<Message>
  readonly #joins = new Set<Join>()
  readonly #joinProgress = new Condition()
  #polling = false
  #polledAt = 0
  #compareAt = 0
  #comparisons = 0
  /** The members that have connected since the neighbours were last told. */
  #unannounced: MemberAddress[] = []
  readonly #announceSoon = coalesce(
    (task) => after(this.#actor, ANNOUNCE_DELAY_MS, task),
    () => this.#announce(),
  )

  constructor(actor: Actor, mesh: Mesh, channels: Channels, members: MemberList) {
    this.#actor = actor
    this.#mesh = mesh
    this.#channels = channels
    this.#members = members
    this.detector = new FailureDetector(mesh.own.name)
    this.#channel = channels.open<Message>(actor, 'gossip', 'control', {
      up: (peer) => {
        if (this.#comparisons++ < MAX_COMPARISONS) this.#sendDigest(peer)
      },
      down: () => {},
      message: (peer, message) => this.#receive(peer, message),
    })
    mesh.observers.add(this)
    actor.addExitHook({ onExit: () => mesh.observers.delete(this) })
    for (const connection of mesh.connections.values()) this.up(connection)
  }

  up({ peer }: Connection): void {
    this.detector.add(peer.name)
    if (!this.#polling) this.#schedulePoll(this.#mesh.runtime.env.clock.monotonic())
    const { name, origin, address } = peer
    if (!isMember(peer)) {
      this.#members.forget(name)
      return
    }
    const member = { name, incarnation: origin.incarnation, address: address as string }
    this.#members.connected(member)
    if (this.#mesh.own.hidden) return
    this.#unannounced.push(member)
    this.#announceSoon()
  }

  acked({ peer }: Connection): void {
    this.detector.acked(peer.name)
    for (const { missing } of this.#joins) missing?.delete(peer.name)
    this.#joinProgress.notify()
  }

  down({ peer, left }: Connection): void {
    this.detector.remove(peer.name)
    this.#joinProgress.notify()
    if (this.#mesh.isBanned(peer.origin.incarnation)) this.#members.forget(peer.name)
    else this.#members.lost(peer.name, left, this.#mesh.runtime.env.clock.monotonic())
  }

  forget(names: readonly string[]): void {
    this.#forgetIfDown(names)
    this.#broadcast({ type: 'forget', names }, () => true)
  }

  /** Resolves once this node is connected to the members of `peer`, or loses it, or at `deadline`. */
  async join(peer: Peer, deadline: Deadline): Promise<void> {
    if (peer.hidden) return
    const join: Join = { peer }
    const isOver = (): boolean => join.missing?.size === 0 || !this.#mesh.connectionTo(peer)
    this.#joins.add(join)
    // No member list has an empty digest, so the peer replies with its whole list.
    this.#channel.send(peer, { type: 'digest', digest: '' })
    await this.#joinProgress.until(this.#mesh.runtime, undefined, isOver, deadline)
    this.#joins.delete(join)
  }

  #forgetIfDown(names: readonly string[]): void {
    for (const name of names) if (!this.#mesh.connections.has(name)) this.#members.forget(name)
  }

  #updateJoins(peer: Peer, members: MemberAddress[]): void {
    const { own, connections } = this.#mesh
    const names = members.map(({ name }) => name)
    const missing = names.filter((name) => name !== own.name && !connections.has(name))
    for (const join of this.#joins) if (join.peer === peer) join.missing ??= new Set(missing)
    this.#joinProgress.notify()
  }

  #schedulePoll(now: number): void {
    this.#polledAt = now
    this.#polling = true
    after(this.#actor, this.detector.pollMs, this.#poll)
  }

  readonly #poll = (): void => {
    const { connections } = this.#mesh
    const now = this.#mesh.runtime.env.clock.monotonic()
    const { probe, suspect, failed } = this.detector.poll(now - this.#polledAt, this.#interest)
    for (const name of failed) connections.get(name)?.close('it does not answer')
    for (const name of probe) connections.get(name)?.ping()
    if (suspect.length > 0) {
      this.#mesh.runtime.log.debug({ peers: suspect }, 'a probe went unanswered')
      this.#broadcast({ type: 'suspect', names: suspect }, ({ name }) => !suspect.includes(name))
    }
    this.#comparisons = 0
    if (now >= this.#compareAt) {
      this.#compareAt = now + ANTI_ENTROPY_MS
      this.#members.expire(now)
      const index = Math.floor(this.#mesh.runtime.env.random() * connections.size)
      const other = [...connections.values()][index]
      if (other !== undefined) this.#sendDigest(other.peer)
    }
    if (connections.size > 0 || this.#members.entries.size > 0) this.#schedulePoll(now)
    else this.#polling = false
  }

  readonly #interest = (name: string): Interest => {
    const connection = this.#mesh.connections.get(name) as Connection
    const { used, signals, peer } = connection
    connection.used = false
    // Other nodes may have no connection to a non-member, so only this node can detect its failure.
    if (used || signals.awaited || !isMember(peer)) return 'use'
    return this.#channels.hasRegistrationsOf(peer) ? 'registrations' : 'none'
  }

  #sendDigest(peer: Peer): void {
    if (peer.hidden) return
    this.#channel.send(peer, { type: 'digest', digest: this.#members.digest(this.#mesh.own) })
  }

  #announce(): void {
    const members = this.#unannounced.filter(({ name }) => this.#mesh.connections.has(name))
    const neighbours = this.detector.neighbours()
    const isTold = (peer: Peer): boolean => !isMember(peer) || neighbours.includes(peer.name)
    this.#unannounced = []
    this.#broadcast({ type: 'members', cards: members, reply: false }, isTold)
  }

  #broadcast(message: Message, isRecipient: (peer: Peer) => boolean): void {
    for (const { peer } of this.#mesh.connections.values())
      if (isRecipient(peer)) this.#channel.send(peer, message)
  }

  #sendMembers(peer: Peer, reply: boolean): void {
    if (this.#mesh.own.hidden) return
    this.#channel.send(peer, { type: 'members', cards: this.#members.connectedMembers(), reply })
  }

  #receive(peer: Peer, message: Message): void {
    const now = this.#mesh.runtime.env.clock.monotonic()
    if (!isMessage(message)) throw damaged('a digest or a list of members, within the size limit')
    switch (message.type) {
      case 'digest':
        if (message.digest !== this.#members.digest(this.#mesh.own)) this.#sendMembers(peer, true)
        break
      case 'members':
        for (const member of message.cards) this.#learn(member, now)
        if (!message.reply) break
        this.#sendMembers(peer, false)
        this.#updateJoins(peer, message.cards)
        break
      case 'suspect':
        for (const name of message.names) {
          if (this.detector.suspectedByPeer(name, now - this.#polledAt))
            this.#mesh.connections.get(name)?.ping()
        }
        break
      case 'forget':
        this.#forgetIfDown(message.names)
    }
  }

  #learn({ name, incarnation, address }: MemberAddress, now: number): void {
    const { own, connections } = this.#mesh
    if (name === own.name || connections.has(name) || this.#mesh.isBanned(incarnation)) return
    const member = { name, incarnation, address: formatAddress(parseAddress('address', address)) }
    this.#members.heardOf(member, now)
  }
}
