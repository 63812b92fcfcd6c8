// A manager's lock on one operation. Each commit is conditional on that lock, so a manager that was
// replaced commits nothing. It is also conditional on the revision of the record that it replaces,
// so neither a stale cache nor a race with `cancel` loses an update.

import { type Actor, appContext, deadlineIn, Lock, unchanged } from '../../../kit/index.js'
import { DATA, OPEN } from '../storage/keys.js'
import { hasEnded, type OperationRecord, writesOf } from '../storage/record.js'
import type { OperationsCache } from './cache.js'
import type { QueuedOperation } from './ready-queue.js'

export class Reservation {
  readonly id: string
  /** The reservation lasts as long as this process does. */
  readonly holder: Actor
  record: OperationRecord
  /** `acquire` sets the lock and the operation's encoded data. */
  lock!: Lock
  data!: Uint8Array
  readonly #cache: OperationsCache
  readonly #key: string
  /** The revision of `record` in the store, or `undefined` if the store may have a different record. */
  #revision: bigint | undefined

  constructor(holder: Actor, cache: OperationsCache, { id, entry, record }: QueuedOperation) {
    this.id = id
    this.holder = holder
    this.record = record
    this.#cache = cache
    this.#key = OPEN + id
    this.#revision = entry.modified
  }

  /** False if the operation has gone to another manager, or has ended. */
  async acquire(managerKey: string): Promise<boolean> {
    const { holder, id, record } = this
    const { reservations } = this.#cache
    // A retry after a failed read of the data finds the lock held already, so the result is not used.
    await reservations.tryAcquire(holder, id, Buffer.from(managerKey), deadlineIn(holder.runtime))
    const lock = Lock.heldBy(holder, reservations, id)
    if (lock === undefined) return false
    this.lock = lock
    const data = typeof record.data === 'number' ? await this.#readData() : record.data
    if (data === undefined) return false
    this.data = data
    return true
  }

  /**
   * Stores `next`, and `data` if that has changed. Returns whether the reservation is still held.
   * The commit of a record that has ended or must wait also releases the lock.
   */
  async commit(next: OperationRecord, data?: Uint8Array): Promise<boolean> {
    const { env, origin } = this.holder.runtime
    const ended = hasEnded(next)
    const record = { ...next, changedAt: env.clock.now(), node: ended ? origin.name : undefined }
    const apply = writesOf(this.id, this.record, record, data)
    const last = ended || record.wait > 0
    if (last) apply.push(this.lock.release)
    const outcome = await this.lock.transact([unchanged(this.#key, this.#revision)], apply)
    this.#revision = typeof outcome === 'bigint' ? outcome : undefined
    this.record = record
    this.data = data ?? this.data
    return !last && this.#revision !== undefined
  }

  /** Updates the cached record, so that the manager does not queue one from before these commits. */
  async refreshCache(): Promise<void> {
    const { watchCache } = this.#cache
    const entry = watchCache.get(this.#key)
    if (entry === undefined || entry.modified === this.#revision) return
    await watchCache.fetch(this.#key, deadlineIn(this.holder.runtime))
  }

  /** `undefined` if the record has changed since it was queued. */
  async #readData(): Promise<Uint8Array | undefined> {
    const { runtime } = this.holder
    const when = [unchanged(this.#key, this.#revision)]
    const apply = [{ type: 'get', key: DATA + this.id } as const]
    const { store } = appContext(runtime)
    const { applied, found } = await store.transact({ when, apply }, deadlineIn(runtime))
    if (!applied) this.#revision = undefined
    return found[0]?.value
  }
}
