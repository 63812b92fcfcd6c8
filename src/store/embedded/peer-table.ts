// The connected nodes, each with the last status that it sent.

import type { Peer } from '../../cluster/peers.js'
import {
  allVoters,
  type Configuration,
  type MemberId,
  type Voter,
} from '../../raft/configuration.js'
import type { PeerStatus } from './member-status.js'

export interface StorePeer {
  readonly peer: Peer
  status: PeerStatus
}

export function voterOf({ peer, status }: StorePeer): Voter {
  return { id: status.member, name: peer.name, address: peer.address ?? null, disk: status.disk }
}

export class PeerTable {
  readonly own: StorePeer
  readonly nodes = new Map<Peer, StorePeer>()
  /** The connected nodes that are in this node's cluster. */
  readonly members = new Map<MemberId, StorePeer>()
  /** Rises with every change, also of this node's own status. */
  version = 0
  #counted = { version: -1, size: 0 }

  constructor(own: StorePeer) {
    this.own = own
  }

  /** The other nodes, except hidden ones, which have no say in any decision. */
  visible(): StorePeer[] {
    return [...this.nodes.values()].filter(({ peer }) => !peer.hidden)
  }

  /** This node and the visible members that have some of the log. */
  withLog(): StorePeer[] {
    return [this.own, ...this.members.values()]
      .filter(({ peer }) => !peer.hidden)
      .filter(({ status }) => status.cluster !== null && status.standing !== 'joining')
  }

  size(): number {
    const { version } = this
    if (this.#counted.version !== version) this.#counted = { version, size: this.withLog().length }
    return this.#counted.size
  }

  find(id: MemberId): StorePeer | undefined {
    return id === this.own.status.member ? this.own : this.members.get(id)
  }

  /** The voters that this node does not reach. */
  missing(configuration: Configuration): Voter[] {
    return allVoters(configuration).filter(({ id }) => this.find(id) === undefined)
  }

  /**
   * Whether the voter can never vote again, and had no data on disk: a node has declared the id
   * given up, or the voter had no disk and a new node answers at its address. A voter that had a
   * disk and comes back without it does not count, since the disk may be found again.
   */
  provesGone(voter: Voter): boolean {
    if (this.find(voter.id) !== undefined) return false
    return [this.own, ...this.nodes.values()].some(
      ({ peer, status }) =>
        status.former.includes(voter.id) ||
        (!voter.disk && peer.address === voter.address && status.member !== voter.id),
    )
  }
}
