// Who keeps which ranges. The ring's leader writes it, and every member keeps a copy on its disk.

import { RANGES, type Vnodes } from './vnodes.js'

/** Its JSON is part of the disk format. */
export interface RingState {
  /** Tells the data of two clusters apart. */
  readonly id: string
  readonly version: number
  readonly copies: number
  readonly members: Readonly<Record<string, MemberState>>
  readonly placements: readonly Placement[]
}

export type MemberState =
  | { readonly state: 'active' | 'leaving' }
  /** Down for so long that others take its ranges. `since` is on the wall clock. */
  | { readonly state: 'away'; readonly since: number }
  /** Its disk will not be back. It is listed until no range counts on it. */
  | { readonly state: 'gone' }

/** Ranges that have the same replicas, and move together. */
export interface Placement {
  readonly ranges: readonly number[]
  readonly replicas: readonly string[]
  /** The version of the ring that last changed it. */
  readonly since: number
  /** A majority by the rules of a version before this one proves nothing, and is refused. */
  readonly fenced: number
  readonly move?: Move
}

/** First the newcomers copy. Then it is `joint`: a majority is one of `replicas` and one of `to`. */
export interface Move {
  readonly began: number
  readonly to: readonly string[]
  readonly joint: boolean
  /** Replicas were forgotten, so any of `to` may have the last copy of a write. Each pulls from all. */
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

/** Those that writes go to. */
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
  // A newcomer may know of a higher epoch than any replica that is left, so each must be fenced.
  if (move?.pooling) return move.to.every((member) => members.includes(member))
  return isMajority(replicas, members) && (!move?.joint || isMajority(move.to, members))
}

export function isMajority(of: readonly string[], members: readonly string[]): boolean {
  return countAmong(of, members) * 2 > of.length
}

/** Whether every majority of the replicas has one of these members in it. */
export function meetsEveryMajority({ replicas }: Placement, members: readonly string[]): boolean {
  return countAmong(replicas, members) * 2 >= replicas.length
}

/** Names one stage of one placement's move. */
export function stageOf({ since, ranges }: Placement): string {
  return `${since}/${ranges[0]}`
}

function countAmong(of: readonly string[], members: readonly string[]): number {
  let count = 0
  for (const member of of) if (members.includes(member)) count++
  return count
}
