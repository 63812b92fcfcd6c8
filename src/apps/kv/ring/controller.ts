// The ring controller: a leader whose state is the ring, so each version is committed to the store
// before any member learns of it. Reads and writes go on without the controller.

import type { Name, Process } from '../../../api.js'
import { type Actor, contextOf, hasCode, ownLocalName } from '../../../kit/index.js'
import { defineOwnLeader, type LeaderProcess, leaderOf } from '../../leader/index.js'
import { idle } from '../background.js'
import type { ReplicaWorker } from '../replica.js'
import { KvView } from './membership.js'
import { initialRing, type PlanInput, planRing, type RingReview } from './rebalance-plan.js'
import type { RingState } from './ring.js'

const LEADER = 'rookery.kv'
export const LEADER_NAME: Name = ownLocalName('rookery.kv.ring')

/** The wait before the first ring is made, so that members that start together are all in it. */
const FIRST_RING_DELAY_MS = 200
const REVIEW_DELAY_MS = 20
const RETRY_MS = 500

export const RingLeader = defineOwnLeader({
  name: LEADER,
  initial: { ring: '' },
  leaderHandlers: {
    review: reviewRing,
    /** Returns the store's ring. If there is none, it stores the ring of the leader's view. */
    settle(draft, _arg: void, self): string {
      draft.ring ||= viewOf(self).ring?.text ?? ''
      return draft.ring
    },
  },
  elected: (draft, self) => self.broadcast(draft.ring),
  fromLeader(_state, ring, self) {
    const view = viewOf(self)
    if (ring !== '') view.offerRing(ring as string)
    view.notify()
  },
})

function viewOf(self: Process): KvView {
  return contextOf(self).runtime.demand(KvView)
}

/** Commits the ring's next version, if one is due. False if the leader's view is not ready. */
function reviewRing(draft: { ring: string }, review: RingReview, self: LeaderProcess): boolean {
  const view = viewOf(self)
  if (view.behind || view.statuses.size === 0) return false
  const stored: RingState | undefined = draft.ring === '' ? undefined : JSON.parse(draft.ring)
  const known = view.ring?.state
  if (stored !== undefined && known !== undefined && stored.id !== known.id) return false
  // The members may know later versions of the ring than the store, if the store has lost data.
  const ring = known !== undefined && known.version > (stored?.version ?? 0) ? known : stored
  // The fencing token rises even then, so the version also passes those of unreachable members.
  const version = Math.max((ring?.version ?? 0) + 1, Number(self.term.token))
  const input = planInput(view, review, self.now(), version)
  const { env, log } = contextOf(self).runtime
  const next = ring ? planRing(ring, input) : initialRing(env.uniqueId(), input)
  if (next !== undefined) {
    draft.ring = JSON.stringify(next)
    const moving = next.placements.flatMap(({ move, ranges }) => (move ? ranges : [])).length
    log.info({ members: next.members, moving }, 'the KV ring changes')
  }
  self.broadcast(draft.ring)
  return true
}

function planInput(view: KvView, review: RingReview, now: number, version: number): PlanInput {
  return { ...review, statuses: view.statuses, vnodes: view.vnodes, now, version }
}

/** Resolves with `undefined` if no leader answered. */
export function askLeader(self: Actor, method: string, arg?: unknown): Promise<unknown> {
  return self.call(LEADER_NAME, method, arg).catch((error) => {
    if (hasCode(error, 'stopped') || hasCode(error, 'tooLarge')) throw error
  })
}

/**
 * Tracks how long each member has been down, and on the leader's node has the ring reviewed. It
 * runs on every member, so that a new leader need not start `replaceAfter` again.
 */
export async function watchMembers({ self, replica }: ReplicaWorker): Promise<never> {
  const { view, runtime, settings } = replica
  const { clock } = runtime.env
  let deadlines = new Map<string, number>()
  for (;;) {
    await idle(self, view.ring === undefined ? FIRST_RING_DELAY_MS : REVIEW_DELAY_MS)
    const seen = view.changeCount
    const now = clock.monotonic()
    const ring = view.ring?.state
    const down = Object.keys(ring?.members ?? {}).filter((member) => !view.statuses.has(member))
    deadlines = new Map(down.map((one) => [one, deadlines.get(one) ?? now + settings.replaceAfter]))
    const overdue = down.filter((member) => (deadlines.get(member) as number) <= now)
    const review = { overdue, forgotten: [], copies: settings.replicas }
    let wake = Math.min(...[...deadlines.values()].filter((deadline) => deadline > now))
    const leading = leaderOf(self.self, LEADER) === runtime.origin.name
    if (leading && (!ring || planRing(ring, planInput(view, review, clock.now(), 0)))) {
      await askLeader(self, 'review', review)
      wake = now + RETRY_MS
    }
    await view.waitForChange(self, seen, Math.max(0, wake - clock.monotonic()))
  }
}
