// Everything that the embedded stores of two nodes say to each other.

import type { Batch } from '../../raft/log.js'
import type { RaftMessage } from '../../raft/messages.js'
import type { LeaseId } from '../store.js'
import type { Card } from './member-status.js'
import type { SnapshotHead } from './wal/snapshot.js'

/** What only the leader can answer, and without the log. */
export type Question =
  /** Up to which index must a node have applied the log, for its reads to be current? */
  | { readonly about: 'index' }
  /** The same, once the voters are as they should be. */
  | { readonly about: 'readiness' }
  | { readonly about: 'lease'; readonly lease: LeaseId }

export interface Ask {
  readonly type: 'ask'
  readonly term: number
  readonly id: number
  readonly question: Question
}

export interface Answer {
  readonly type: 'answer'
  readonly id: number
  /** An index, or the length of the renewed lease, which is 0 if it is gone. */
  readonly value: number
}

/** A leader of any other term drops it, so the sender knows where to look for it in the log. */
export interface Propose {
  readonly type: 'propose'
  readonly term: number
  readonly batch: Batch
}

export type SnapshotMessage =
  | { readonly type: 'snapshot'; readonly term: number; readonly head: SnapshotHead }
  | { readonly type: 'piece'; readonly term: number; readonly piece: Uint8Array }
  | { readonly type: 'more'; readonly term: number }

export interface Forget {
  readonly type: 'forget'
  readonly names: readonly string[]
  readonly force: boolean
}

export interface Forgot {
  readonly type: 'forgot'
  /** Why not, if not. */
  readonly refusal: string | null
}

/** These count only between members of one cluster. */
export type MemberMessage = RaftMessage | SnapshotMessage | Ask | Answer | Propose

export type Message =
  MemberMessage | { readonly type: 'card'; readonly card: Card } | Forget | Forgot
