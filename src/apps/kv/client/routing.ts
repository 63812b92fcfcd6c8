// Which member a request goes to. Safety never depends on it: two coordinators of one range only
// slow each other down. So that there is one, every node goes by what the replicas say they reach.

import type { CallOptions } from '../../../api.js'
import type { BaseContext } from '../../../kit/index.js'
import { howManyAnswered, type Level } from '../requests.js'
import type { Card, View } from '../ring/membership.js'
import { isQuorum, type Ring, votersOf } from '../ring/ring.js'

/**
 * The range's first replica that reaches a majority; or, if that one is out of this node's reach,
 * another replica that reaches it. One whose disk is full or hangs comes last.
 */
export function routeOf({ ring, cards, own }: View, range: number): Card | undefined {
  if (ring === undefined) return undefined
  const order = ring.orderOf(range)
  let lastResort: Card | undefined
  for (const member of order) {
    const card = cards.get(member)
    if (card === undefined) {
      const relay = order.find(
        (other) => other !== own?.member && cards.get(other)?.reaches.includes(member),
      )
      if (relay !== undefined) return cards.get(relay)
    } else if (isQuorum(ring.placementOf(range), card.reaches)) {
      if (!card.ailing) return card
      lastResort ??= card
    }
  }
  return lastResort
}

/** The range's replicas that are in reach, in the order in which a request at ONE tries them. */
export function replicasInReach({ ring, cards }: View, range: number): Card[] {
  const reached = ring?.orderOf(range).flatMap((member) => cards.get(member) ?? []) ?? []
  return reached.sort((a, b) => Number(a.ailing) - Number(b.ailing))
}

/** Whether this node reaches enough of the range's replicas to coordinate at that level. */
export function canCoordinate(view: View, range: number, level: Level): boolean {
  if (view.ring === undefined) return false
  const placement = view.ring.placementOf(range)
  if (votersOf(placement).every((member) => view.wayTo(member) !== undefined)) return true
  return level !== 'ALL' && isQuorum(placement, [...view.cards.keys()])
}

/** A call that one member makes for a node that cannot reach the other. */
export interface Errand {
  readonly member: string
  readonly method: 'vote' | 'list'
  readonly arg: unknown
}

/** Calls a member, through another if need be. Nothing, if there is no way to it. */
export function callMember(
  context: BaseContext,
  view: View,
  errand: Errand,
  options: CallOptions,
): Promise<unknown> | undefined {
  const card = view.wayTo(errand.member)
  if (card === undefined) return undefined
  if (card.member === errand.member)
    return context.call(card.pid, errand.method, errand.arg, options)
  return context.call(card.pid, 'relay', errand, options)
}

/** Why a write at ALL has to wait, if nodes that have just joined are to add to the range's copies. */
export function awaitedCopies(view: View, range: number): string | undefined {
  const ring = view.ring as Ring
  const { length } = ring.placementOf(range).replicas
  if (length >= ring.state.copies) return undefined
  const due = Math.min(ring.state.copies, view.willing)
  return length < due ? `${howManyAnswered(length, due)}; the rest are still copying` : undefined
}

export function describeReach({ ring, cards }: View, range: number): string {
  if (ring === undefined) {
    return cards.size === 0
      ? 'no KvServer is in reach; start one on a node that has a dataDir'
      : 'the KV has not formed yet, which takes a majority of the cluster'
  }
  const voters = votersOf(ring.placementOf(range))
  return howManyAnswered(voters.filter((member) => cards.has(member)).length, voters.length)
}
