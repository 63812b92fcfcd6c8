// Calls between nodes. A call that turns out to need a majority uses two more kinds of record: the
// callee sends `extendTimeout`, and the caller sends `cancel` if it then stops waiting.

import { aDuration } from '../../actor/arguments.js'
import type { Caller } from '../../actor/ports.js'
import { portable } from '../../codec/codec.js'
import { RookeryError } from '../../env/errors.js'
import type { Connection } from '../transport/connection.js'
import { Kind } from '../transport/wire.js'
import type { RefTable } from './ref-table.js'

/** By ref, what to run if the peer cancels a start, or a call with an extended timeout. */
export type CancelHandlers = Map<number, () => void>

/** A caller on the peer, which waits for the reply to a call or a start. */
export class RemoteCaller implements Caller {
  readonly #connection: Connection
  readonly #ref: number
  readonly #cancelHandlers: CancelHandlers

  constructor(connection: Connection, ref: number, cancelHandlers: CancelHandlers) {
    this.#connection = connection
    this.#ref = ref
    this.#cancelHandlers = cancelHandlers
  }

  get reachable(): boolean {
    return this.#connection.open
  }

  resolve(value: unknown): void {
    try {
      this.#reply(Kind.resolve, value)
    } catch (error) {
      this.reject(error)
    }
  }

  reject(error: unknown): void {
    this.#reply(Kind.reject, portable(error))
  }

  /** `_onTimeout` is unused: the caller's node times the call out, as this node may be cut off. */
  extendTimeout(defaultTimeoutMs: number, _onTimeout: () => void, onSettled: () => void): void {
    this.onCancel(onSettled)
    this.#connection.send(Kind.extendTimeout, 0, this.#ref, undefined, defaultTimeoutMs)
  }

  /** `action` runs if the caller stops waiting, or the connection is lost, before the answer. */
  onCancel(action: () => void): void {
    this.#cancelHandlers.set(this.#ref, action)
  }

  #reply(kind: number, value: unknown): void {
    if (this.#cancelHandlers.size > 0) this.#cancelHandlers.delete(this.#ref)
    this.#connection.send(kind, 0, this.#ref, undefined, value, 'the reply')
  }
}

export function extendCallTimeout(
  connection: Connection,
  callers: RefTable<Caller>,
  ref: number,
  defaultTimeoutMs: unknown,
): void {
  aDuration('a timeout', defaultTimeoutMs)
  const caller = callers.get(ref)
  const cancel = (): void => connection.send(Kind.cancel, 0, ref)
  const onTimeout = (): void => {
    const message = `the call was sent to ${connection.peer.name} but not answered; it may have been applied`
    caller?.reject(new RookeryError('unknownOutcome', message))
  }
  if (caller === undefined) cancel()
  else caller.extendTimeout?.(defaultTimeoutMs as number, onTimeout, cancel)
}
