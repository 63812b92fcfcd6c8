// The KV's part of `node.decommission()`: it ends once the member's ranges have moved to the other
// members, its hints have been handed off, and the ring no longer lists it.

import { RookeryError } from '../../../api.js'
import { contextOf } from '../../../kit/index.js'
import type { Replica } from '../replica.js'
import { HINTS } from '../storage/range-digest.js'
import { involves } from './ring.js'

/** A decommission fails once it has made no progress for this long. */
const STALL_TIMEOUT_MS = 60_000

export async function decommission(replica: Replica): Promise<void> {
  const { view, storage, runtime, member, actor, changed } = replica
  const node = contextOf(runtime.node)
  const progress = (): string =>
    `${view.ring?.state.version} ${storage.digests.total(HINTS)} ${replica.pagesServed}`
  replica.intent = 'leaving'
  for (;;) {
    replica.announce()
    const { members = {}, placements = [] } = view.ring?.state ?? {}
    const holds = (one: string): boolean => placements.some((placement) => involves(placement, one))
    const others = Object.keys(members).filter(
      (other) => other !== member && (members[other]?.state !== 'away' || holds(other)),
    )
    if (!holds(member) && storage.digests.total(HINTS) === 0) replica.intent = 'emptied'
    // The last member has nobody to hand anything to. Its data stays in its dataDir.
    if (others.length === 0 || (replica.intent === 'emptied' && !(member in members))) return
    if (!actor.isLive()) break
    const before = progress()
    const advanced = (): boolean => progress() !== before || !actor.isLive()
    if (!(await changed.waitInCall(node, 'progress', advanced, STALL_TIMEOUT_MS))) break
  }
  replica.intent = 'staying'
  replica.announce()
  throw new RookeryError(
    'noQuorum',
    `${runtime.origin.name} could not hand its KV data over, and stays; see \`rookery status\` for ` +
      'the nodes that are down, and try again',
  )
}
