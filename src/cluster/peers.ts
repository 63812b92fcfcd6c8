// The interface for protocols between nodes: channels with `up`, `down` and `message` handlers.

import type { Actor } from '../actor/actor.js'
import type { Origin } from '../actor/pid.js'

/** One connection to another node. A node that reconnects is a new Peer with the same origin. */
export interface Peer {
  readonly name: string
  readonly origin: Origin
  /** A client or a tool. */
  readonly hidden: boolean
  /** 'host:port', if the peer listens. */
  readonly address: string | undefined
}

/** Members are the nodes that are gossiped and dialled: those that listen and are not hidden. */
export function isMember({ hidden, address }: Peer): boolean {
  return !hidden && address !== undefined
}

/**
 * The 'data' lane is ordered with the signals between processes, so a name registered before a send
 * is known when the message arrives. The 'control' lane overtakes the data lane.
 */
export type LaneName = 'data' | 'control'

/**
 * Handlers are called synchronously, in the order of events. Between a peer's `up` and `down`, its
 * messages arrive in order and without a gap. A node's `down` precedes its next `up`, and any
 * process's 'noconnection'. A throw from `message` is a protocol error, and closes the connection.
 */
export interface ChannelHandlers<M = unknown> {
  up(peer: Peer): void
  /** Cleanup that may be too long for one tick goes to `inSteps`, and is ordered as `down` is. */
  down(peer: Peer, inSteps: (steps: Iterable<void>) => void): void
  message(peer: Peer, message: M): void
  /** Whether this node has registrations to drop if `peer` fails. If so, it probes more often. */
  hasRegistrationsOf?(peer: Peer): boolean
}

export interface Channel<M> {
  /**
   * Throws only if the message cannot be encoded. A message to a peer that is down is discarded. A
   * peer that falls too far behind is disconnected.
   */
  send(peer: Peer, message: M): void
  /** Resolves once the send buffer for `peer` has room, or the peer is down. */
  drain(peer: Peer): Promise<void>
  /** Whether `drain` would resolve at once. */
  hasRoom(peer: Peer): boolean
  /** Runs `flush` once, just before anything is next written to the peer's data lane. */
  beforeNext(peer: Peer, flush: () => void): void
}

export interface ClusterMember {
  readonly name: string
  /** Empty if the member does not listen. */
  readonly address: string
  readonly state: 'up' | 'suspect' | 'down'
  /** Whether the member left gracefully, as opposed to failing. */
  readonly left?: boolean
}

/** The visible nodes at a seed's addresses, once all have answered. This node may be one. */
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
  /** The nodes of each entry of the seed list. */
  abstract seeds(): ReadonlyMap<string, SeedNodes>
  /** Keeps dialling `address` as if a member were there, until the returned function is called. */
  abstract keepDialling(address: string): () => void
  /** Disconnects and forgets `peer`, and refuses its handshakes with `reason` until it restarts. */
  abstract refuse(peer: Peer, reason: string): void
  /** Makes this node, and those it is connected to, drop these members if they are down. */
  abstract forget(names: readonly string[]): void
  /**
   * Opens this node's endpoint of the channel `name`, until `owner` ends. It gets `up` for each
   * peer whose endpoint is or becomes open, and `down` when that endpoint or its connection closes.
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
