// The messages between an instance's client session and the leader's lock holder. A round is one
// unbroken exchange: it begins with 'hello', and ends with the term or the connection.

import type { Signal } from '../../api.js'
import type { ProcessId, ReplyStatus } from '../../kit/index.js'

export interface HelloMessage {
  readonly type: 'hello'
  readonly from: ProcessId
  readonly round: number
}

export interface CallMessage {
  readonly type: 'call'
  readonly from: ProcessId
  readonly number: number
  readonly method: string
  readonly arg: Uint8Array
  readonly cast: boolean
  /** The last commit that the sender's instance has read. */
  readonly read: number
}

/** Every call of the session's earlier rounds is in the log up to `index`, or will never be. */
interface WelcomeMessage {
  readonly type: 'welcome'
  readonly round: number
  readonly index: number
}

/** The reply to a call that has no receipt, or was deferred. It rests on the log up to `index`. */
interface AnswerMessage {
  readonly type: 'answer'
  readonly round: number
  readonly index: number
  readonly number: number
  readonly outcome: ReplyStatus
  readonly value: Uint8Array
}

type DownMessage = Extract<Signal, { type: 'DOWN' }>

/** All that a lock holder receives. It sends 'graceOver' to itself. */
export type ToHolder = HelloMessage | CallMessage | DownMessage | { readonly type: 'graceOver' }
/** All that a client session receives. It sends 'reconnect' to itself. */
export type ToSession =
  | WelcomeMessage
  | AnswerMessage
  | DownMessage
  | { readonly type: 'reconnect'; readonly round: number }
