// Calls between nodes. A call that turns out to need a majority uses two more kinds of record: the
// callee sends `extendTimeout`, and the caller sends `cancel` if it then stops waiting.

import { aDuration } from '../../actor/arguments.js'
import type { Caller } from '../../actor/ports.js'
import { portable } from '../../codec/codec.js'
import { RookeryError } from '../../env/errors.js'
import { Kind } from '../transport/wire.js'
import type { PeerSession } from './session.js'

/** A caller on the peer, which waits for the reply to a call or a start. */
export class RemoteCaller implements Caller {
  readonly #session: PeerSession
  readonly #ref: number

  constructor(session: PeerSession, ref: number) {
    this.#session = session
    this.#ref = ref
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
    const { connection, cancelHandlers } = this.#session
    cancelHandlers.set(this.#ref, onSettled)
    connection.send(Kind.extendTimeout, 0, this.#ref, undefined, defaultTimeoutMs)
  }

  #reply(kind: number, value: unknown): void {
    const { connection, cancelHandlers } = this.#session
    if (cancelHandlers.size > 0) cancelHandlers.delete(this.#ref)
    connection.send(kind, 0, this.#ref, undefined, value, 'the reply')
  }
}

/** Handles the peer's `extendTimeout` for the call `ref` of a process here. */
export function extendCallTimeout(session: PeerSession, ref: number, timeoutMs: unknown): void {
  aDuration('a timeout', timeoutMs)
  const { connection } = session
  const caller = session.callers.get(ref)
  const cancel = (): void => connection.send(Kind.cancel, 0, ref)
  const onTimeout = (): void => {
    const message = `the call was sent to ${connection.peer.name} but not answered; it may have been applied`
    caller?.reject(new RookeryError('unknownOutcome', message))
  }
  if (caller === undefined) cancel()
  else caller.extendTimeout?.(timeoutMs as number, onTimeout, cancel)
}
