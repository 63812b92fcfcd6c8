// A node's connections in the full mesh: at most one for each node name.
//
// A new node with the name or the address of a connected node is admitted only once the old node is
// known to be gone: the new one has both its name and its address, or the old one fails a probe.
// The embedded store relies on this when it takes a new member at a voter's address as proof that
// the voter has ended. A connection's `down` always precedes the `up` of its replacement.

import type { Runtime } from '../../actor/runtime.js'
import type { Socket } from '../../env/env.js'
import { RookeryError } from '../../env/errors.js'
import { isLoopback, isWildcard, parseAddress } from '../../env/network/address.js'
import { FOLLOW_UP_TIMEOUT_MS } from '../membership/failure-detector.js'
import { isMember, type Peer, shareAddress } from '../peers.js'
import { Connection } from './connection.js'
import { type AcceptGreeting, dialAddress } from './greeting.js'
import { describeConflict, HANDSHAKE_MS, Handshake, type OnResult } from './handshake.js'
import { Kind } from './wire.js'

/** A stopping node gives up on a peer that has consumed nothing for this long. */
const LEAVE_TIMEOUT_MS = 500
const STEP_MS = 100
const MAX_BANS = 1024
const MAX_REFUSALS = 256
const REFUSAL_LOG_MS = 60_000

/** Observers are called synchronously, in the order in which they were added. */
export interface MeshObserver {
  up?(connection: Connection, ours: AcceptGreeting, theirs: AcceptGreeting): void
  acked?(connection: Connection): void
  down?(connection: Connection): void
}

export class Mesh {
  readonly runtime: Runtime
  /** This node. The object is mutated and never replaced, because other layers keep it. */
  readonly own: Peer & { address: string | undefined }
  /** The address that this node listens on or advertises. Its host may be a wildcard. */
  announced: string | undefined = undefined
  readonly connections = new Map<string, Connection>()
  readonly observers = new Set<MeshObserver>()
  /** Lists the open channels for the handshake's `accept`. Set by `Channels`. */
  listChannels: () => AcceptGreeting['channels'] = () => []
  stopping = false
  readonly handshakes = new Set<Handshake>()
  readonly #bans = new Map<string, string>()
  readonly #refusals = new Map<string, number>()

  constructor(runtime: Runtime, hidden: boolean) {
    const { origin } = runtime
    this.runtime = runtime
    this.own = { name: origin.name, origin, hidden, address: undefined }
  }

  /**
   * Replaces a wildcard listen host with the host that other members observe, since addresses must
   * identify members. This happens during the handshake, before any connection to a member is up.
   */
  seenBy(peer: Peer, address: string): void {
    const { own, announced } = this
    if (announced === undefined || !isMember(peer) || peer.origin === own.origin) return
    const known = parseAddress('address', own.address)
    if (isWildcard(known) || isLoopback(known)) own.address = dialAddress(announced, address)
  }

  connectionTo(peer: Peer): Connection | undefined {
    const connection = this.connections.get(peer.name)
    return connection?.peer === peer ? connection : undefined
  }

