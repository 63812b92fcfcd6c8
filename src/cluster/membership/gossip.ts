// Drives membership.ts and suspicion.ts, so that one seed is enough to learn of every node.
//
// A node tells its neighbours of each member that it connects to; they dial it, and tell theirs.
// New peers compare digests, as do two random ones every few seconds, and swap their lists if they
// differ. Hidden nodes only listen, so a tool that visits two clusters does not join them.

import type { Actor } from '../../actor/actor.js'
import { isIncarnation, isNodeName } from '../../actor/pid.js'
import type { Runtime } from '../../actor/runtime.js'
import type { Timer } from '../../actor/scheduling/timers.js'
import { damaged } from '../../codec/tokens.js'
import { formatAddress, parseAddress } from '../../env/network/address.js'
import type { Channels } from '../channels.js'
import { type Channel, isMember, type Peer } from '../peers.js'
import type { Connection } from '../transport/connection.js'
import type { Mesh, MeshObserver } from '../transport/mesh.js'
import { type Card, type Membership, MOST_MEMBERS } from './membership.js'
import { type Interest, Suspicion } from './suspicion.js'

const COMPARE_MS = 5000
const NEWS_MS = 20
/** When many nodes connect at once, a few comparisons between two ticks are enough. */
const MOST_COMPARISONS = 4

type Message =
  | { type: 'digest'; digest: string }
  | { type: 'members'; cards: Card[]; reply: boolean }
  | { type: 'suspect'; names: readonly string[] }
  | { type: 'forget'; names: readonly string[] }

/** The wait for connections to the members that `peer` has. */
interface Introduction {
  readonly peer: Peer
  /** `undefined` until its list has come. */
  missing: Set<string> | undefined
  finish(): void
}

export class Gossip implements MeshObserver {
  readonly suspicion: Suspicion
  readonly #actor: Actor
  readonly #runtime: Runtime
  readonly #mesh: Mesh
  readonly #channels: Channels
  readonly #membership: Membership
  readonly #channel: Channel<Message>
  readonly #introductions = new Set<Introduction>()
  #timer: Timer | undefined = undefined
  #tickedAt = 0
  #compareAt = 0
  #comparisons = 0
  #news: Card[] = []

