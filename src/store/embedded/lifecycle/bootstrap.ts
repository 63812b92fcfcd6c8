// Bootstrap: how a node without a log joins a cluster, or founds one.
//
// Of the seeds that reach a majority of the seed list and see no cluster, the first by name founds
// one. Two seeds may both do so, if they do not see each other. But a new cluster serves nobody
// until a majority of the list has joined it, and a node is in one cluster at a time, so only one
// of the two clusters ever serves.

import { type Peers, seedsAmong } from '../../../cluster/peers.js'
import { type ClusterInfo, hasLeader } from '../member-status.js'
import type { PeerTable } from '../peer-table.js'
import { highestRanked } from './merge.js'

/** Within this time, a cluster that remembers this node's address has dialled it. */
const REDIAL_MS = 1250
/** How long a seed delays founding for each seed whose name sorts before its own. */
const STAGGER_MS = 500

export type BootstrapPlan =
  | { readonly type: 'wait' }
  | { readonly type: 'join'; readonly cluster: ClusterInfo }
  /** Due `afterMs` after the node has this plan and has had no cluster for `aloneMs`. */
  | Readonly<{ type: 'found'; founders?: number; afterMs: number; aloneMs: number }>

const WAIT: BootstrapPlan = { type: 'wait' }

/** `known` is whether a cluster may remember this node's address. */
export function planBootstrap(peerTable: PeerTable, peers: Peers, known: boolean): BootstrapPlan {
  const { peer: own } = peerTable.own
  const others = peerTable.visible()
  const eligible = others.filter(({ status }) => !own.hidden || status.standing === 'leading')
  const best = highestRanked(eligible)?.status
  if (best?.standing === 'leading') return { type: 'join', cluster: best.cluster as ClusterInfo }
  const seesCluster = best !== undefined || others.some(({ status }) => hasLeader(status))
  if (own.hidden || seesCluster) return WAIT

  const seeds = [...peers.seeds().values()]
  if (seedsAmong(seeds, [own]) === seeds.length) {
    if (others.some(({ status }) => status.cluster !== null)) return WAIT
    const aloneMs = known || seeds.length > 0 ? REDIAL_MS : 0
    // Connected nodes that started together would otherwise each found a cluster at once.
    const afterMs = others.some(({ peer }) => peer.name < own.name) ? STAGGER_MS : 0
    return { type: 'found', afterMs, aloneMs }
  }
  const listed = new Set(seeds.flat().map((peer) => peer?.origin))
  if (!listed.has(own.origin)) return WAIT

  const answered = others.filter(({ peer }) => listed.has(peer.origin))
  const present = seedsAmong(seeds, [own, ...answered.map(({ peer }) => peer)])
  const founders = Math.floor(seeds.length / 2) + 1
  if (present < founders || answered.some(({ status }) => status.cluster !== null)) return WAIT
  const afterMs = STAGGER_MS * answered.filter(({ peer }) => peer.name < own.name).length
  // A seed that has not answered yet may be the last survivor of a cluster.
  return { type: 'found', founders, afterMs, aloneMs: present < seeds.length ? REDIAL_MS : 0 }
}
