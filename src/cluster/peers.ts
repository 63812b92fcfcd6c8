// What the cluster offers the protocols that run on it: `up`, `down` and `message`.

import type { Actor } from '../actor/actor.js'
import type { Origin } from '../actor/pid.js'

/** One connection to another node. A node that reconnects is a new Peer with the same origin. */
export interface Peer {
  readonly name: string
  readonly origin: Origin
  /** A client or a tool. */
  readonly hidden: boolean
  /** 'host:port', if it listens. */
  readonly address: string | undefined
}

/** Whether gossip tells of it, and the others dial it. */
export function isMember({ hidden, address }: Peer): boolean {
  return !hidden && address !== undefined
}

/**
 * 'data' keeps its order with the signals between processes, so a name that was registered before
 * a send is known when the message arrives. 'control' never queues behind either.
 */
export type LaneName = 'data' | 'control'

/**
 * Called synchronously, in the order of events. Between a peer's `up` and its `down`, messages
 * arrive in order and without a gap. A node's `down` comes before its next `up`, and before any
 * process hears 'noconnection'. A throw from `message` is blamed on the peer: its connection drops.
 */
export interface ChannelHandlers<M> {
  up(peer: Peer): void
  /** Work that may be too long for one turn goes to `inSteps`, and counts as part of the `down`. */
  down(peer: Peer, inSteps: (steps: Iterable<void>) => void): void
  message(peer: Peer, message: M): void
  /** Whether this node shows something that must go when `peer` is lost. It is then probed more. */
  hasRegistrationsOf?(peer: Peer): boolean
}

export interface Channel<M> {
  /**
   * Throws only if the message cannot travel. To a peer that is down, nothing is sent, and one that
   * falls too far behind loses its connection.
   */
  send(peer: Peer, message: M): void
  /** Resolves once the way to `peer` has room, or the peer is down. */
  drain(peer: Peer): Promise<void>
  /** Whether `drain` would resolve at once. */
  hasRoom(peer: Peer): boolean
  /** Runs `flush` once, just before anything is next written to the peer's data lane. */
  beforeNext(peer: Peer, flush: () => void): void
}

export interface ClusterMember {
  readonly name: string
  /** Empty if it does not listen. */
  readonly address: string
  readonly state: 'up' | 'suspect' | 'down'
  /** Whether it is down because it was stopped. */
  readonly left?: boolean
}

/** The visible nodes that a seed stands for, once all have answered. This node may be one. */
export type SeedNodes = readonly Peer[] | undefined

/** How many of the seeds have all their nodes among `present`. */
export function seedsAmong(seeds: Iterable<SeedNodes>, present: readonly Peer[]): number {
  const isPresent = ({ origin }: Peer): boolean => present.some((peer) => peer.origin === origin)
  return [...seeds].filter((nodes) => nodes?.every(isPresent)).length
}

export abstract class Peers {
  /** This node, as the others see it. */
  abstract readonly own: Peer
  /** The connected nodes, hidden ones too. */
  abstract list(): Peer[]
  /** The visible nodes that gossip knows of, this one too. */
  abstract members(): ClusterMember[]
  /** By the entries of the seed list. */
  abstract seeds(): ReadonlyMap<string, SeedNodes>
  /** Keeps dialling `address` as if a member were there, until the returned function is called. */
  abstract keepDialling(address: string): () => void
  /** Drops the peer and forgets it. Until it restarts, its handshakes are refused with `reason`. */
  abstract refuse(peer: Peer, reason: string): void
  /** Makes this node, and those it is connected to, drop these members if they are down. */
  abstract forget(names: readonly string[]): void
  /**
   * Opens this node's end of a protocol, until `owner` ends. It gets `up` for each peer whose end
   * is open too, now and later, and `down` when that end closes or its connection does.
   */
  abstract open<M>(
    owner: Actor,
    name: string,
    lane: LaneName,
    handlers: ChannelHandlers<M>,
  ): Channel<M>
}

export function shareAddress(one: Peer, other: Peer): boolean {
  return one.address === other.address && isMember(one) && isMember(other)
}
