// What Raft nodes tell each other. A connection delivers in order and without a gap, so nothing is
// sent twice on one, and whoever reconnects starts afresh.

import type { MemberId } from './configuration.js'
import type { LogEntry, Position } from './log.js'

export interface Append {
  readonly type: 'append'
  readonly term: number
  readonly previousIndex: number
  readonly previousTerm: number
  readonly entries: readonly LogEntry[]
  readonly commit: number
  /** When the leader last began to ask who still follows it, on its own clock. */
  readonly round: number
  /** The interval that suits the leader's own lease. It bounds the leader's window of renewals. */
  readonly beatMs: number
  /** The time between rounds, which may be shorter. Default: `beatMs`. */
  readonly heartbeatMs?: number
  /** The leader does not know yet where the two logs agree, and waits for the answer. */
  readonly probe: boolean
}

export interface Accepted {
  readonly type: 'accepted'
  readonly term: number
  readonly round: number
  /** The logs agree up to `matched`, but only what is `synced` counts. */
  readonly matched: number
  readonly synced: number
}

export interface Rejected {
  readonly type: 'rejected'
  readonly term: number
  readonly round: number
  readonly previousIndex: number
  /** Where to try next. */
  readonly hint: number
}

export interface Canvass {
  readonly type: 'canvass'
  /** In a trial, the term that the sender would stand in. A trial changes nobody's term. */
  readonly term: number
  readonly trial: boolean
  readonly last: Position
}

export interface Vote {
  readonly type: 'vote'
  readonly term: number
  readonly trial: boolean
  /** The voter's `renewalsUntil`, counted from now. */
  readonly renewalsMs: number
}

/** Tells a node of a term that it has missed, or tells a voter to succeed the leader at once. */
export interface Notice {
  readonly type: 'outdated' | 'succeed'
  readonly term: number
}

export type RaftMessage = Append | Accepted | Rejected | Canvass | Vote | Notice

export type Send = (to: MemberId, message: RaftMessage) => void
