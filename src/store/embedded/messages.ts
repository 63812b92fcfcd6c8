// The messages between the embedded stores of two nodes.

import type { RaftMessage } from '../../raft/messages.js'
import type { LeaseId } from '../store.js'
import type { PeerStatus } from './member-status.js'
import type { CommandBatch, StorePayload } from './state/commands.js'
import type { SnapshotHead } from './wal/snapshot.js'

/** The `type` of each message that is not Raft's own, as it is spelled on the wire. */
export const StoreMsg = {
  Status: 'card',
  Propose: 'propose',
  Query: 'ask',
  QueryResponse: 'answer',
  InstallSnapshot: 'snapshot',
  Chunk: 'piece',
  ChunkAck: 'more',
  ForgetRequest: 'forget',
  ForgetResponse: 'forgot',
} as const

/** A request that only the leader can answer, and that appends nothing to the log. */
export type LeaderQuery =
  /** ReadIndex: the index that a node must have applied for a linearizable read. */
  | { readonly about: 'index' }
  /** ReadIndex, answered only once no change of voters is due for the asking node. */
  | { readonly about: 'readiness' }
  /** Renews a lease. */
  | { readonly about: 'lease'; readonly lease: LeaseId }

export interface QueryRequest {
  readonly type: typeof StoreMsg.Query
  readonly term: number
  readonly id: number
  readonly question: LeaderQuery
}

export interface QueryResponse {
  readonly type: typeof StoreMsg.QueryResponse
  readonly id: number
  /** The read index, or the renewed lease's length in ms, which is 0 if the lease has ended. */
  readonly value: number
}

/** A leader of another term drops the batch, so it can enter the log only in `term`. */
export interface Propose {
  readonly type: typeof StoreMsg.Propose
  readonly term: number
  readonly batch: CommandBatch
}

export type SnapshotMessage =
  | {
      readonly type: typeof StoreMsg.InstallSnapshot
      readonly term: number
      readonly head: SnapshotHead
    }
  | { readonly type: typeof StoreMsg.Chunk; readonly term: number; readonly piece: Uint8Array }
  | { readonly type: typeof StoreMsg.ChunkAck; readonly term: number }

export interface ForgetRequest {
  readonly type: typeof StoreMsg.ForgetRequest
  readonly names: readonly string[]
  readonly force: boolean
}

export interface ForgetResponse {
  readonly type: typeof StoreMsg.ForgetResponse
  /** The reason for a refusal, or null on success. */
  readonly refusal: string | null
}

/** The messages that are accepted only from a member of the same cluster. */
export type MemberMessage =
  RaftMessage<StorePayload> | SnapshotMessage | QueryRequest | QueryResponse | Propose

export type StoreMessage =
  | MemberMessage
  | { readonly type: typeof StoreMsg.Status; readonly card: PeerStatus }
  | ForgetRequest
  | ForgetResponse
