// Raft's messages. A connection delivers in order and without gaps, so nothing is sent twice on one
// connection, and after a reconnect the leader probes the follower's log again.

import type { MemberId } from './configuration.js'
import type { LogPosition, RaftEntry } from './log.js'

/** The `type` of each message, as it is spelled on the wire. */
export const Msg = {
  AppendEntries: 'append',
  AppendResponse: 'accepted',
  AppendRejection: 'rejected',
  RequestVote: 'canvass',
  VoteResponse: 'vote',
  StaleTerm: 'outdated',
  TimeoutNow: 'succeed',
} as const

/** A message that carries its sender's term. */
export interface TermMessage<Type> {
  readonly type: Type
  readonly term: number
}

export interface AppendEntries<P> extends TermMessage<typeof Msg.AppendEntries> {
  readonly previousIndex: number
  readonly previousTerm: number
  readonly entries: readonly RaftEntry<P>[]
  readonly commit: number
  /** Identifies the leader's latest heartbeat round: its start, on the leader's clock. */
  readonly round: number
  /** The leader's base heartbeat interval. */
  readonly beatMs: number
  /** The time between rounds, which may be shorter. The first release sends only `beatMs`. */
  readonly heartbeatMs?: number
  /** The leader does not know yet where the two logs match, and waits for the response. */
  readonly probe: boolean
}

export interface AppendResponse extends TermMessage<typeof Msg.AppendResponse> {
  readonly round: number
  /** The logs match up to `matched`, but only entries up to `synced` count towards a commit. */
  readonly matched: number
  readonly synced: number
}

export interface AppendRejection extends TermMessage<typeof Msg.AppendRejection> {
  readonly round: number
  readonly previousIndex: number
  /** The `previousIndex` that the leader should try next. */
  readonly hint: number
}

export interface RequestVote extends TermMessage<typeof Msg.RequestVote> {
  /** True for a PreVote. No member adopts its `term`, in which the sender would campaign. */
  readonly trial: boolean
  readonly last: LogPosition
}

/** A granted vote. A refusal is not sent. */
export interface VoteResponse extends TermMessage<typeof Msg.VoteResponse> {
  /** True for the response to a PreVote. */
  readonly trial: boolean
  /** How much longer an earlier leader's lease may last, as far as the voter knows. */
  readonly renewalsMs: number
}

/** StaleTerm tells a member of a term that it has missed. TimeoutNow has a voter campaign at once. */
type Notice = TermMessage<typeof Msg.StaleTerm | typeof Msg.TimeoutNow>

export type RaftMessage<P> =
  AppendEntries<P> | AppendResponse | AppendRejection | RequestVote | VoteResponse | Notice

export type SendMessage<P> = (to: MemberId, message: RaftMessage<P>) => void
