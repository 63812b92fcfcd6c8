// Multiplexes named protocols over the connections. Each endpoint of a channel has an id that is
// never reused, and each message carries the id of its destination. So a message to a closed
// endpoint is dropped, and cannot reach the reopened one ahead of the state that is sent on `up`.

import type { Actor } from '../actor/actor.js'
import { runAs } from '../actor/callbacks.js'
import { damaged } from '../codec/tokens.js'
import type { Channel, ChannelHandlers, LaneName, Peer } from './peers.js'
import type { Connection } from './transport/connection.js'
import type { AcceptGreeting } from './transport/greeting.js'
import type { Mesh, MeshObserver } from './transport/mesh.js'
import type { SendLane } from './transport/send-buffer.js'
import { Kind } from './transport/wire.js'

const MAX_CHANNELS = 10_000

class Endpoint implements Channel<unknown> {
  readonly id: number
  readonly name: string
  readonly lane: LaneName
  readonly handlers: ChannelHandlers
  /** The peers that are up, with the ids of their endpoints. */
  readonly routes = new Map<Peer, { connection: Connection; id: number }>()
  readonly #owner: Actor

  constructor(id: number, owner: Actor, name: string, lane: LaneName, handlers: ChannelHandlers) {
    this.id = id
    this.#owner = owner
    this.name = name
    this.lane = lane
    this.handlers = handlers
  }

  send(peer: Peer, message: unknown): void {
    const to = this.routes.get(peer)
    if (to !== undefined) this.#write(to.connection, Kind.channel, to.id, undefined, message)
  }

  hasRoom(peer: Peer): boolean {
    return this.#laneTo(peer)?.hasRoom ?? true
  }

  drain(peer: Peer): Promise<void> {
    if (this.hasRoom(peer)) return Promise.resolve()
    return new Promise((resolve) => this.#laneTo(peer)?.awaitRoom(resolve))
  }

  beforeNext(peer: Peer, flush: () => void): void {
    this.routes.get(peer)?.connection.beforeNext(flush)
  }

  announce(connection: Connection, kind: number): void {
    this.#write(connection, kind, this.id, this.name, undefined)
  }

  peerUp(connection: Connection, id: number | undefined): void {
    if (id === undefined || this.#owner.ending !== undefined) return
    this.routes.set(connection.peer, { connection, id })
    runAs(this.#owner, () => this.handlers.up(connection.peer))
  }

  /** Calls the `down` handler now, and returns the cleanup steps that it deferred. */
  peerDown(peer: Peer): Iterable<void> {
    const steps = this.#downSteps(peer)
    steps.next()
    return steps
  }

  *#downSteps(peer: Peer): Generator<void> {
    let rest: Iterable<void> = []
    try {
      if (!this.routes.delete(peer)) return
      yield this.handlers.down(peer, (steps) => {
        rest = steps
      })
      yield* rest
    } catch (error) {
      this.#owner.crash(error)
    }
  }

  #laneTo(peer: Peer): SendLane | undefined {
    return this.routes.get(peer)?.connection[this.lane]
  }

  #write(to: Connection, kind: number, id: number, name: unknown, value: unknown): void {
    if (this.lane === 'data') to.send(kind, id, 0, name, value, 'message')
    else to.sendControl(kind, id, name, value)
  }
}

export class Channels implements MeshObserver {
  readonly #endpoints = new Map<string, Endpoint>()
  readonly #endpointsById = new Map<number, Endpoint>()
  /** The ids of each peer's open endpoints, by channel name. */
  readonly #remotes = new Map<Connection, Map<string, number>>()
  #lastId = 0

  constructor(mesh: Mesh) {
    mesh.listChannels = () => [...this.#endpoints.values()].map(({ name, id }) => [name, id])
  }

  open<M>(owner: Actor, name: string, lane: LaneName, handlers: ChannelHandlers<M>): Channel<M> {
    const endpoint = new Endpoint(++this.#lastId, owner, name, lane, handlers)
    const activate = (): void => {
      if (owner.ending !== undefined) return
      if (this.#endpoints.has(name)) {
        owner.crash(new Error(`the channel ${name} is open already`))
        return
      }
      this.#endpoints.set(name, endpoint)
      this.#endpointsById.set(endpoint.id, endpoint)
      owner.addExitHook({ onExit: () => this.#close(endpoint) })
      for (const connection of this.#remotes.keys()) endpoint.announce(connection, Kind.open)
      for (const [connection, theirs] of this.#remotes)
        endpoint.peerUp(connection, theirs.get(name))
    }
    // No handler may be called before `open` has returned the channel to its owner.
    if (this.#remotes.size === 0) activate()
    else owner.runtime.scheduler.defer(activate)
    return endpoint
  }

  hasRegistrationsOf(peer: Peer): boolean {
    return [...this.#endpoints.values()].some(({ handlers }) => handlers.hasRegistrationsOf?.(peer))
  }

  up(connection: Connection, ours: AcceptGreeting, theirs: AcceptGreeting): void {
    const remote = new Map(theirs.channels)
    const announced = new Map(ours.channels)
    this.#remotes.set(connection, remote)
    connection.toChannels = this.#receive.bind(this, connection)
    // Endpoints may have closed or opened since the handshake listed them.
    for (const [name, id] of announced) {
      if (!this.#endpointsById.has(id)) connection.sendControl(Kind.close, id, name)
    }
    for (const endpoint of [...this.#endpoints.values()]) {
      if (announced.get(endpoint.name) !== endpoint.id) endpoint.announce(connection, Kind.open)
      endpoint.peerUp(connection, remote.get(endpoint.name))
    }
  }

  down(connection: Connection): void {
    this.#remotes.delete(connection)
    for (const endpoint of this.#endpoints.values())
      connection.cleanupSteps.push(endpoint.peerDown(connection.peer))
  }

  #close(endpoint: Endpoint): void {
    this.#endpoints.delete(endpoint.name)
    this.#endpointsById.delete(endpoint.id)
    endpoint.routes.clear()
    for (const connection of this.#remotes.keys()) endpoint.announce(connection, Kind.close)
  }

  #receive(from: Connection, kind: number, id: number, name: unknown, value: unknown): void {
    const { peer } = from
    if (kind === Kind.channel) {
      const endpoint = this.#endpointsById.get(id)
      if (endpoint?.routes.has(peer)) endpoint.handlers.message(peer, value)
      return
    }
    const remote = this.#remotes.get(from) as Map<string, number>
    if (kind > Kind.channel || typeof name !== 'string') throw damaged('a known kind of record')
    if (remote.size > MAX_CHANNELS) throw damaged('fewer channels')
    if (kind === Kind.close && remote.get(name) !== id) return
    remote.delete(name)
    Array.from(this.#endpoints.get(name)?.peerDown(peer) ?? [])
    if (kind === Kind.close) return
    remote.set(name, id)
    this.#endpoints.get(name)?.peerUp(from, id)
  }
}
