// The parts of the cluster layer, put together.

import type { Actor } from '../actor/actor.js'
import type { BaseBehaviour } from '../actor/launch.js'
import type { Runtime } from '../actor/runtime.js'
import type { Address, Listener, Socket } from '../env/env.js'
import { formatAddress, parseAddress } from '../env/network/address.js'
import { Channels } from './channels.js'
import { Gossip } from './membership/gossip.js'
import { Membership } from './membership/membership.js'
import {
  type Channel,
  type ChannelHandlers,
  type ClusterMember,
  type LaneName,
  type Peer,
  Peers,
  type SeedNodes,
} from './peers.js'
import { RemoteRouter } from './remote/router.js'
import { Dialer } from './transport/dialer.js'
import { Mesh } from './transport/mesh.js'
import { Seed } from './transport/seeds.js'

const SETTLE_MS = 1000

type Settle = (node: string, deadline: number) => Promise<void>

export interface ClusterSettings {
  readonly hidden: boolean
  readonly seeds: string[]
  readonly exposes: readonly BaseBehaviour[]
  /** Derives it on the first call. */
  key(): Promise<string>
}

export class Cluster extends Peers {
  readonly router: RemoteRouter
  readonly #runtime: Runtime
  readonly #settings: ClusterSettings
  readonly #mesh: Mesh
  readonly #channels: Channels
  readonly #dialer: Dialer
  readonly #seedList = new Map<string, Seed>()
  readonly #membership: Membership
  #gossip: Gossip | undefined = undefined
  #listener: Listener | undefined = undefined
  /** Sockets that came in before `begin`. */
  #early: Socket[] | undefined = []

  constructor(runtime: Runtime, settings: ClusterSettings) {
    super()
    this.#runtime = runtime
    this.#settings = settings
    this.#mesh = new Mesh(runtime, settings.hidden)
    this.#channels = new Channels(this.#mesh)
    this.router = new RemoteRouter(runtime, this.#mesh, settings.exposes)
    this.#dialer = new Dialer(runtime, this.#mesh, settings.key)
    for (const seed of settings.seeds)
      this.#seedList.set(seed, new Seed(runtime, this.#dialer, seed))
    this.#membership = new Membership((address) => this.#dialer.seek(address))
    // Protocols find the seeds' answers and the router's way to a new peer ready in their `up`,
    // and have their `down` before any process hears 'noconnection'.
    this.#mesh.observers
      .add(this.#dialer)
      .add({ up: (connection) => this.router.up(connection) })
      .add(this.#channels)
      .add({ down: (connection) => this.router.down(connection) })
  }

  get own(): Peer {
    return this.#mesh.own
  }

  async listen(address: Address, advertised: string | undefined): Promise<void> {
    const mesh = this.#mesh
    this.#listener = await this.#runtime.env.network.listen(address, await this.#settings.key(), {
      accepted: (socket) => (this.#early ? this.#early.push(socket) : mesh.accepted(socket)),
      refused: (remote, cause) => mesh.refused(remote, cause),
    })
    mesh.listensAt(advertised ?? formatAddress(this.#listener.address))
  }

  /** Runs gossip for as long as `actor` lives. */
  runGossip(actor: Actor): void {
    this.#gossip = new Gossip(actor, this.#mesh, this.#channels, this.#membership)
  }

  begin(): void {
    for (const socket of this.#early ?? []) this.#mesh.accepted(socket)
    this.#early = undefined
    this.#dialer.begin()
    for (const seed of this.#seedList.values()) seed.begin()
  }

  async stop(): Promise<void> {
    for (const socket of this.#early ?? []) socket.destroy()
    for (const seed of this.#seedList.values()) seed.stop()
    this.#dialer.stop()
    await Promise.all([this.#listener?.close(), this.#mesh.stop()])
  }

  /**
   * Once connected, it gives the two sides a moment to become one: this node gets to know the
   * other's members, and then `settle` does the same for the layers that build on this one.
   */
  async connect(address: unknown, settle: Settle): Promise<string> {
    const target = formatAddress(parseAddress('address', address))
    const peer = await this.#dialer.connect(target)
    const deadline = this.#runtime.env.clock.monotonic() + SETTLE_MS
    await this.#gossip?.introducedBy(peer, deadline)
    await settle(peer.name, deadline)
    // A node that hangs up at once gives its reason to the next handshake.
    return ((await this.#mesh.confirmed(peer)) ? peer : await this.#dialer.connect(target)).name
  }

  list(): Peer[] {
    return [...this.#mesh.connections.values()].map(({ peer }) => peer)
  }

  members(): ClusterMember[] {
    const members = new Map<string, ClusterMember>()
    for (const { name, address } of this.#membership.all()) {
      members.set(name, { name, address, state: 'down', left: this.#membership.hasLeft(name) })
    }
    for (const { name, hidden, address = '' } of [this.own, ...this.list()]) {
      const state = this.#gossip?.suspicion.isSuspect(name) ? 'suspect' : 'up'
      if (!hidden) members.set(name, { name, address, state })
    }
    return [...members.values()].sort((one, other) => (one.name < other.name ? -1 : 1))
  }

  seeds(): ReadonlyMap<string, SeedNodes> {
    return new Map([...this.#seedList].map(([address, seed]) => [address, seed.nodes()]))
  }

  keepDialling(address: string): () => void {
    return this.#dialer.seek(address)
  }

  refuse(peer: Peer, reason: string): void {
    this.#mesh.ban(peer, reason)
  }

  forget(names: readonly string[]): void {
    this.#gossip?.forget(names)
  }

  open<M>(owner: Actor, name: string, lane: LaneName, handlers: ChannelHandlers<M>): Channel<M> {
    return this.#channels.open(owner, name, lane, handlers)
  }
}
