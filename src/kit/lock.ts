// Fenced writes. Each transaction is conditional on the lock's entry in the store, so a holder that
// has been replaced writes nothing, however late its request arrives.

import type { Actor } from '../actor/actor.js'
import { deadlineIn } from '../actor/scheduling/deadline.js'
import type { Locks } from '../locks/locks.js'
import { retry } from '../store/retry.js'
import { type Comparison, Store, type StoreOperation } from '../store/store.js'

export type Put = Extract<StoreOperation, { type: 'put' }>
export type Writes = readonly [Put, ...StoreOperation[]]

/** A lock that a process holds. */
export class Lock {
  readonly holder: Actor
  readonly #fence: Comparison

  /** `undefined` unless `holder` holds `key`. */
  static heldBy(holder: Actor, locks: Locks, key: string): Lock | undefined {
    const fence = locks.fence(holder, key)
    return fence && new Lock(holder, fence)
  }

  constructor(holder: Actor, fence: Comparison) {
    this.holder = holder
    this.#fence = fence
  }

  /** The fencing token, which is higher for every later holder. */
  get token(): bigint {
    return this.#fence.revision
  }

  /** Gives the lock up as part of a transaction. */
  get release(): StoreOperation {
    return { type: 'delete', key: this.#fence.key }
  }

  /**
   * Applies the operations if the lock is still held and `when` holds, and tries for as long as the
   * holder lives. Resolves with the revision that applied them, with 'refused' if `when` failed, or
   * with 'lost' if the lock is gone or the holder has ended; the write may have applied before that.
   *
   * `when` must fail once the first put has applied. That put then tells whether a try whose answer
   * was lost has applied: nobody else writes its key while the lock is held.
   */
  async transact(when: readonly Comparison[], apply: Writes): Promise<bigint | 'refused' | 'lost'> {
    const { holder } = this
    const { runtime } = holder
    const fence = this.#fence
    const [put] = apply
    const otherwise = [fence, put].map(({ key }): StoreOperation => ({ type: 'get', key }))
    const transaction = { when: [fence, ...when], apply, otherwise }
    const attempt = () => runtime.service(Store).transact(transaction, deadlineIn(runtime))
    const result = await retry(runtime, () => holder.isLive(), attempt)
    if (result?.applied) return result.revision
    const [lock, written] = result?.found ?? []
    if (lock?.modified !== fence.revision) return 'lost'
    return written && Buffer.compare(written.value, put.value) === 0 ? written.modified : 'refused'
  }
}
