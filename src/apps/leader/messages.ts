// What an instance's courier and the leader's seat say to each other. A round is one unbroken
// conversation: it begins with 'hello', and ends with the term or the connection.

import type { Signal } from '../../api.js'
import type { ProcessId } from '../../kit/index.js'

/** 'deferred': the call was applied, and its answer comes later from the leader itself. */
export type Outcome = 'resolved' | 'rejected' | 'deferred'

export interface Hello {
  readonly type: 'hello'
  readonly from: ProcessId
  readonly round: number
}

export interface Call {
  readonly type: 'call'
  readonly from: ProcessId
  readonly number: number
  readonly method: string
  readonly arg: Uint8Array
  readonly cast: boolean
  /** The last commit that the courier's instance has read. */
  readonly read: number
}

/** Whatever was sent in earlier rounds is in the log up to `index`, or will never be. */
export interface Welcome {
  readonly type: 'welcome'
  readonly round: number
  readonly index: number
}

/** For a call that left no record in the log, or was deferred. It saw the log up to `index`. */
export interface Answer {
  readonly type: 'answer'
  readonly round: number
  readonly index: number
  readonly number: number
  readonly outcome: Outcome
  readonly value: Uint8Array
}

export type Down = Extract<Signal, { type: 'DOWN' }>
