// The messages between the embedded stores of two nodes.

import type { RaftMessage, TermMessage } from '../../raft/messages.js'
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

export interface QueryRequest extends TermMessage<typeof StoreMsg.Query> {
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
export interface Propose extends TermMessage<typeof StoreMsg.Propose> {
  readonly batch: CommandBatch
}

export type SnapshotMessage =
  | (TermMessage<typeof StoreMsg.InstallSnapshot> & { readonly head: SnapshotHead })
  | (TermMessage<typeof StoreMsg.Chunk> & { readonly piece: Uint8Array })

type ChunkAck = TermMessage<typeof StoreMsg.ChunkAck>

export interface ForgetRequest {
  readonly type: typeof StoreMsg.ForgetRequest
  readonly names: readonly string[]
  readonly force: boolean
}

/** The reason for a refusal, or null on success. */
export type Refusal = string | null
type ForgetResponse = { readonly type: typeof StoreMsg.ForgetResponse; readonly refusal: Refusal }

/** The messages that are accepted only from a member of the same cluster. */
export type MemberMessage =
  RaftMessage<StorePayload> | SnapshotMessage | ChunkAck | QueryRequest | QueryResponse | Propose

type StatusMessage = { readonly type: typeof StoreMsg.Status; readonly card: PeerStatus }

export type StoreMessage = MemberMessage | StatusMessage | ForgetRequest | ForgetResponse
