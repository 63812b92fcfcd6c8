// How a node without a log finds a cluster, or founds one.
//
// Of seeds that see a majority of their list and no cluster, the first by name founds. Two may do
// so, if they do not see each other. But a new cluster serves nobody until a majority of the list
// has joined it, and a node is in one cluster at a time, so only one of them ever opens.

import { type Peers, seedsAmong } from '../../../cluster/peers.js'
import { type Cluster, isLed } from '../member-status.js'
import type { Roster } from '../peer-table.js'
import { strongest } from './merge.js'

/** A cluster that remembers this node's address has dialled it by then. */
const REDIAL_MS = 1250
/** How long a seed leaves the founding to each one that comes before it. */
const TURN_MS = 500

export type Plan =
  | { readonly type: 'wait' }
  | { readonly type: 'join'; readonly cluster: Cluster }
  /** Once this has been the plan for `afterMs`, and the node has been alone for `aloneMs`. */
  | {
      readonly type: 'found'
      readonly founders: number | undefined
      readonly afterMs: number
      readonly aloneMs: number
    }

const WAIT: Plan = { type: 'wait' }

/** `known` is whether a cluster may remember this node's address. */
export function planForming(roster: Roster, peers: Peers, known: boolean): Plan {
  const { peer: own } = roster.own
  const others = roster.visible()
  const eligible = own.hidden ? others.filter(({ card }) => card.standing === 'leading') : others
  const best = strongest(eligible)?.card
  if (best?.standing === 'leading') return { type: 'join', cluster: best.cluster as Cluster }
  if (own.hidden || best !== undefined || others.some(({ card }) => isLed(card))) return WAIT

  const seeds = [...peers.seeds().values()]
  if (seedsAmong(seeds, [own]) === seeds.length) {
    if (others.some(({ card }) => card.cluster !== null)) return WAIT
    const aloneMs = known || seeds.length > 0 ? REDIAL_MS : 0
    // Nodes that started together and are connected would otherwise each found at one instant.
    const afterMs = others.some(({ peer }) => peer.name < own.name) ? TURN_MS : 0
    return { type: 'found', founders: undefined, afterMs, aloneMs }
  }
  const listed = new Set(seeds.flat().map((peer) => peer?.origin))
  if (!listed.has(own.origin)) return WAIT

  const answered = others.filter(({ peer }) => listed.has(peer.origin))
  const present = seedsAmong(seeds, [own, ...answered.map(({ peer }) => peer)])
  const founders = Math.floor(seeds.length / 2) + 1
  if (present < founders || answered.some(({ card }) => card.cluster !== null)) return WAIT
  const afterMs = TURN_MS * answered.filter(({ peer }) => peer.name < own.name).length
  // A seed that has not answered yet may be the last survivor of a cluster.
  return { type: 'found', founders, afterMs, aloneMs: present < seeds.length ? REDIAL_MS : 0 }
}
