// Global properties, counters, resources, aggregates and group members, on every connected node.
//
// Each registration has one writer, its holder's node, which sends deltas to each peer directly. A
// peer keeps them for exactly as long as that connection lasts, and a new connection starts from
// nothing. So there are no conflicts: a node shows the union of the nodes that it is connected to.

import type { Actor } from '../../actor/actor.js'
import type { Origin, ProcessId } from '../../actor/pid.js'
import type { Channel, Peer, Peers } from '../../cluster/peers.js'
import { damaged } from '../../codec/tokens.js'
import { RookeryError } from '../../env/errors.js'
import type { KeyListener, Registration } from '../table/key-entry.js'
import type { RegistryTable } from '../table/table.js'
import { addition, type Delta, toWire } from './delta.js'
import { DeltaStream } from './delta-stream.js'
import { PeerRegistrations } from './peer-registrations.js'

export class RegistryReplication implements KeyListener {
  /** Called whenever a node has connected. */
  readonly connectListeners = new Set<() => void>()
  readonly #table: RegistryTable
  /** The registrations of this node's processes, with their ids, in the order of those. */
  readonly #own = new Map<Registration, number>()
  #lastId = 0
  readonly #peers = new Map<Origin, { stream: DeltaStream; received: PeerRegistrations }>()

  constructor(table: RegistryTable) {
    this.#table = table
    for (const index of table.replicated) index.observer = this
    table.index('n', 'g').observer = { removed: (registration) => this.#nameRemoved(registration) }
  }

  /** Replicates until `owner` ends. */
  open(owner: Actor, peers: Peers): void {
    const channel: Channel<Delta[]> = peers.open(owner, 'directory', 'data', {
      up: (peer) => this.#connect(channel, peer),
      down: ({ origin }, inSteps) => inSteps(this.#disconnect(origin)),
      message: ({ origin }, batch) => {
        if (!Array.isArray(batch)) throw damaged('a list of deltas')
        for (const delta of batch) this.#peers.get(origin)?.received.apply(delta)
      },
      hasRegistrationsOf: ({ origin }) => (this.#peers.get(origin)?.received.size ?? 0) > 0,
    })
    owner.addExitHook({
      onExit: () => {
        for (const origin of this.#peers.keys()) Array.from(this.#disconnect(origin))
      },
    })
  }

  /** Whether the process is on this node or on a connected one. */
  reaches({ origin }: ProcessId): boolean {
    return origin === this.#table.runtime.origin || this.#peers.has(origin)
  }

  /** Moves a registration to a process of another node. Like a message, it arrives at most once. */
  giveAway(registration: Registration, to: ProcessId): void {
    const peer = this.#peers.get(to.origin)
    if (peer === undefined) {
      throw new RookeryError('noconnection', `the node of ${to} is not connected; the key stays`)
    }
    const { entry, value, initial } = registration
    const start = typeof initial === 'number' ? initial : 0
    registration.onExit()
    peer.stream.pushNow(['gift', start, entry.index.type, entry.text, to.id, toWire(value)])
  }

  added(registration: Registration): void {
    const { pid, exitHook } = registration
    if (pid === undefined || exitHook === undefined) return
    pid.origin.share(pid)
    this.#own.set(registration, ++this.#lastId)
    this.#broadcast(addition(this.#lastId, registration))
  }

  changed(registration: Registration): void {
    const id = this.#own.get(registration)
    if (id !== undefined) this.#broadcast(['set', id, toWire(registration.value)])
  }

  removed(registration: Registration): void {
    const id = this.#own.get(registration)
    if (id === undefined) return
    this.#own.delete(registration)
    this.#broadcast(['drop', id])
  }

  /** Tells peers that a local holder has ended: the store may free its name only after its DOWN. */
  #nameRemoved({ pid, exitHook, entry }: Registration): void {
    if (pid === undefined || exitHook === undefined || pid.actor !== undefined) return
    this.#broadcast(['ended', ++this.#lastId, entry.text, pid.id])
  }

  #broadcast(delta: Delta): void {
    for (const { stream } of this.#peers.values()) stream.push(delta)
  }

  #connect(channel: Channel<Delta[]>, peer: Peer): void {
    const table = this.#table
    const initialSync = this.#additionsUpTo(this.#lastId)
    const stream = new DeltaStream(table.runtime.env.clock, channel, peer, initialSync)
    this.#peers.set(peer.origin, { stream, received: new PeerRegistrations(table, peer.origin) })
    for (const listener of this.connectListeners) listener()
  }

  /** Lazy, so that each registration is sent with its value at that moment. */
  *#additionsUpTo(lastId: number): Generator<Delta> {
    for (const [registration, id] of this.#own) {
      if (id > lastId) return
      yield addition(id, registration)
    }
  }

  /** Returns the steps that drop the peer's keys. */
  #disconnect(origin: Origin): Iterable<void> {
    const peer = this.#peers.get(origin)
    this.#peers.delete(origin)
    peer?.stream.close()
    return peer?.received.clear() ?? []
  }
}
