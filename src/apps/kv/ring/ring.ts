// The ring says which members hold which ranges. The ring controller writes it, and every member
// keeps a copy on its disk.

import { RANGES, type Vnodes } from './vnodes.js'

/** The JSON of this type, with the types below, is part of the disk format and the wire format. */
export interface RingState {
  /** Random, and the same for all versions of one ring. It tells the data of two clusters apart. */
  readonly id: string
  readonly version: number
  readonly copies: number
  readonly members: Readonly<Record<string, MemberState>>
  readonly placements: readonly Placement[]
}

export type MemberState =
  | { readonly state: 'active' | 'leaving' }
  /** Down for so long that other members take its ranges. `since` is on the wall clock. */
  | { readonly state: 'away'; readonly since: number }
  /** Forgotten: its disk will not return. It stays listed until no placement involves it. */
  | { readonly state: 'gone' }

/** Ranges that have the same replicas, and move together. */
export interface Placement {
  readonly ranges: readonly number[]
  readonly replicas: readonly string[]
  /** The version of the ring that last changed this placement. */
  readonly since: number
  /** Acceptors refuse a coordinator whose placement is older than this version of the ring. */
  readonly fenced: number
  readonly move?: Move
}

/** A change of replicas. While it is `joint`, a quorum is a majority of both `replicas` and `to`. */
export interface Move {
  readonly began: number
  readonly to: readonly string[]
  readonly joint: boolean
  /** A majority was forgotten. Any of `to` may have a write's last copy, so each pulls from all. */
  readonly pooling?: true
}

export class Ring {
  readonly text: string
  readonly state: RingState
  readonly #vnodes: Vnodes
  readonly #placements = new Array<Placement>(RANGES)
  readonly #orders = new Array<string[] | undefined>(RANGES)

  constructor(text: string, vnodes: Vnodes) {
    this.text = text
    this.state = JSON.parse(text)
    this.#vnodes = vnodes
    for (const placement of this.state.placements) {
      for (const range of placement.ranges) this.#placements[range] = placement
    }
  }

  placementOf(range: number): Placement {
    return this.#placements[range] as Placement
  }

  /** The range's replicas, in the order in which they coordinate it. */
  orderOf(range: number): readonly string[] {
    this.#orders[range] ??= this.#vnodes.clockwise(range, this.placementOf(range).replicas)
    return this.#orders[range]
  }
}

/** The members that are acceptors for the placement. */
export function votersOf({ replicas, move }: Placement): readonly string[] {
  return move?.joint ? [...new Set([...replicas, ...move.to])] : replicas
}

export function newcomersOf({ replicas, move }: Placement): readonly string[] {
  return move?.to.filter((member) => !replicas.includes(member)) ?? []
}

/** Whether the member has, or is to get, a copy. */
export function involves({ replicas, move }: Placement, member: string): boolean {
  return replicas.includes(member) || move?.to.includes(member) === true
}

export function isQuorum({ replicas, move }: Placement, members: readonly string[]): boolean {
  // A newcomer may have promised a higher epoch than any surviving replica, so all must take part.
  if (move?.pooling) return move.to.every((member) => members.includes(member))
  return isMajority(replicas, members) && (!move?.joint || isMajority(move.to, members))
}

export function isMajority(of: readonly string[], members: readonly string[]): boolean {
  return countAmong(of, members) * 2 > of.length
}

/** Whether `members` intersects every majority of the replicas. */
export function meetsEveryMajority({ replicas }: Placement, members: readonly string[]): boolean {
  return countAmong(replicas, members) * 2 >= replicas.length
}

/** Identifies the current stage of a placement's move. */
export function stageOf({ since, ranges }: Placement): string {
  return `${since}/${ranges[0]}`
}

function countAmong(of: readonly string[], members: readonly string[]): number {
  let count = 0
  for (const member of of) if (members.includes(member)) count++
  return count
}
