// Protocols on top of the connections. Each end of a channel has a number that is never used again,
// and a message names the end that it is for. So what was sent to an end that has since closed is
// dropped, and cannot reach its successor ahead of the fresh start that follows `up`.

import type { Actor } from '../actor/actor.js'
import { damaged } from '../codec/tokens.js'
import type { Channel, ChannelHandlers, LaneName, Peer } from './peers.js'
import type { Connection } from './transport/connection.js'
import type { Accept } from './transport/greeting.js'
import type { Mesh, MeshObserver } from './transport/mesh.js'
import type { OutLane } from './transport/send-buffer.js'
import { Kind } from './transport/wire.js'

const MOST_CHANNELS = 10_000

class End implements Channel<unknown> {
  readonly id: number
  readonly name: string
  readonly lane: LaneName
  readonly handlers: ChannelHandlers<unknown>
  /** The peers that are up, and the numbers of their ends. */
  readonly routes = new Map<Peer, { connection: Connection; id: number }>()
  readonly #owner: Actor

  constructor(
    id: number,
    owner: Actor,
    name: string,
    lane: LaneName,
    handlers: ChannelHandlers<unknown>,
  ) {
    this.id = id
    this.#owner = owner
    this.name = name
    this.lane = lane
    this.handlers = handlers
  }

  send(peer: Peer, message: unknown): void {
    const route = this.routes.get(peer)
    if (route !== undefined)
      this.#write(route.connection, Kind.channel, route.id, undefined, message)
  }

  hasRoom(peer: Peer): boolean {
    return this.#laneTo(peer)?.hasRoom ?? true
  }

  drain(peer: Peer): Promise<void> {
    return new Promise((resolve) => {
      if (this.hasRoom(peer)) resolve()
      else this.#laneTo(peer)?.awaitRoom(resolve)
    })
  }

  beforeNext(peer: Peer, flush: () => void): void {
    this.routes.get(peer)?.connection.beforeNext(flush)
  }

  announce(connection: Connection, kind: number): void {
    this.#write(connection, kind, this.id, this.name, undefined)
  }

  join(connection: Connection, id: number | undefined): void {
    if (id === undefined || this.#owner.ending !== undefined) return
    this.routes.set(connection.peer, { connection, id })
    try {
      this.handlers.up(connection.peer)
    } catch (error) {
      this.#owner.crash(error)
    }
  }

  /** Tells the handlers at once, and returns the steps that they leave for later. */
  part(peer: Peer): Iterable<void> {
    const steps = this.#parting(peer)
    steps.next()
    return steps
  }

  *#parting(peer: Peer): Generator<void> {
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

  #laneTo(peer: Peer): OutLane | undefined {
    return this.routes.get(peer)?.connection[this.lane]
  }

  #write(to: Connection, kind: number, id: number, name: unknown, value: unknown): void {
    if (this.lane === 'data') to.send(kind, id, 0, name, value, 'message')
    else to.sendControl(kind, id, name, value)
  }
}

export class Channels implements MeshObserver {
  readonly #ends = new Map<string, End>()
  readonly #endsById = new Map<number, End>()
  /** The ends that each peer has open. */
  readonly #remotes = new Map<Connection, Map<string, number>>()
  #endsMade = 0

  constructor(mesh: Mesh) {
    mesh.listChannels = () => [...this.#ends.values()].map(({ name, id }) => [name, id])
  }

  open<M>(owner: Actor, name: string, lane: LaneName, handlers: ChannelHandlers<M>): Channel<M> {
    const end = new End(++this.#endsMade, owner, name, lane, handlers)
    if (owner.ending !== undefined) return end
    const activate = (): void => {
      if (owner.ending !== undefined) return
      if (this.#ends.has(name)) {
        owner.crash(new Error(`the channel ${name} is open already`))
        return
      }
      this.#ends.set(name, end)
      this.#endsById.set(end.id, end)
      owner.addExitHook({ onExit: () => this.#close(end) })
      for (const connection of this.#remotes.keys()) end.announce(connection, Kind.open)
      for (const [connection, theirs] of this.#remotes) end.join(connection, theirs.get(name))
    }
    // The handlers must not be called before the owner has its channel.
    if (this.#remotes.size === 0) activate()
    else owner.runtime.scheduler.defer(activate)
    return end
  }

  showKeysOf(peer: Peer): boolean {
    return [...this.#ends.values()].some(({ handlers }) => handlers.hasRegistrationsOf?.(peer))
  }

  up(connection: Connection, ours: Accept, theirs: Accept): void {
    const remote = new Map(theirs.channels)
    const announced = new Map(ours.channels)
    this.#remotes.set(connection, remote)
    connection.channels = {
      receive: (kind, id, _ref, name, value) => this.#receive(connection, kind, id, name, value),
    }
    // Ends may have closed or opened since the handshake listed them.
    for (const [name, id] of announced) {
      if (!this.#endsById.has(id)) connection.sendControl(Kind.close, id, name)
    }
    for (const end of [...this.#ends.values()]) {
      if (announced.get(end.name) !== end.id) end.announce(connection, Kind.open)
      end.join(connection, remote.get(end.name))
    }
  }

  down(connection: Connection): void {
    this.#remotes.delete(connection)
    for (const end of this.#ends.values()) connection.remains.push(end.part(connection.peer))
  }

  #close(end: End): void {
    this.#ends.delete(end.name)
    this.#endsById.delete(end.id)
    end.routes.clear()
    for (const connection of this.#remotes.keys()) end.announce(connection, Kind.close)
  }

  #receive(from: Connection, kind: number, id: number, name: unknown, value: unknown): void {
    const { peer } = from
    if (kind === Kind.channel) {
      const end = this.#endsById.get(id)
      if (end?.routes.has(peer)) end.handlers.message(peer, value)
      return
    }
    const remote = this.#remotes.get(from) as Map<string, number>
    if (kind > Kind.channel || typeof name !== 'string') throw damaged('a known kind of record')
    if (remote.size > MOST_CHANNELS) throw damaged('fewer channels')
    if (kind === Kind.close && remote.get(name) !== id) return
    remote.delete(name)
    Array.from(this.#ends.get(name)?.part(peer) ?? [])
    if (kind === Kind.close) return
    remote.set(name, id)
    this.#ends.get(name)?.join(from, id)
  }
}