  /** Resolves with true once the peer has established the connection too, or false if it closes. */
  async confirmed(peer: Peer): Promise<boolean> {
    const connection = this.connectionTo(peer)
    if (connection === undefined) return peer === this.own
    if (connection.confirmedAt !== undefined) return true
    return new Promise((resolve) => this.#awaitAck(connection, HANDSHAKE_MS, resolve))
  }

  startHandshake(socket: Socket, onResult: OnResult): void {
    if (this.stopping) socket.destroy()
    else this.handshakes.add(new Handshake(this, socket, onResult))
  }

  accepted(socket: Socket): void {
    this.startHandshake(socket, (result) => {
      if (result instanceof RookeryError && result.code !== 'noconnection') {
        this.logRefusal(socket.remote, result.message)
      }
    })
  }

  /** Logs each cause at most once a minute for each host, since a refused node keeps retrying. */
  logRefusal(remote: string, cause: string): void {
    const now = this.runtime.env.clock.monotonic()
    for (const [key, at] of this.#refusals)
      if (now - at >= REFUSAL_LOG_MS) this.#refusals.delete(key)
    const key = `${remote.replace(/:\d+$/, '')} ${cause}`
    if (this.#refusals.has(key) || this.#refusals.size >= MAX_REFUSALS) return
    this.#refusals.set(key, now)
    this.runtime.log.warn({ remote }, `refused a connection from ${remote}: ${cause}`)
  }

  ban(peer: Peer, reason: string): void {
    this.#bans.set(peer.origin.incarnation, reason)
    const [oldest] = this.#bans.keys()
    if (this.#bans.size > MAX_BANS) this.#bans.delete(oldest as string)
    this.connectionTo(peer)?.closeDeferred(reason)
  }

  isBanned(incarnation: string): boolean {
    return this.#bans.has(incarnation)
  }

  admits(peer: Peer): boolean {
    return !this.isBanned(peer.origin.incarnation) && this.#conflictWith(peer) === undefined
  }

  /** Calls `done`, now or after probing a conflicting node, with any reason to refuse `peer`. */
  checkAdmission(peer: Peer, done: (reason: string | undefined) => void): void {
    const conflict = this.#conflictWith(peer)
    const ban = this.#bans.get(peer.origin.incarnation)
    if (ban !== undefined || conflict === undefined) done(ban)
    else {
      this.#awaitAck(conflict, FOLLOW_UP_TIMEOUT_MS, (alive) =>
        alive ? done(describeConflict(peer, conflict.peer)) : this.checkAdmission(peer, done),
      )
      conflict.ping()
    }
  }

  acceptGreeting(peer: Peer): AcceptGreeting {
    const connected = this.connections.get(peer.name)?.peer.origin === peer.origin
    return { type: 'accept', connected, channels: this.listChannels() }
  }

  /**
   * Whether an existing connection to `peer` stays, which makes a new socket a duplicate. It is
   * stale if the peer acked it before this handshake started, but now reports having none.
   */
  keepsExisting(peer: Peer, theirs: AcceptGreeting, startedAt: number): boolean {
    const old = this.connections.get(peer.name)
    if (old?.peer.origin !== peer.origin) return false
    return theirs.connected || (old.confirmedAt ?? startedAt) >= startedAt
  }

  establish(socket: Socket, peer: Peer, ours: AcceptGreeting, theirs: AcceptGreeting): void {
    const old = this.connections.get(peer.name)
    old?.close('the node has connected anew')
    // After `closeDeferred`, the old connection is closed but has not been reported yet.
    if (old !== undefined) this.closed(old, 'it was abandoned')
    const connection = new Connection(this, socket, peer)
    this.connections.set(peer.name, connection)
    this.#logChange(peer, `connected to ${peer.name}`)
    connection.ping()
    for (const observer of this.observers) observer.up?.(connection, ours, theirs)
  }

  /** A pong or a credit has arrived, which proves that traffic flows both ways. */
  acked(connection: Connection): void {
    connection.confirmedAt ??= this.runtime.env.clock.monotonic()
    for (const observer of this.observers) observer.acked?.(connection)
  }

  /** The connection delivers no record after this call. */
  closed(connection: Connection, cause: string): void {
    const { peer } = connection
    if (this.connections.get(peer.name) !== connection) return
    this.connections.delete(peer.name)
    if (!this.stopping) this.#logChange(peer, `lost the connection to ${peer.name}: ${cause}`)
    for (const observer of this.observers) observer.down?.(connection)
  }

  /** A graceful leave. Resolves once each peer has read all that was sent, or has stalled. */
  async stop(): Promise<void> {
    this.stopping = true
    for (const handshake of this.handshakes) handshake.abort('the node has stopped', 'noconnection')
    const leaves = [...this.connections.values()].map(async (connection) => {
      connection.send(Kind.leave, 0)
      while (connection.open) {
        await new Promise((resolve) => this.#awaitAck(connection, LEAVE_TIMEOUT_MS, resolve))
      }
    })
    await Promise.all(leaves)
  }

  /** The connection to a different, possibly live node that has the name or address of `peer`. */
  #conflictWith(peer: Peer): Connection | undefined {
    const named = this.connections.get(peer.name)
    const restarted = peer.address !== undefined && peer.address === named?.peer.address
    if (named !== undefined && !restarted && named.peer.origin !== peer.origin) return named
    const others = [...this.connections.values()].filter((other) => other !== named)
    return others.find((other) => shareAddress(other.peer, peer))
  }

  /**
   * Waits for the connection's next ack, and closes it if none arrives within `ms`. The time is
   * counted in short steps, so that a stall of this node does not count against the peer.
   */
  #awaitAck(connection: Connection, ms: number, done: (alive: boolean) => void): void {
    const { timers } = this.runtime
    let leftMs = ms
    const countDown = (): void => {
      leftMs -= STEP_MS
      if (leftMs <= 0) connection.close('it does not answer')
      else timer = timers.after(STEP_MS, { fire: countDown }, true)
    }
    let timer = timers.after(STEP_MS, { fire: countDown }, true)
    const settle = (other: Connection, alive: boolean): void => {
      if (other !== connection) return
      timers.cancel(timer)
      this.observers.delete(observer)
      this.runtime.scheduler.defer(() => done(alive))
    }
    const observer: MeshObserver = {
      acked: (other) => settle(other, true),
      down: (other) => settle(other, false),
    }
    this.observers.add(observer)
  }

  #logChange({ name, address, hidden }: Peer, message: string): void {
    this.runtime.log[hidden ? 'debug' : 'info']({ peer: name, address }, message)
  }
}
