// Chooses the member that a request goes to. Safety never depends on the choice: two coordinators
// of one range only slow each other down. All nodes make the same choice where they can, by using
// the reachability that the replicas report and not their own.

import type { CallOptions } from '../../../api.js'
import type { BaseContext } from '../../../kit/index.js'
import { howManyAnswered, type Level } from '../requests.js'
import type { KvMemberStatus, KvView } from '../ring/membership.js'
import { isQuorum, type Ring, votersOf } from '../ring/ring.js'

/**
 * The range's coordinator: its first replica that reaches a quorum. If this node cannot reach that
 * replica, it is another replica that can. A replica whose disk is full or hangs comes last.
 */
export function routeOf(view: KvView, range: number): KvMemberStatus | undefined {
  const { ring, statuses, localReplica: own } = view
  if (ring === undefined) return undefined
  const order = ring.orderOf(range)
  let lastResort: KvMemberStatus | undefined
  for (const member of order) {
    const status = statuses.get(member)
    if (status === undefined) {
      const relay = order.find(
        (other) => other !== own?.member && statuses.get(other)?.reaches.includes(member),
      )
      if (relay !== undefined) return statuses.get(relay)
    } else if (isQuorum(ring.placementOf(range), status.reaches)) {
      if (!status.ailing) return status
      lastResort ??= status
    }
  }
  return lastResort
}

/** The range's reachable replicas, in the order in which a request at ONE tries them. */
export function replicasInReach({ ring, statuses }: KvView, range: number): KvMemberStatus[] {
  const reached = ring?.orderOf(range).flatMap((member) => statuses.get(member) ?? []) ?? []
  return reached.sort((a, b) => Number(a.ailing) - Number(b.ailing))
}

/** Whether this node reaches enough of the range's replicas to coordinate at that level. */
export function canCoordinate(view: KvView, range: number, level: Level): boolean {
  if (view.ring === undefined) return false
  const placement = view.ring.placementOf(range)
  if (votersOf(placement).every((member) => view.nextHop(member) !== undefined)) return true
  return level !== 'ALL' && isQuorum(placement, [...view.statuses.keys()])
}

/** A call that a member forwards for a node that cannot reach `member` itself. */
export interface RelayedCall {
  readonly member: string
  readonly method: 'vote' | 'list'
  readonly arg: unknown
}

/** Calls a member, through a relay if necessary. Returns `undefined` if nobody reaches the member. */
export function callMember(
  context: BaseContext,
  view: KvView,
  call: RelayedCall,
  options: CallOptions,
): Promise<unknown> | undefined {
  const status = view.nextHop(call.member)
  if (status === undefined) return undefined
  if (status.member === call.member) return context.call(status.pid, call.method, call.arg, options)
  return context.call(status.pid, 'relay', call, options)
}

/** Why a write at ALL must wait, if new members are about to add to the range's replicas. */
export function awaitedCopies(view: KvView, range: number): string | undefined {
  const ring = view.ring as Ring
  const { length } = ring.placementOf(range).replicas
  if (length >= ring.state.copies) return undefined
  const due = Math.min(ring.state.copies, view.stayingCount)
  return length < due ? `${howManyAnswered(length, due)}; the rest are still copying` : undefined
}

export function describeReach({ ring, statuses }: KvView, range: number): string {
  if (ring === undefined) {
    return statuses.size === 0
      ? 'no KvServer is in reach; start one on a node that has a dataDir'
      : 'the KV has not formed yet, which takes a majority of the cluster'
  }
  const voters = votersOf(ring.placementOf(range))
  return howManyAnswered(voters.filter((member) => statuses.has(member)).length, voters.length)
}
