// The status that a node sends to every peer: on connecting, and after a change, before any message
// that follows from the change. Bootstrap, merges and rebuilds are decided from statuses alone. The
// field names here are part of the wire format.

import type { Configuration, MemberId } from '../../raft/configuration.js'

/** Identifies a cluster: one history of one log. */
export interface ClusterInfo {
  readonly id: string
  /** The id of the first cluster in a line of rebuilds that kept the disks. Else equal to `id`. */
  readonly origin: string
  readonly rebuilds: number
  /** When it was founded, by the founder's wall clock. */
  readonly founded: number
}

export interface MemberIdentity {
  /** New whenever the node starts without a log or gives one up, so that no vote is forgotten. */
  readonly member: MemberId
  /** The ids that the node has given up while its log had no data. They never vote again. */
  readonly former: readonly MemberId[]
}

export type MemberRole =
  | 'alone'
  /** The node has chosen a cluster, and waits for its first snapshot. */
  | 'joining'
  | 'leaderless'
  | 'following'
  /** The node has committed an entry in its own term, and is connected to a majority. */
  | 'leading'

/** A status, with the values that it has while the node is in no cluster. */
const DEFAULT_STATUS = {
  disk: false,
  cluster: null as ClusterInfo | null,
  standing: 'alone' as MemberRole,
  /** The node's cluster still waits for a majority of the seeds to join. */
  founding: false,
  /** The node's cluster has, or may have, data on disk, which no merge may drop. */
  lasting: false,
  /** What the node wants to give up before it stops: leadership, or also its vote. */
  leaving: null as 'lead' | 'vote' | null,
  /** How many visible members the node reaches, itself included. Set only by a leader. */
  size: 0,
  /** The last configuration in the node's log. Not set by a follower. */
  configuration: null as Configuration | null,
  // The fields below decide which survivor rebuilds, and are set only while there is no leader.
  /** With `term`, the position of the node's last log entry. */
  index: 0,
  term: 0,
  /** The node is in every quorum, so it keeps its locks without renewing its lease. */
  indispensable: false,
  rebuilding: false,
}

export type PeerStatus = MemberIdentity & Readonly<typeof DEFAULT_STATUS>

export function initialStatus({ member, former }: MemberIdentity, disk: boolean): PeerStatus {
  return { member, former, ...DEFAULT_STATUS, disk }
}

export function sameCluster(a: PeerStatus, b: PeerStatus): boolean {
  return a.cluster?.id === b.cluster?.id
}

export function hasLeader({ standing }: PeerStatus): boolean {
  return standing === 'following' || standing === 'leading'
}
