// A manager's hold on one operation: a claim under the node's lease, held by a process of its own.
// Each commit is conditional on that claim, so a manager that was replaced commits nothing, and on
// the record that it builds on, so neither a stale mirror nor a race with `cancel` does harm.

import {
  type Actor,
  appContext,
  type Comparison,
  deadlineIn,
  recover,
  type Transaction,
  type TransactionResult,
  unchanged,
} from '../../../kit/index.js'
import { DATA, OPEN } from '../storage/keys.js'
import { hasEnded, type OperationRecord, writesOf } from '../storage/record.js'
import type { OperationsCache } from './cache.js'
import type { QueuedOperation } from './ready-queue.js'

export class Reservation {
  readonly id: string
  /** The reservation lasts as long as this process does. */
  readonly holder: Actor
  record: OperationRecord
  /** Known once it is acquired. */
  data!: Uint8Array
  readonly #cache: OperationsCache
  readonly #key: string
  #fence!: Comparison
  /** Of the record in the store. Absent once that may be another than `record`. */
  #revision: bigint | undefined

  constructor(holder: Actor, cache: OperationsCache, { id, entry, record }: QueuedOperation) {
    this.id = id
    this.holder = holder
    this.record = record
    this.#cache = cache
    this.#key = OPEN + id
    this.#revision = entry.modified
  }

  get token(): bigint {
    return this.#fence.revision
  }

  /** False if the operation has gone to another manager, or has ended. */
  async acquire(manager: Uint8Array): Promise<boolean> {
    const { holder, id, record } = this
    const { reservations } = this.#cache
    await reservations.tryAcquire(holder, id, manager, deadlineIn(holder.runtime))
    const fence = reservations.fence(holder, id)
    if (fence === undefined) return false
    this.#fence = fence
    const data = typeof record.data === 'number' ? await this.#readData() : record.data
    if (data === undefined) return false
    this.data = data
    return true
  }

  /**
   * False if the reservation is over, as it is with a record that has ended or waits. `data` is
   * given if it has changed.
   */
  async commit(next: OperationRecord, data?: Uint8Array): Promise<boolean> {
    const { env, origin } = this.holder.runtime
    const key = this.#key
    const ended = hasEnded(next)
    const record = { ...next, changedAt: env.clock.now(), node: ended ? origin.name : undefined }
    const apply = writesOf(this.id, this.record, record, data)
    const last = ended || record.wait > 0
    if (last) apply.push({ type: 'delete', key: this.#fence.key })
    const outcome = await this.#transact({
      when: [this.#fence, unchanged(key, this.#revision)],
      apply,
    })
    if (outcome?.applied) this.#revision = outcome.revision
    else this.#revision = last ? undefined : await this.#revisionOf(apply[0].value)
    this.record = record
    this.data = data ?? this.data
    return !last && this.#revision !== undefined
  }

  /** So that the manager does not take the operation up again as it was before these commits. */
  async awaitMirror(): Promise<void> {
    const { watchCache } = this.#cache
    const entry = watchCache.get(this.#key)
    if (entry === undefined || entry.modified === this.#revision) return
    await watchCache.fetch(this.#key, deadlineIn(this.holder.runtime))
  }

  /** A try whose answer was lost may have written the value already. */
  async #revisionOf(value: Uint8Array): Promise<bigint | undefined> {
    const apply = [{ type: 'get', key: this.#key } as const]
    const entry = (await this.#transact({ when: [this.#fence], apply }))?.found[0]
    return entry && Buffer.compare(entry.value, value) === 0 ? entry.modified : undefined
  }

  async #readData(): Promise<Uint8Array | undefined> {
    const outcome = await this.#transact({
      when: [unchanged(this.#key, this.#revision)],
      apply: [{ type: 'get', key: DATA + this.id }],
    })
    if (!outcome?.applied) this.#revision = undefined
    return outcome?.found[0]?.value
  }

  async #transact(transaction: Transaction): Promise<TransactionResult | undefined> {
    const { runtime } = this.holder
    while (this.holder.isLive()) {
      try {
        return await appContext(runtime).store.transact(transaction, deadlineIn(runtime))
      } catch (error) {
        await recover(runtime, error)
      }
    }
    return undefined
  }
}
