// What happens when two clusters meet. Nodes move one by one: a node gives up its log and its
// member id, and then joins like a new node. That needs no agreement, because of one rule: a node
// whose log has, or may have, data on disk never leaves, unless its cluster was rebuilt without it.
// Committed data is in the logs of a majority, so that majority stays.
//
// If neither side has data, the leader of the lower-ranked cluster leaves, and its followers leave
// once they have no leader.

import { type ClusterInfo, hasLeader, type PeerStatus, sameCluster } from '../member-status.js'
import type { PeerTable, StorePeer } from '../peer-table.js'

export type MergeDecision =
  | { readonly type: 'stay' }
  /** With `delayed`, the node leaves only if its own cluster stays without a leader for a while. */
  | { readonly type: 'leave'; readonly delayed: boolean; readonly other: StorePeer }
  | { readonly type: 'refuse'; readonly other: StorePeer }

/** Negative if the cluster of `a` is the one to stay. */
function compareClusters(a: PeerStatus, b: PeerStatus): number {
  const [first, second] = [a.cluster as ClusterInfo, b.cluster as ClusterInfo]
  return (
    Number(b.lasting) - Number(a.lasting) ||
    Number(a.founding) - Number(b.founding) ||
    Number(b.standing === 'leading') - Number(a.standing === 'leading') ||
    b.size - a.size ||
    first.founded - second.founded ||
    (first.id < second.id ? -1 : 1)
  )
}

/** Whether the cluster of `a` is a later rebuild of the cluster of `b`, which has no leader. */
function supersedes(a: PeerStatus, b: PeerStatus): boolean {
  const [later, earlier] = [a.cluster, b.cluster]
  if (later === null || earlier === null || hasLeader(b)) return false
  return later.origin === earlier.origin && later.rebuilds > earlier.rebuilds
}

/** Of the leaders and the nodes with data among `nodes`, the one whose cluster ranks highest. */
export function highestRanked(nodes: readonly StorePeer[]): StorePeer | undefined {
  const leaders = nodes.filter(({ status }) => status.standing === 'leading')
  const ledOrRebuilt = (node: PeerStatus): boolean =>
    leaders.some(({ status }) => sameCluster(status, node) || supersedes(status, node))
  const withData = nodes.filter(({ status }) => status.lasting && !ledOrRebuilt(status))
  return [...leaders, ...withData].sort((a, b) => compareClusters(a.status, b.status))[0]
}

/** Decides what a node that has a log does about the other clusters that it sees. */
export function decideMerge(peerTable: PeerTable): MergeDecision {
  const { peer, status: own } = peerTable.own
  const foreign = peerTable
    .visible()
    .filter(({ status }) => status.cluster !== null && !sameCluster(status, own))
    .filter(({ status }) => !supersedes(own, status))
  const rebuilt = foreign.find(
    ({ status }) => status.standing === 'leading' && supersedes(status, own),
  )
  if (rebuilt !== undefined) return { type: 'leave', delayed: false, other: rebuilt }
  if (own.lasting) {
    const other = foreign.find(({ status }) => status.lasting && !supersedes(status, own))
    return other === undefined ? { type: 'stay' } : { type: 'refuse', other }
  }
  const other = highestRanked(foreign)
  if (other === undefined || own.standing === 'following') return { type: 'stay' }
  if (peer.hidden && other.status.standing !== 'leading') return { type: 'stay' }
  const ifLeading: PeerStatus = { ...own, standing: 'leading', size: peerTable.size() }
  if (compareClusters(other.status, ifLeading) < 0) return { type: 'leave', delayed: false, other }
  const stuck = own.standing === 'leaderless' && (own.founding || !other.status.founding)
  return stuck ? { type: 'leave', delayed: true, other } : { type: 'stay' }
}
