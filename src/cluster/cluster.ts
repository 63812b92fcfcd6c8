// Wires the transport, membership and remote signals together, and implements `Peers`.

import type { Actor } from '../actor/actor.js'
import type { BaseBehaviour } from '../actor/launch.js'
import type { Runtime } from '../actor/runtime.js'
import { type Deadline, deadlineIn } from '../actor/scheduling/deadline.js'
import type { Address, Listener, Socket } from '../env/env.js'
import { formatAddress, parseAddress } from '../env/network/address.js'
import { Channels } from './channels.js'
import { Gossip } from './membership/gossip.js'
import { MemberList } from './membership/member-list.js'
import { type ClusterMember, type Peer, Peers, type SeedNodes } from './peers.js'
import { RemoteRouter } from './remote/router.js'
import { Dialer } from './transport/dialer.js'
import { Mesh } from './transport/mesh.js'
import { Seed } from './transport/seeds.js'

const SETTLE_MS = 1000

type Settle = (node: string, deadline: Deadline) => Promise<void>

interface ClusterSettings {
  readonly hidden: boolean
  readonly seeds: string[]
  readonly exposes: readonly BaseBehaviour[]
  /** The TLS pre-shared key. The first call derives it from the secret. */
  readonly key: () => Promise<string>
}

export class ClusterLayer extends Peers {
  readonly own: Peer
  readonly router: RemoteRouter
  readonly mesh: Mesh
  readonly #channels: Channels
  readonly #dialer: Dialer
  readonly #seeds = new Map<string, Seed>()
  readonly #memberList: MemberList
  #gossip: Gossip | undefined = undefined
  #listener: Listener | undefined = undefined
  /** Sockets that were accepted before `begin`. */
  #backlog: Socket[] | undefined = []

  constructor(runtime: Runtime, settings: ClusterSettings) {
    super()
    this.mesh = new Mesh(runtime, settings.hidden)
    this.own = this.mesh.own
    this.#channels = new Channels(this.mesh)
    this.router = new RemoteRouter(this.mesh, settings.exposes)
    this.#dialer = new Dialer(this.mesh, settings.key)
    for (const seed of settings.seeds) this.#seeds.set(seed, new Seed(runtime, this.#dialer, seed))
    this.#memberList = new MemberList((address) => this.#dialer.keepDialling(address))
    // The order matters. A channel's `up` needs the dialer and the router to know the peer already,
    // and its `down` must run before any process gets 'noconnection'.
    this.mesh.observers
      .add(this.#dialer)
      .add({ up: (connection) => this.router.up(connection) })
      .add(this.#channels)
      .add({ down: (connection) => this.router.down(connection) })
  }

  async listen(address: Address, advertised: string | undefined): Promise<void> {
    const { mesh } = this
    this.#listener = await mesh.runtime.env.network.listen(address, await this.#dialer.key(), {
      accepted: (socket) => (this.#backlog ? this.#backlog.push(socket) : mesh.accepted(socket)),
      refused: (remote, cause) => mesh.logRefusal(remote, cause),
    })
    mesh.announced = advertised ?? formatAddress(this.#listener.address)
    mesh.own.address = mesh.announced
  }

  /** Runs gossip for as long as `actor` lives. */
  runGossip(actor: Actor): void {
    this.#gossip = new Gossip(actor, this.mesh, this.#channels, this.#memberList)
  }

  begin(): void {
    for (const socket of this.#backlog ?? []) this.mesh.accepted(socket)
    this.#backlog = undefined
    this.#dialer.begin()
    for (const seed of this.#seeds.values()) void seed.lookUp()
  }

  async stop(): Promise<void> {
    for (const socket of this.#backlog ?? []) socket.destroy()
    for (const seed of this.#seeds.values()) seed.stop()
    this.#dialer.stop()
    await Promise.all([this.#listener?.close(), this.mesh.stop()])
  }

  /**
   * Connects, and then waits up to a second in all for this node to connect to the peer's members
   * and for `settle`, in which the higher layers catch up with the peer.
   */
  async connect(address: unknown, settle: Settle): Promise<string> {
    const target = formatAddress(parseAddress('address', address))
    const peer = await this.#dialer.connect(target)
    const deadline = deadlineIn(this.mesh.runtime, SETTLE_MS)
    await this.#gossip?.join(peer, deadline)
    await settle(peer.name, deadline)
    // If the peer dropped the connection at once, a second handshake gets its reason.
    return ((await this.mesh.confirmed(peer)) ? peer : await this.#dialer.connect(target)).name
  }

  list(): Peer[] {
    return [...this.mesh.connections.values()].map(({ peer }) => peer)
  }

  members(): ClusterMember[] {
    const members = new Map<string, ClusterMember>()
    for (const { member, left } of this.#memberList.entries.values()) {
      members.set(member.name, { name: member.name, address: member.address, state: 'down', left })
    }
    for (const { name, hidden, address = '' } of [this.own, ...this.list()]) {
      const state = this.#gossip?.detector.isSuspect(name) ? 'suspect' : 'up'
      if (!hidden) members.set(name, { name, address, state })
    }
    return [...members.values()].sort((one, other) => (one.name < other.name ? -1 : 1))
  }

  seeds(): ReadonlyMap<string, SeedNodes> {
    return new Map([...this.#seeds].map(([address, seed]) => [address, seed.nodes()]))
  }

  keepDialling(address: string): () => void {
    return this.#dialer.keepDialling(address)
  }

  refuse(peer: Peer, reason: string): void {
    this.mesh.ban(peer, reason)
  }

  forget(names: readonly string[]): void {
    this.#gossip?.forget(names)
  }

  readonly open: Peers['open'] = (...args) => this.#channels.open(...args)
}
