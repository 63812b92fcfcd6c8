// What connected nodes tell each other of their `lease` and `coordinator` options.
//
// Leases may differ, so a timeout that must outlast another node's lease uses the longest lease
// that this node knows of. Coordinators may not differ: each would give the same name to its own nodes.

import type { Actor } from '../actor/actor.js'
import type { Runtime } from '../actor/runtime.js'
import { type Channel, type Peer, Peers } from '../cluster/peers.js'
import { RookeryError } from '../env/errors.js'

/** A failover takes less than this many leases of the node that has failed. */
const LEASES_PER_FAILOVER = 3

/** Sent when a connection opens, and again when `longestLeaseMs` changes. */
interface Announcement {
  /** Null for the embedded store. */
  readonly coordinator: string | null
  readonly leaseMs: number
  /** The longest lease of the sender and its peers, some of which the receiver may never meet. */
  readonly longestLeaseMs: number
}

export class PeerOptions {
  /** The default timeout of a request that must outlast a failover. */
  failoverMs: number
  /** The longest lease that this run of the node has heard of. */
  longestLeaseEverMs: number
  readonly #runtime: Runtime
  /** From the connected peers, and from those whose failover may still be under way. */
  readonly #announcements = new Map<Peer, Announcement>()
  #own: Announcement
  #channel: Channel<Announcement> | undefined

  constructor(runtime: Runtime, leaseMs: number, coordinator: string | null) {
    this.#runtime = runtime
    this.#own = { coordinator, leaseMs, longestLeaseMs: leaseMs }
    this.failoverMs = LEASES_PER_FAILOVER * leaseMs
    this.longestLeaseEverMs = leaseMs
  }

  /** Exchanges announcements with the other nodes until `owner` ends. */
  open(owner: Actor): void {
    const peers = this.#runtime.service(Peers)
    this.#channel = peers.open<Announcement>(owner, 'options', 'control', {
      up: (peer) => this.#channel?.send(peer, this.#own),
      down: (peer) => this.#forgetAfterFailover(peer),
      message: (peer, announcement) => this.#receive(peer, announcement),
    })
    owner.addExitHook({
      onExit: () => {
        for (const peer of peers.list()) this.#forgetAfterFailover(peer)
      },
    })
  }

  /** Whether `node` uses another store than this node, as is allowed if one of them is a tool. */
  usesOtherStore(node: string): boolean {
    const [, announcement] = [...this.#announcements].findLast(([{ name }]) => name === node) ?? []
    return announcement !== undefined && announcement.coordinator !== this.#own.coordinator
  }

  #receive(peer: Peer, announcement: Announcement): void {
    const { coordinator, leaseMs, longestLeaseMs } = Object(announcement) as Announcement
    const named = coordinator === null || typeof coordinator === 'string'
    if (!named || !Number.isFinite(leaseMs) || !Number.isFinite(longestLeaseMs)) {
      const message = 'an announcement must be of a coordinator and two leases'
      throw new RookeryError('badArgument', message)
    }
    const peers = this.#runtime.service(Peers)
    const { coordinator: ours } = this.#own
    if (coordinator === ours || isTool(peer, coordinator) || isTool(peers.own, ours)) {
      this.#announcements.set(peer, announcement)
      this.#recompute()
      return
    }
    const reason =
      `${peers.own.name} coordinates through ${describe(ours)} and ${peer.name} through ` +
      `${describe(coordinator)}, so both could hold one name. Give them the same coordinator`
    this.#runtime.log.error({ peer: peer.name }, reason)
    peers.refuse(peer, reason)
  }

  #forgetAfterFailover(peer: Peer): void {
    const last = this.#announcements.get(peer)
    const ms = last?.longestLeaseMs ?? 0
    const fire = (): void => {
      // A peer announces itself anew when the channel reopens on the same connection.
      if (this.#announcements.get(peer) !== last) return
      this.#announcements.delete(peer)
      this.#recompute()
    }
    if (ms <= this.#own.leaseMs) this.#announcements.delete(peer)
    else this.#runtime.timers.after(LEASES_PER_FAILOVER * ms, { fire }, false)
  }

  #recompute(): void {
    const all = [...this.#announcements.values()]
    // Only each peer's own lease is passed on, or a long lease would circulate after its node left.
    const longestLeaseMs = Math.max(this.#own.leaseMs, ...all.map(({ leaseMs }) => leaseMs))
    const longest = Math.max(longestLeaseMs, ...all.map((each) => each.longestLeaseMs))
    this.failoverMs = LEASES_PER_FAILOVER * longest
    this.longestLeaseEverMs = Math.max(this.longestLeaseEverMs, longest)
    if (longestLeaseMs === this.#own.longestLeaseMs) return
    this.#own = { ...this.#own, longestLeaseMs }
    for (const peer of this.#runtime.service(Peers).list()) this.#channel?.send(peer, this.#own)
  }
}

/** A hidden node never founds an embedded store, so it holds no name in a cluster on etcd. */
function isTool({ hidden }: Peer, coordinator: string | null): boolean {
  return hidden && coordinator === null
}

function describe(coordinator: string | null): string {
  return coordinator ?? 'the embedded store'
}
