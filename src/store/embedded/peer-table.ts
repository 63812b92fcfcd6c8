// The connected nodes and their cards.

import type { Peer } from '../../cluster/peers.js'
import type { MemberId, Voter } from '../../raft/configuration.js'
import type { Card } from './member-status.js'

export interface Contact {
  readonly peer: Peer
  card: Card
}

export function voterOf({ peer, card }: Contact): Voter {
  return { id: card.member, name: peer.name, address: peer.address ?? null, disk: card.disk }
}

export class Roster {
  readonly own: Contact
  readonly contacts = new Map<Peer, Contact>()
  /** The contacts that are in this node's cluster. */
  readonly members = new Map<MemberId, Contact>()
  /** Rises with every change, this node's own card included. */
  version = 0
  #counted = { version: -1, size: 0 }

  constructor(own: Contact) {
    this.own = own
  }

  /** The other nodes, without clients and tools: those have no say in any decision. */
  visible(): Contact[] {
    return [...this.contacts.values()].filter(({ peer }) => !peer.hidden)
  }

  /** This node and the visible members that have some of the log. */
  replicas(): Contact[] {
    return [this.own, ...this.members.values()].filter(
      ({ peer, card }) => !peer.hidden && card.cluster !== null && card.standing !== 'joining',
    )
  }

  size(): number {
    const { version } = this
    if (this.#counted.version !== version) this.#counted = { version, size: this.replicas().length }
    return this.#counted.size
  }

  find(id: MemberId): Contact | undefined {
    return id === this.own.card.member ? this.own : this.members.get(id)
  }

  /**
   * Whether the voter can never vote again, and took nothing with it that was meant to last. One
   * with a disk that comes back without it is not: the disk may be found.
   */
  provesGone(voter: Voter): boolean {
    if (this.find(voter.id) !== undefined) return false
    return [this.own, ...this.contacts.values()].some(
      ({ peer, card }) =>
        card.former.includes(voter.id) ||
        (!voter.disk && peer.address === voter.address && card.member !== voter.id),
    )
  }
}
