// The connections of a node: at most one to each name.
//
// A newcomer with the name or the address of a connected node gets in only once the old one is known
// to be gone: it has both, or the old one no longer answers. Consensus relies on that when it takes
// a new member at a voter's address for proof of the voter's end. A connection's `down` always comes
// before the `up` of the one that replaces it.

import type { Runtime } from '../../actor/runtime.js'
import type { Socket } from '../../env/env.js'
import { RookeryError } from '../../env/errors.js'
import { isLoopback, isWildcard, parseAddress } from '../../env/network/address.js'
import { SECOND_HAND_MS } from '../membership/suspicion.js'
import { isMember, type Peer, shareAddress } from '../peers.js'
import { Connection, type ConnectionEvents } from './connection.js'
import { type Accept, dialledAt } from './greeting.js'
import { clash, HANDSHAKE_MS, Handshake, type Host, type Outcome } from './handshake.js'
import { Kind } from './wire.js'

/** A stopping node gives up on a peer that has taken nothing for this long. */
const FAREWELL_MS = 500
const STEP_MS = 100
const MOST_BANS = 1024
const MOST_COMPLAINTS = 256
const COMPLAINT_MS = 60_000

/** Told synchronously, in the order in which they were added. */
export interface MeshObserver {
  up?(connection: Connection, ours: Accept, theirs: Accept): void
  answered?(connection: Connection): void
  down?(connection: Connection): void
}

export class Mesh implements Host, ConnectionEvents {
  /** One object for good, since others keep it. */
  readonly own: Peer & { address: string | undefined }
  announced: string | undefined = undefined
  readonly connections = new Map<string, Connection>()
  readonly observers = new Set<MeshObserver>()
  /** What a handshake says about channels. */
  listChannels: () => Accept['channels'] = () => []
  stopping = false
  readonly #runtime: Runtime
  readonly #handshakes = new Set<Handshake>()
  /** When each connection first answered, which shows that the other end has it too. */
  readonly #confirmedAt = new Map<Connection, number>()
  readonly #bans = new Map<string, string>()
  readonly #complaints = new Map<string, number>()

  constructor(runtime: Runtime, hidden: boolean) {
    const { origin } = runtime
    this.#runtime = runtime
    this.own = { name: origin.name, origin, hidden, address: undefined }
  }

  listensAt(address: string): void {
    this.announced = address
    this.own.address = address
  }

  /**
   * An address tells members apart, so a wildcard, which many may share, gives way to the host that
   * other members see. That happens before this node is connected to any of them.
   */
  seenBy(peer: Peer, address: string): void {
    const { own, announced } = this
    if (announced === undefined || !isMember(peer) || peer.origin === own.origin) return
    const known = parseAddress('address', own.address)
    if (isWildcard(known) || isLoopback(known)) own.address = dialledAt(announced, address)
  }

  connectionTo(peer: Peer): Connection | undefined {
    const connection = this.connections.get(peer.name)
    return connection?.peer === peer ? connection : undefined
  }

