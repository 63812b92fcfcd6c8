// Global properties, counters, resources, aggregates and group members, on every connected node.
//
// Each holding has one author, its holder's node, which tells each peer directly. A peer keeps what
// it was told for exactly as long as that connection lasts, and a new connection starts from
// nothing. So there is nothing to merge: a node shows the union of the nodes that it reaches.

import type { Actor } from '../../actor/actor.js'
import type { Origin, ProcessId } from '../../actor/pid.js'
import type { Channel, Peer, Peers } from '../../cluster/peers.js'
import { damaged } from '../../codec/tokens.js'
import { RookeryError } from '../../env/errors.js'
import type { Listener, Registration } from '../table/entry.js'
import type { RegistryTable } from '../table/table.js'
import { addition, type Delta, toWire } from './delta.js'
import { DeltaStream } from './delta-stream.js'
import { PeerRegistrations } from './peer-registrations.js'

export class Replication implements Listener {
  readonly #table: RegistryTable
  /** The holdings of this node's processes, with their ids. */
  readonly #own = new Map<Registration, number>()
  #lastId = 0
  readonly #links = new Map<Origin, { feed: DeltaStream; replica: PeerRegistrations }>()

  constructor(table: RegistryTable) {
    this.#table = table
    for (const shelf of table.replicated) shelf.observer = this
    table.shelf('n', 'g').observer = { removed: (holding) => this.#nameRemoved(holding) }
  }

  /** Replicates until `owner` ends. */
  open(owner: Actor, peers: Peers): void {
    const channel: Channel<Delta[]> = peers.open(owner, 'directory', 'data', {
      up: (peer) => this.#connect(channel, peer),
      down: ({ origin }, inSteps) => inSteps(this.#disconnect(origin)),
      message: ({ origin }, batch) => {
        if (!Array.isArray(batch)) throw damaged('a list of news')
        for (const news of batch) this.#links.get(origin)?.replica.apply(news)
      },
      hasRegistrationsOf: ({ origin }) => (this.#links.get(origin)?.replica.size ?? 0) > 0,
    })
    owner.addExitHook({
      onExit: () => {
        for (const origin of this.#links.keys()) Array.from(this.#disconnect(origin))
      },
    })
  }

  reaches({ origin }: ProcessId): boolean {
    return origin === this.#table.runtime.origin || this.#links.has(origin)
  }

  /** Moves a holding to a process of another node, at most once, as a message would go. */
  giveAway(holding: Registration, to: ProcessId): void {
    const link = this.#links.get(to.origin)
    if (link === undefined) {
      throw new RookeryError('noconnection', `the node of ${to} is not connected; the key stays`)
    }
    const { slot, value, initial } = holding
    const start = typeof initial === 'number' ? initial : 0
    holding.onExit()
    link.feed.tellNow(['gift', start, slot.shelf.type, slot.text, to.id, toWire(value)])
  }

  added(holding: Registration): void {
    const { pid, tie } = holding
    if (pid === undefined || tie === undefined) return
    pid.origin.share(pid)
    this.#own.set(holding, ++this.#lastId)
    this.#tell(addition(this.#lastId, holding))
  }

  changed(holding: Registration): void {
    const id = this.#own.get(holding)
    if (id !== undefined) this.#tell(['set', id, toWire(holding.value)])
  }

  removed(holding: Registration): void {
    const id = this.#own.get(holding)
    if (id === undefined) return
    this.#own.delete(holding)
    this.#tell(['drop', id])
  }

  /** The store frees the name too, but possibly after the holder's DOWN has arrived. */
  #nameRemoved({ pid, tie, slot }: Registration): void {
    if (pid === undefined || tie === undefined || pid.actor !== undefined) return
    this.#tell(['ended', ++this.#lastId, slot.text, pid.id])
  }

  #tell(news: Delta): void {
    for (const { feed } of this.#links.values()) feed.tell(news)
  }

  #connect(channel: Channel<Delta[]>, peer: Peer): void {
    const table = this.#table
    const own = this.#own
    const lastId = this.#lastId
    const feed = new DeltaStream(table.runtime.env.clock, channel, peer, own, lastId)
    this.#links.set(peer.origin, { feed, replica: new PeerRegistrations(table, peer.origin) })
  }

  /** Returns the steps that drop the peer's keys. */
  #disconnect(origin: Origin): Iterable<void> {
    const link = this.#links.get(origin)
    this.#links.delete(origin)
    link?.feed.close()
    return link?.replica.clear() ?? []
  }
}
