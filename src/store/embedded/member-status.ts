// What a node tells every peer about its place in a cluster: on connecting, and before anything
// that follows from a change. Forming, merging and rebuilding are decided from cards alone.

import type { Configuration, MemberId } from '../../raft/configuration.js'

/** One history of one log. */
export interface Cluster {
  readonly id: string
  /** The cluster with disks that this one was rebuilt from, however often, or itself. */
  readonly origin: string
  readonly rebuilds: number
  /** By the founder's wall clock. */
  readonly founded: number
}

export interface Identity {
  /** New whenever the node starts without a log or gives one up, so no vote is ever cast twice. */
  readonly member: MemberId
  /** Who it was in the clusters that it left of its own accord, and so with no data. */
  readonly former: readonly MemberId[]
}

export type Standing =
  | 'alone'
  /** It has chosen a cluster, and has nothing of its log yet. */
  | 'joining'
  | 'leaderless'
  | 'following'
  /** It has committed an entry in its own term, and is connected to a majority. */
  | 'leading'

export interface Card extends Identity {
  readonly disk: boolean
  readonly cluster: Cluster | null
  readonly standing: Standing
  /** Its cluster still waits for a majority of the seeds. */
  readonly founding: boolean
  /** Its cluster has, or may have, data on disk. */
  readonly lasting: boolean
  /** What it wants to be rid of before it stops. */
  readonly leaving: 'lead' | 'vote' | null
  /** How many visible members it reaches, with itself. Only a leader says. */
  readonly size: number
  /** The last one in its log. A follower does not say. */
  readonly configuration: Configuration | null
  // The rest serves to choose who rebuilds, and is said only without a leader.
  /** The end of its log. */
  readonly index: number
  readonly term: number
  /** It keeps its names because nothing can commit without it. */
  readonly indispensable: boolean
  readonly rebuilding: boolean
}

export function blankCard({ member, former }: Identity, disk: boolean): Card {
  return {
    member,
    former,
    disk,
    cluster: null,
    standing: 'alone',
    founding: false,
    lasting: false,
    leaving: null,
    size: 0,
    configuration: null,
    index: 0,
    term: 0,
    indispensable: false,
    rebuilding: false,
  }
}

export function isLed({ standing }: Card): boolean {
  return standing === 'following' || standing === 'leading'
}