  /** Resolves once the other end has the connection too, or with false if it closes before. */
  async confirmed(peer: Peer): Promise<boolean> {
    const connection = this.connectionTo(peer)
    if (connection === undefined) return peer === this.own
    if (this.#confirmedAt.has(connection)) return true
    return new Promise((resolve) => this.#challenge(connection, HANDSHAKE_MS, resolve))
  }

  greet(socket: Socket, report: (outcome: Outcome) => void): void {
    if (this.stopping) socket.destroy()
    else this.#handshakes.add(new Handshake(this.#runtime, this, socket, report))
  }

  accepted(socket: Socket): void {
    this.greet(socket, (outcome) => {
      if (outcome instanceof RookeryError && outcome.code !== 'noconnection') {
        this.refused(socket.remote, outcome.message)
      }
    })
  }

  /** Logs a cause once a minute for each host, since whoever was refused will try again. */
  refused(remote: string, cause: string): void {
    const now = this.#runtime.env.clock.monotonic()
    for (const [key, at] of this.#complaints)
      if (now - at >= COMPLAINT_MS) this.#complaints.delete(key)
    const key = `${remote.replace(/:\d+$/, '')} ${cause}`
    if (this.#complaints.has(key) || this.#complaints.size >= MOST_COMPLAINTS) return
    this.#complaints.set(key, now)
    this.#runtime.log.warn({ remote }, `refused a connection from ${remote}: ${cause}`)
  }

  ban(peer: Peer, reason: string): void {
    this.#bans.set(peer.origin.incarnation, reason)
    const [oldest] = this.#bans.keys()
    if (this.#bans.size > MOST_BANS) this.#bans.delete(oldest as string)
    this.connectionTo(peer)?.abandon(reason)
  }

  isBanned(incarnation: string): boolean {
    return this.#bans.has(incarnation)
  }

  admits(peer: Peer): boolean {
    return !this.isBanned(peer.origin.incarnation) && this.#rivalOf(peer) === undefined
  }

  vet(peer: Peer, verdict: (reason: string | undefined) => void): void {
    const rival = this.#rivalOf(peer)
    const ban = this.#bans.get(peer.origin.incarnation)
    if (ban !== undefined || rival === undefined) verdict(ban)
    else {
      this.#challenge(rival, SECOND_HAND_MS, (alive) =>
        alive ? verdict(clash(peer, rival.peer)) : this.vet(peer, verdict),
      )
      rival.ping()
    }
  }

  offer(peer: Peer): Accept {
    const connected = this.connections.get(peer.name)?.peer.origin === peer.origin
    return { type: 'accept', connected, channels: this.listChannels() }
  }

  /** A peer that had the old connection before this handshake began, and has none now, lost it. */
  keeps(peer: Peer, theirs: Accept, begunAt: number): boolean {
    const old = this.connections.get(peer.name)
    if (old?.peer.origin !== peer.origin) return false
    return theirs.connected || (this.#confirmedAt.get(old) ?? begunAt) >= begunAt
  }

  establish(socket: Socket, peer: Peer, ours: Accept, theirs: Accept): void {
    const old = this.connections.get(peer.name)
    if (old !== undefined) {
      old.close('the node has connected anew')
      this.closed(old, 'it was abandoned')
    }
    const connection = new Connection(this.#runtime, socket, peer, this)
    this.connections.set(peer.name, connection)
    this.#logChange(peer, `connected to ${peer.name}`)
    connection.ping()
    for (const observer of this.observers) observer.up?.(connection, ours, theirs)
  }

  release(handshake: Handshake): void {
    this.#handshakes.delete(handshake)
  }

  answered(connection: Connection): void {
    if (!this.#confirmedAt.has(connection)) {
      this.#confirmedAt.set(connection, this.#runtime.env.clock.monotonic())
    }
    for (const observer of this.observers) observer.answered?.(connection)
  }

  closed(connection: Connection, cause: string): void {
    const { peer } = connection
    if (this.connections.get(peer.name) !== connection) return
    this.connections.delete(peer.name)
    this.#confirmedAt.delete(connection)
    if (!this.stopping) this.#logChange(peer, `lost the connection to ${peer.name}: ${cause}`)
    for (const observer of this.observers) observer.down?.(connection)
  }

  /** Resolves once each peer has taken what was sent to it, or has stopped taking it. */
  async stop(): Promise<void> {
    this.stopping = true
    for (const handshake of this.#handshakes)
      handshake.abort('the node has stopped', 'noconnection')
    const farewells = [...this.connections.values()].map(async (connection) => {
      connection.send(Kind.leave, 0)
      while (connection.open) {
        await new Promise((resolve) => this.#challenge(connection, FAREWELL_MS, resolve))
      }
    })
    await Promise.all(farewells)
  }

  /** The connection to another node that has the name or address of `peer`, and may still run. */
  #rivalOf(peer: Peer): Connection | undefined {
    const holder = this.connections.get(peer.name)
    const successor = peer.address !== undefined && peer.address === holder?.peer.address
    if (holder !== undefined && !successor && holder.peer.origin !== peer.origin) return holder
    for (const other of this.connections.values()) {
      if (other !== holder && shareAddress(other.peer, peer)) return other
    }
    return undefined
  }

  /**
   * Waits for the connection's next answer, and closes it if none comes within `ms`. The time is
   * counted in steps, so that a stall of this node is not held against the other.
   */
  #challenge(connection: Connection, ms: number, done: (alive: boolean) => void): void {
    const { timers } = this.#runtime
    let leftMs = ms
    const ring = (): void => {
      leftMs -= STEP_MS
      if (leftMs <= 0) connection.close('it does not answer')
      else timer = timers.after(STEP_MS, { fire: ring }, true)
    }
    let timer = timers.after(STEP_MS, { fire: ring }, true)
    const settle = (other: Connection, alive: boolean): void => {
      if (other !== connection) return
      timers.cancel(timer)
      this.observers.delete(observer)
      this.#runtime.scheduler.defer(() => done(alive))
    }
    const observer: MeshObserver = {
      answered: (other) => settle(other, true),
      down: (other) => settle(other, false),
    }
    this.observers.add(observer)
  }

  #logChange({ name, address, hidden }: Peer, message: string): void {
    this.#runtime.log[hidden ? 'debug' : 'info']({ peer: name, address }, message)
  }
}
