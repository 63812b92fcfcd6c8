// The two ends of a call between nodes. A call that turns out to need a majority takes two more
// records: the callee asks for a longer timeout, and the caller says if it stops waiting.

import { aDuration } from '../../actor/arguments.js'
import type { Caller } from '../../actor/ports.js'
import { portable } from '../../codec/codec.js'
import { RookeryError } from '../../env/errors.js'
import type { Connection } from '../transport/connection.js'
import { Kind } from '../transport/wire.js'
import type { RefTable } from './ref-table.js'

/** For each such call of the peer, and each start, what is to run if its caller stops waiting. */
export type Lingering = Map<number, () => void>

/** Someone on the peer who waits for an outcome. */
export class RemoteCaller implements Caller {
  readonly #connection: Connection
  readonly #ref: number
  readonly #lingering: Lingering

  constructor(connection: Connection, ref: number, lingering: Lingering) {
    this.#connection = connection
    this.#ref = ref
    this.#lingering = lingering
  }

  get reachable(): boolean {
    return this.#connection.open
  }

  resolve(value: unknown): void {
    try {
      this.#answer(Kind.resolve, value)
    } catch (error) {
      this.reject(error)
    }
  }

  reject(error: unknown): void {
    this.#answer(Kind.reject, portable(error))
  }

  /** The verdict is the caller's own, since its timeout cannot wait for one from here. */
  extendTimeout(defaultTimeoutMs: number, _expiry: () => void, over: () => void): void {
    this.onWithdrawn(over)
    this.#connection.send(Kind.outlast, 0, this.#ref, undefined, defaultTimeoutMs)
  }

  /** `action` runs if the caller stops waiting, or the connection is lost, before the answer. */
  onWithdrawn(action: () => void): void {
    this.#lingering.set(this.#ref, action)
  }

  #answer(kind: number, value: unknown): void {
    if (this.#lingering.size > 0) this.#lingering.delete(this.#ref)
    this.#connection.send(kind, 0, this.#ref, undefined, value, 'the reply')
  }
}

export function outlastCall(
  connection: Connection,
  callers: RefTable<Caller>,
  ref: number,
  defaultTimeoutMs: unknown,
): void {
  aDuration('a timeout', defaultTimeoutMs)
  const caller = callers.get(ref)
  const withdraw = (): void => connection.send(Kind.withdraw, 0, ref)
  const expiry = (): void => {
    const message = `the call was sent to ${connection.peer.name} but not answered; it may have been applied`
    caller?.reject(new RookeryError('unknownOutcome', message))
  }
  if (caller === undefined) withdraw()
  else caller.extendTimeout?.(defaultTimeoutMs as number, expiry, withdraw)
}
