// `decommission`: the member's ranges move to the others, and its outbox is shared, before it stops.

import { RookeryError } from '../../../api.js'
import { contextOf } from '../../../kit/index.js'
import type { Replica } from '../replica.js'
import { HINTS } from '../storage/range-digest.js'
import { involves } from './ring.js'

/** It gives up once nothing has moved for this long. */
const TIMEOUT_MS = 60_000
const LOOK_MS = 50

export async function decommission(replica: Replica): Promise<void> {
  const { view, storage, runtime, member, actor } = replica
  const node = contextOf(runtime.node)
  const { clock } = runtime.env
  let lastSign = ''
  let deadline = 0
  for (replica.intent = 'leaving'; ; await node.sleep(LOOK_MS)) {
    replica.announce()
    const { members = {}, placements = [], version } = view.ring?.state ?? {}
    const holds = (one: string): boolean => placements.some((placement) => involves(placement, one))
    const others = Object.keys(members).filter(
      (other) => other !== member && (members[other]?.state !== 'away' || holds(other)),
    )
    const unshared = storage.digests.total(HINTS)
    if (!holds(member) && unshared === 0) replica.intent = 'emptied'
    // The last member has nobody to hand anything to. Its data stays in its dataDir.
    if (others.length === 0 || (replica.intent === 'emptied' && !(member in members))) return
    const sign = `${version} ${unshared} ${replica.pagesServed}`
    if (sign !== lastSign) deadline = clock.monotonic() + TIMEOUT_MS
    lastSign = sign
    if (clock.monotonic() > deadline || !actor.isLive()) break
  }
  replica.intent = 'staying'
  replica.announce()
  throw new RookeryError(
    'noQuorum',
    `${runtime.origin.name} could not hand its KV data over, and stays; see \`rookery status\` for ` +
      'the nodes that are down, and try again',
  )
}
