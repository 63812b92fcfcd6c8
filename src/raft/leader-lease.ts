// The leader lease: for a short time after a majority has confirmed a heartbeat round, a leader may
// act without another round. Elections do not wait for that time to pass. Instead, each vote tells
// the candidate how long an earlier leader's lease may still last (`Raft.leaderLeaseUntil`).

export const MAX_HEARTBEAT_MS = 500
/** The length of a leader lease, in the leader's own base heartbeat intervals. */
export const LEADER_LEASE_HEARTBEATS = 1.5
/** Members may have different heartbeat intervals, so safety rules use this bound. */
export const MAX_LEADER_LEASE_MS = LEADER_LEASE_HEARTBEATS * MAX_HEARTBEAT_MS
