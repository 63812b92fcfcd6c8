// The heartbeat interval that suits a lease, and the bound on renewals that follows from it.
// Nodes may have different `lease` options, so a safety rule may use only the constants.

/** A lease lasts ten heartbeats, within these bounds, so that it outlasts an election. */
const BEATS_PER_LEASE = 10
const SHORTEST_BEAT_MS = 100
const LONGEST_BEAT_MS = 500

/** For how many heartbeats after a confirmed round a leader may renew leases without another. */
export const RENEWAL_BEATS = 1.5
/** No leader, whatever its options, renews a lease later than this after a confirmed round. */
export const RENEWAL_WINDOW_MS = RENEWAL_BEATS * LONGEST_BEAT_MS

export function heartbeatFor(leaseMs: number): number {
  return Math.min(LONGEST_BEAT_MS, Math.max(SHORTEST_BEAT_MS, leaseMs / BEATS_PER_LEASE))
}
