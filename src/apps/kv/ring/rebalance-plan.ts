// Computes the ring's next version from the present one and the members' statuses. A range moves in
// three stages, like Raft's joint consensus:
//
//   copying  The newcomers copy the range. A quorum is still a majority of the old replicas.
//   joint    A quorum is a majority of both the old and the new replicas. Each new one pulls the rest.
//   switch   The newcomers and a majority of the new replicas have pulled. The others delete the range.
//
// So every write that a majority of the old replicas has accepted is on a majority of the new ones.

import { isDeepStrictEqual } from 'node:util'
import type { KvMemberStatus } from './membership.js'
import {
  involves,
  isMajority,
  type MemberState,
  type Move,
  meetsEveryMajority,
  newcomersOf,
  type Placement,
  type RingState,
  stageOf,
} from './ring.js'
import { EVERY_RANGE, nameOf, type Vnodes } from './vnodes.js'

/** What a member asks the ring controller to act on. */
export interface RingReview {
  /** The members that have been down for `replaceAfter`. */
  readonly overdue: readonly string[]
  /** The members that an operator has removed with `rookery cluster forget`. */
  readonly forgotten: readonly string[]
  /** The member's `replicas` option, for the first ring. */
  readonly copies: number
}

export interface PlanInput extends RingReview {
  readonly statuses: ReadonlyMap<string, KvMemberStatus>
  readonly vnodes: Vnodes
  /** The time on the wall clock. */
  readonly now: number
  /** The number to give the next version. */
  readonly version: number
}

type Members = RingState['members']

export function initialRing(id: string, input: PlanInput): RingState {
  const { statuses, vnodes, version, copies } = input
  const initial = [...statuses.keys()].sort()
  const members = Object.fromEntries(initial.map((one) => [one, { state: 'active' } as const]))
  const wanted = (range: number): string[] => vnodes.clockwise(range, initial).slice(0, copies)
  const placements = groupBy(EVERY_RANGE, wanted).map(([replicas, ranges]) => {
    return { ranges, replicas, since: version, fenced: version }
  })
  return { id, version, copies, members, placements }
}

/** Returns `undefined` if the ring is to stay as it is. */
export function planRing(ring: RingState, input: PlanInput): RingState | undefined {
  const members = nextMemberStates(ring, input)
  const copies = agreedCopies(members, input) ?? ring.copies
  const planner = new Planner(members, copies, input)
  const advanced = ring.placements.flatMap((placement) => planner.advance(placement))
  const placements = advanced.some(({ move }) => move) ? advanced : mergePlacements(advanced, input)
  const listed = Object.entries(members).filter(
    ([member, { state }]) =>
      placements.some((placement) => involves(placement, member)) ||
      !(state === 'gone' || input.statuses.get(member)?.intent === 'emptied'),
  )
  const next = { ...ring, copies, members: Object.fromEntries(listed), placements }
  return isDeepStrictEqual(next, ring) ? undefined : { ...next, version: input.version }
}

/** Moves split placements up. This joins those that have the same replicas again. */
function mergePlacements(placements: readonly Placement[], { version }: PlanInput): Placement[] {
  return groupBy(placements, ({ replicas }) => replicas).map(([replicas, parts]) => {
    if (parts.length === 1) return parts[0] as Placement
    const ranges = parts.flatMap(({ ranges }) => ranges).sort((a, b) => a - b)
    const fenced = Math.max(...parts.map(({ fenced }) => fenced))
    return { ranges, replicas, since: version, fenced }
  })
}

function nextMemberStates(ring: RingState, input: PlanInput): Members {
  const { statuses, overdue, forgotten, now } = input
  const members: Record<string, MemberState> = { ...ring.members }
  const namesUp = new Set([...statuses.keys()].map(nameOf))
  for (const [member, { state }] of Object.entries(members)) {
    if (statuses.has(member) || state === 'gone') continue
    // A member whose node is up with another disk is replaced at once. It is only 'away' while it
    // has ranges, because its disk may be put back.
    const hasNewDisk = namesUp.has(nameOf(member))
    const replaced = hasNewDisk || overdue.includes(member)
    const dispensable = hasNewDisk && !ring.placements.some((one) => involves(one, member))
    if (forgotten.includes(member) || dispensable) members[member] = { state: 'gone' }
    else if (replaced && state !== 'away') members[member] = { state: 'away', since: now }
  }
  for (const { member, intent } of statuses.values()) {
    if (intent === 'staying') members[member] = { state: 'active' }
    else if (member in members) members[member] = { state: 'leaving' }
  }
  return members
}

/** The number of copies changes once every active member has been started with the new number. */
function agreedCopies(members: Members, { statuses }: PlanInput): number | undefined {
  const active = Object.keys(members).filter((member) => members[member]?.state === 'active')
  const requested = new Set(active.map((member) => statuses.get(member)?.copies))
  return requested.size === 1 ? [...requested][0] : undefined
}

class Planner {
  readonly #members: Members
  readonly #copies: number
  readonly #input: PlanInput
  readonly #active: string[]
  readonly #up: string[]

