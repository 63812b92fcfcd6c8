// The KV's side of the `rookery` commands. These functions work on any node, and only
// `forgetKvNodes` needs a majority of the cluster.

import { type CallOptions, type Context, RookeryError } from '../../../api.js'
import { appContext, type BaseContext, contextOf, decodeValue, quote } from '../../../kit/index.js'
import { tryCall } from '../requests.js'
import { type KvMemberStatus, KvView } from '../ring/membership.js'
import { isQuorum, type MemberState, newcomersOf, type Placement, type Ring } from '../ring/ring.js'
import { EVERY_RANGE, nameOf, RANGES } from '../ring/vnodes.js'
import { depthAfter, type KeyListing, LEAST_DEPTH } from '../scan-page.js'
import { valueIn } from '../storage/record.js'
import { HISTORY_LENGTH, type HistoryEntry } from './activity.js'
import type { MemberReport } from './member-report.js'

const TIMEOUT_MS = 1000
const RETRY_MS = 100

export interface KvStatus {
  readonly copies: number
  /** Only the members that answered have the fields of a `MemberReport`. */
  readonly members: readonly (Partial<MemberReport> & {
    readonly name: string
    readonly up: boolean
    readonly state: MemberState['state']
    /** The fraction of all keys that the member has a copy of. */
    readonly share: number
  })[]
  /** The nodes of each range. */
  readonly ranges: readonly string[][]
  readonly moves: readonly { to: string; ranges: number; done: number; keys: number }[]
  /** How many ranges lack a quorum, and the nodes that they wait for. */
  readonly stranded: { readonly ranges: number; readonly missing: readonly string[] }
}

/** Resolves with `undefined` if no KvServer is reachable. */
export async function kvStatus(ctx: Context, options?: CallOptions): Promise<KvStatus | undefined> {
  const context = contextOf(ctx)
  const view = await completeView(context)
  const reports = new Map<string, MemberReport | undefined>()
  const callOptions = { timeout: TIMEOUT_MS, ...options }
  const asked = [...view.statuses.values()].map(async ({ member, pid }) => {
    reports.set(member, await tryCall(context, pid, 'report', undefined, callOptions))
  })
  await Promise.all(asked)
  return view.ring && statusOf(view.ring, view.reached, reports)
}

/** The keys on one node's disk, in order. */
export async function* kvKeysOn(ctx: Context, node: string): AsyncGenerator<[string, unknown]> {
  const context = contextOf(ctx)
  const { pid } = statusOn(await completeView(context), node)
  let depth = LEAST_DEPTH
  for (let from: string | undefined = ''; from !== undefined; ) {
    const request = { prefix: '', from, ranges: EVERY_RANGE, depth }
    const listing = (await context.call(pid, 'list', request)) as KeyListing | undefined
    if (listing === undefined) {
      throw new RookeryError('refused', `${node} cannot list its keys just now; try again`)
    }
    for (const [index, key] of listing.keys.entries()) {
      const bytes = valueIn(listing.records[index])
      if (bytes !== undefined) yield [key, decodeValue(bytes, context.runtime)]
    }
    from = listing.next
    depth = depthAfter(listing.keys.length)
  }
}

/** The last ten reads and writes that `node` coordinated, or that any node did. Oldest first. */
export async function kvHistory(ctx: Context, node?: string): Promise<HistoryEntry[]> {
  const context = contextOf(ctx)
  const view = await completeView(context)
  const statuses = node === undefined ? [...view.statuses.values()] : [statusOn(view, node)]
  const histories = await Promise.all(statuses.map(({ pid }) => context.call(pid, 'history')))
  const entries = (histories as HistoryEntry[][]).flat()
  if (node === undefined) entries.sort((a, b) => a.time - b.time)
  return entries.slice(-HISTORY_LENGTH)
}

/** Those of the named nodes that the ring lists with an unreachable member. */
export async function absentKvNodes(ctx: Context, names: readonly string[]): Promise<string[]> {
  return [...new Set(absentMembers(await completeView(contextOf(ctx)), names).map(nameOf))]
}

/** Removes the unreachable members of the named nodes for good, and returns those nodes' names. */
export async function forgetKvNodes(
  ctx: Context,
  names: readonly string[],
  options?: CallOptions,
): Promise<string[]> {
  const context = contextOf(ctx)
  const { runtime } = context
  const view = await completeView(context)
  const forgotten = [...new Set(absentMembers(view, names).map(nameOf))]
  const ms = options?.timeout ?? 2 * appContext(runtime).failoverMs
  const deadline = runtime.env.clock.monotonic() + ms
  const isDone = (): boolean => absentMembers(view, names).length === 0
  while (!isDone()) {
    const timeout = deadline - runtime.env.clock.monotonic()
    if (timeout <= 0) {
      const message = `the KV ring could not be changed in time; it takes a majority of the cluster`
      throw new RookeryError('noQuorum', message)
    }
    const pid = [...view.statuses.values()][0]?.pid
    await tryCall(context, pid, 'forget', absentMembers(view, names), { timeout }).catch(() => {})
    await view.changed.waitInCall(context, undefined, isDone, RETRY_MS, options?.signal)
  }
  return forgotten
}

function absentMembers({ ring, statuses }: KvView, names: readonly string[]): string[] {
  const members = ring?.state.members ?? {}
  return Object.keys(members).filter(
    (one) => names.includes(nameOf(one)) && members[one]?.state !== 'gone' && !statuses.has(one),
  )
}

async function completeView(context: BaseContext): Promise<KvView> {
  const view = context.runtime.demand(KvView)
  if (!view.complete) {
    await view.changed.waitInCall(context, undefined, () => view.complete, TIMEOUT_MS)
  }
  return view
}

function statusOn({ statuses }: KvView, node: string): KvMemberStatus {
  const status = [...statuses.values()].find(({ member }) => nameOf(member) === node)
  if (status !== undefined) return status
  const known = [...statuses.keys()].map(nameOf).sort().join(', ')
  const others = known === '' ? 'nor on any other node in reach' : `but on ${known}`
  throw new RookeryError('notFound', `no KvServer is up on ${quote(node)}, ${others}`)
}

export function statusOf(
  ring: Ring,
  up: readonly string[],
  reports: ReadonlyMap<string, MemberReport | undefined>,
): KvStatus {
  const { copies, members, placements } = ring.state
  const rangesWhere = (matches: (placement: Placement) => boolean): number =>
    placements.filter(matches).reduce((sum, { ranges }) => sum + ranges.length, 0)
  const listed = Object.keys(members).sort()
  const stranded = placements.filter((placement) => !isQuorum(placement, up))
  const missing = stranded.flatMap(({ replicas }) => replicas).filter((one) => !up.includes(one))
  return {
    copies,
    members: listed.map((member) => ({
      name: nameOf(member),
      up: up.includes(member),
      state: (members[member] as MemberState).state,
      share: rangesWhere(({ replicas }) => replicas.includes(member)) / RANGES,
      ...reports.get(member),
    })),
    ranges: EVERY_RANGE.map((range) => ring.orderOf(range).map(nameOf)),
    moves: listed
      .map((member) => ({
        to: nameOf(member),
        ranges: rangesWhere((placement) => newcomersOf(placement).includes(member)),
        ...(reports.get(member)?.incoming ?? { done: 0, keys: 0 }),
      }))
      .filter(({ ranges }) => ranges > 0),
    stranded: {
      ranges: rangesWhere((placement) => stranded.includes(placement)),
      missing: [...new Set(missing.map(nameOf))].sort(),
    },
  }
}