  constructor(actor: Actor, mesh: Mesh, channels: Channels, membership: Membership) {
    this.#actor = actor
    this.#runtime = actor.runtime
    this.#mesh = mesh
    this.#channels = channels
    this.#membership = membership
    this.suspicion = new Suspicion(mesh.own.name)
    this.#channel = channels.open<Message>(actor, 'gossip', 'control', {
      up: (peer) => {
        if (this.#comparisons++ < MOST_COMPARISONS) this.#compare(peer)
      },
      down: () => {},
      message: (peer, message) => this.#receive(peer, message),
    })
    mesh.observers.add(this)
    actor.addExitHook({ onExit: () => mesh.observers.delete(this) })
    for (const connection of mesh.connections.values()) this.up(connection)
  }

  up({ peer }: Connection): void {
    this.suspicion.add(peer.name)
    if (this.#timer === undefined) this.#awaitTick(this.#runtime.env.clock.monotonic())
    const card = cardOf(peer)
    if (card === undefined) {
      this.#membership.forget(peer.name)
      return
    }
    this.#membership.connected(card)
    if (this.#mesh.own.hidden) return
    if (this.#news.push(card) === 1) this.#after(NEWS_MS, () => this.#spreadNews())
  }

  answered({ peer }: Connection): void {
    this.suspicion.answered(peer.name)
    for (const { missing, finish } of this.#introductions) {
      if (missing?.delete(peer.name) && missing.size === 0) finish()
    }
  }

  down({ peer, left }: Connection): void {
    this.suspicion.remove(peer.name)
    for (const each of this.#introductions) if (each.peer === peer) each.finish()
    if (this.#mesh.isBanned(peer.origin.incarnation)) this.#membership.forget(peer.name)
    else this.#membership.lost(peer.name, left, this.#runtime.env.clock.monotonic())
  }

  forget(names: readonly string[]): void {
    this.#dropLost(names)
    for (const { peer } of this.#mesh.connections.values()) {
      this.#channel.send(peer, { type: 'forget', names })
    }
  }

  /** Resolves once this node has the members that `peer` has, or at `deadline`. */
  introducedBy(peer: Peer, deadline: number): Promise<void> {
    if (peer.hidden || this.#mesh.connectionTo(peer) === undefined) return Promise.resolve()
    return new Promise((resolve) => {
      const { timers } = this.#runtime
      const finish = (): void => {
        this.#introductions.delete(introduction)
        timers.cancel(timer)
        resolve()
      }
      const introduction: Introduction = { peer, missing: undefined, finish }
      const timer = timers.at(deadline, { fire: finish }, false)
      this.#introductions.add(introduction)
      // No list has this digest, so the whole list comes back.
      this.#channel.send(peer, { type: 'digest', digest: '' })
    })
  }

  #dropLost(names: readonly string[]): void {
    for (const name of names) if (!this.#mesh.connections.has(name)) this.#membership.forget(name)
  }

  #noteList(peer: Peer, cards: Card[]): void {
    const { own, connections } = this.#mesh
    const names = cards.map(({ name }) => name)
    for (const introduction of this.#introductions) {
      if (introduction.peer !== peer) continue
      const missing = names.filter((name) => name !== own.name && !connections.has(name))
      introduction.missing ??= new Set(missing)
      if (introduction.missing.size === 0) introduction.finish()
    }
  }

  #after(ms: number, action: () => void): Timer {
    const ring = (): void => {
      try {
        if (this.#actor.ending === undefined) action()
      } catch (error) {
        this.#actor.crash(error)
      }
    }
    return this.#runtime.timers.after(ms, { fire: ring }, false)
  }

  #awaitTick(now: number): void {
    this.#tickedAt = now
    this.#timer = this.#after(this.suspicion.tickMs, this.#tick)
  }

  readonly #tick = (): void => {
    const { connections } = this.#mesh
    const now = this.#runtime.env.clock.monotonic()
    const { probe, suspect, silent } = this.suspicion.tick(now - this.#tickedAt, this.#interest)
    for (const name of silent) connections.get(name)?.close('it does not answer')
    for (const name of probe) connections.get(name)?.ping()
    if (suspect.length > 0) {
      this.#runtime.log.debug({ peers: suspect }, 'a probe went unanswered')
      for (const { peer } of connections.values()) {
        if (!suspect.includes(peer.name))
          this.#channel.send(peer, { type: 'suspect', names: suspect })
      }
    }
    this.#comparisons = 0
    if (now >= this.#compareAt) {
      this.#compareAt = now + COMPARE_MS
      this.#membership.expire(now)
      const other = [...connections.values()][
        Math.floor(this.#runtime.env.random() * connections.size)
      ]
      if (other !== undefined) this.#compare(other.peer)
    }
    if (connections.size > 0 || this.#membership.size > 0) this.#awaitTick(now)
    else this.#timer = undefined
  }

  readonly #interest = (name: string): Interest => {
    const connection = this.#mesh.connections.get(name) as Connection
    const { used, signals, peer } = connection
    connection.used = false
    // Others may not be connected to a node that is no member, so nobody else would notice.
    if (used || signals.awaited || !isMember(peer)) return 'use'
    return this.#channels.showKeysOf(peer) ? 'keys' : 'none'
  }

  #compare(peer: Peer): void {
    if (!peer.hidden) this.#channel.send(peer, { type: 'digest', digest: this.#digest() })
  }

  #digest(): string {
    const { own } = this.#mesh
    return this.#membership.digest(isMember(own) ? [own.origin.incarnation] : [])
  }

  #spreadNews(): void {
    const { connections } = this.#mesh
    const cards = this.#news.filter(({ name }) => connections.has(name))
    const neighbours = this.suspicion.neighbours()
    this.#news = []
    for (const { peer } of connections.values()) {
      if (!isMember(peer) || neighbours.includes(peer.name)) {
        this.#channel.send(peer, { type: 'members', cards, reply: false })
      }
    }
  }

  #sendMembers(peer: Peer, reply: boolean): void {
    if (this.#mesh.own.hidden) return
    this.#channel.send(peer, { type: 'members', cards: this.#membership.vouched(), reply })
  }

  #receive(peer: Peer, message: Message): void {
    const now = this.#runtime.env.clock.monotonic()
    switch (message?.type) {
      case 'digest':
        if (message.digest !== this.#digest()) this.#sendMembers(peer, true)
        break
      case 'members':
        for (const card of listed(message.cards)) this.#learn(card, now)
        if (!message.reply) break
        this.#sendMembers(peer, false)
        this.#noteList(peer, message.cards)
        break
      case 'suspect':
        for (const name of listed(message.names)) {
          if (this.suspicion.rumour(name, now - this.#tickedAt))
            this.#mesh.connections.get(name)?.ping()
        }
        break
      case 'forget':
        this.#dropLost(listed(message.names))
        break
      default:
        throw damaged('a known kind of gossip')
    }
  }

  #learn(heard: Card | undefined, now: number): void {
    const { name, incarnation, address }: Partial<Card> = heard ?? {}
    if (!isNodeName(name) || !isIncarnation(incarnation)) throw damaged('a member')
    const { own, connections } = this.#mesh
    if (name === own.name || connections.has(name) || this.#mesh.isBanned(incarnation)) return
    const card = { name, incarnation, address: formatAddress(parseAddress('address', address)) }
    this.#membership.heardOf(card, now)
  }
}

function listed<T>(members: readonly T[]): readonly T[] {
  if (Array.isArray(members) && members.length <= MOST_MEMBERS) return members
  throw damaged('a list of members')
}

function cardOf(peer: Peer): Card | undefined {
  if (!isMember(peer)) return undefined
  return { name: peer.name, incarnation: peer.origin.incarnation, address: peer.address as string }
}