  constructor(members: Members, copies: number, input: PlanInput) {
    this.#members = members
    this.#copies = copies
    this.#input = input
    this.#active = Object.keys(members).filter((member) => this.#is(member, 'active'))
    this.#up = [...input.statuses.keys()]
  }

  advance(placement: Placement): Placement[] {
    const { ranges, replicas, move, fenced } = placement
    const { version: since, statuses } = this.#input
    const left = replicas.filter((member) => !this.#is(member, 'gone'))
    if (!meetsEveryMajority(placement, left)) return this.#recover(placement, left)
    if (move === undefined) return this.#begin(placement)
    const newcomers = newcomersOf(placement)
    const stage = stageOf(placement)
    const done = move.to.filter((member) => statuses.get(member)?.caughtUp.includes(stage))
    const copied = newcomers.every((member) => done.includes(member))
    const finished = move.pooling ? done.length === move.to.length : isMajority(move.to, done)
    if (move.joint && copied && finished) return [{ ranges, replicas: move.to, since, fenced }]
    if (this.#shouldAbort(placement, move)) return [{ ranges, replicas, since, fenced }]
    if (move.pooling) return [placement]
    // A joint quorum needs more replicas to be up, so a move is joint only while it can finish.
    const joint = this.#canFinish(placement, move.to) && (move.joint || copied)
    if (joint === move.joint) return [placement]
    return [{ ranges, replicas, since, fenced: joint ? since : fenced, move: { ...move, joint } }]
  }

  #shouldAbort(placement: Placement, { to, pooling }: Move): boolean {
    // Without enough old replicas the move stays: if they are forgotten, a newcomer may have the
    // last copy of a write.
    if (!meetsEveryMajority(placement, this.#up)) return false
    if (pooling) return to.some((member) => this.#isLost(member))
    const remaining = to.filter((member) => !this.#is(member, 'away'))
    return (
      !isMajority(to, remaining) ||
      newcomersOf(placement).some((member) => !this.#is(member, 'active')) ||
      to.some((member) => this.#is(member, 'gone'))
    )
  }

  #begin(placement: Placement): Placement[] {
    const { replicas, fenced } = placement
    const { version: since } = this.#input
    const staying: number[] = []
    const moving: Placement[] = []
    const targets = groupBy(placement.ranges, (range) => this.#wanted(range, replicas))
    for (const [to, ranges] of targets) {
      const stays = isDeepStrictEqual(to, replicas) || !this.#canFinish(placement, to)
      const move = { began: since, to, joint: false }
      if (stays) staying.push(...ranges)
      else moving.push({ ranges, replicas, since, fenced, move })
    }
    if (moving.length === 0) return [placement]
    return staying.length === 0 ? moving : [{ ...placement, ranges: staying }, ...moving]
  }

  /**
   * Recovers a placement whose majority was forgotten. The survivors pool their records, and a
   * write that only the forgotten replicas had is lost.
   */
  #recover(placement: Placement, left: string[]): Placement[] {
    const { version: since } = this.#input
    const { ranges, move } = placement
    const to = [...left, ...newcomersOf(placement).filter((one) => !this.#isLost(one))].sort()
    if (to.length === 1) return [{ ranges, replicas: to, since, fenced: since }]
    if (to.length > 1) {
      const replicas = left.length > 0 ? left : to.slice(0, 1)
      const pool = { began: move?.began ?? since, to, joint: true, pooling: true } as const
      return [{ ranges, replicas, since, fenced: since, move: pool }]
    }
    return groupBy(ranges, (range) => this.#wanted(range, [])).map(([replicas, ranges]) =>
      replicas.length === 0 ? { ...placement, ranges } : { ranges, replicas, since, fenced: since },
    )
  }

  /** The range's ideal replicas. An absent replica stays unless a node can replace it. */
  #wanted(range: number, replicas: readonly string[]): string[] {
    const wanted = this.#input.vnodes.clockwise(range, this.#active).slice(0, this.#copies)
    for (const member of replicas) {
      if (wanted.length === this.#copies || !this.#is(member, 'away')) continue
      if (!wanted.some((other) => nameOf(other) === nameOf(member))) wanted.push(member)
    }
    return wanted
  }

  #canFinish(placement: Placement, to: readonly string[]): boolean {
    const up = this.#up
    return (
      meetsEveryMajority(placement, up) &&
      isMajority(to, up) &&
      to.every((member) => placement.replicas.includes(member) || up.includes(member))
    )
  }

  #isLost(member: string): boolean {
    return this.#is(member, 'away') || this.#is(member, 'gone')
  }

  #is(member: string, state: MemberState['state']): boolean {
    return this.#members[member]?.state === state
  }
}

/** Groups the items by their set of members, which it sorts. */
function groupBy<T>(
  items: readonly T[],
  membersOf: (item: T) => readonly string[],
): [members: string[], items: T[]][] {
  const groups = new Map<string, [string[], T[]]>()
  for (const item of items) {
    const members = membersOf(item).toSorted()
    const group = groups.get(members.join('\n'))
    if (group === undefined) groups.set(members.join('\n'), [members, [item]])
    else group[1].push(item)
  }
  return [...groups.values()]
}
