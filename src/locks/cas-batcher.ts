// Batches compare-and-swaps of single keys. The swaps of one tick share a transaction; if some of
// its comparisons fail, the other swaps are sent again without them. A swap whose answer was lost is
// repeated until its deadline, which is safe because its comparison fails once it has applied. A swap
// that creates a key without a lease is not repeated: after a delete, it would apply a second time.

import type { Runtime } from '../actor/runtime.js'
import { type Deadline, deadlineIn, hasPassed, pause } from '../actor/scheduling/deadline.js'
import { hasCode } from '../env/errors.js'
import { isTransient, unknownOutcome } from '../store/errors.js'
import { RETRY_MS } from '../store/retry.js'
import {
  type Entry,
  type LeaseId,
  MAX_OPERATIONS,
  MAX_TRANSACTION_BYTES,
  type Store,
  type Transaction,
  type TransactionResult,
  unchanged,
} from '../store/store.js'

export interface CasValue {
  readonly value: Uint8Array
  readonly lease?: LeaseId
}

/** 'unknown': the key has changed, perhaps by an earlier try of this very swap. */
export type CasResult = 'applied' | 'refused' | 'unknown'

/** Receives a key's entry as of `revision`, from an answer of the store. */
type OnRead = (key: string, entry: Entry | undefined, revision: bigint) => void

interface Swap {
  readonly key: string
  readonly expected: Entry | undefined
  readonly next: CasValue | undefined
  readonly deadline: Deadline
  readonly resolve: (result: CasResult) => void
  readonly reject: (error: unknown) => void
  /** Whether a try may have applied. */
  sent: boolean
}

export class CasBatcher {
  /** Set when the store is replaced. No swap is sent after that, and no answer is used. */
  abandoned = false
  readonly #runtime: Runtime
  readonly #store: Store
  readonly #onRead: OnRead
  #queued: Swap[] = []

  constructor(runtime: Runtime, store: Store, onRead: OnRead) {
    this.#runtime = runtime
    this.#store = store
    this.#onRead = onRead
  }

  add(
    key: string,
    expected: Entry | undefined,
    next: CasValue | undefined,
    deadline: Deadline,
  ): Promise<CasResult> {
    if (this.#queued.length === 0) this.#runtime.env.clock.setImmediate(() => this.#flush())
    return new Promise((resolve, reject) => {
      this.#queued.push({ key, expected, next, deadline, resolve, reject, sent: false })
    })
  }

  /** A batch has one lease, since a put under an expired lease fails the whole transaction. */
  #flush(): void {
    const open = new Map<LeaseId | undefined, { swaps: Swap[]; bytes: number }>()
    for (const swap of this.#queued.splice(0)) {
      // The key is compared, written and read, and a UTF-16 unit takes up to three bytes.
      const bytes = swap.key.length * 9 + (swap.next?.value.length ?? 0)
      let batch = open.get(swap.next?.lease)
      const full = batch?.swaps.length === MAX_OPERATIONS
      if (batch === undefined || full || batch.bytes + bytes > MAX_TRANSACTION_BYTES) {
        if (batch !== undefined) void this.#commit(batch.swaps)
        batch = { swaps: [], bytes: 0 }
        open.set(swap.next?.lease, batch)
      }
      batch.swaps.push(swap)
      batch.bytes += bytes
    }
    for (const { swaps } of open.values()) void this.#commit(swaps)
  }

  async #commit(batch: Swap[]): Promise<void> {
    const runtime = this.#runtime
    let swaps = batch
    while (swaps.length > 0 && !this.abandoned) {
      const deadlines = swaps.map(({ deadline }) => deadline.at)
      const at = Math.min(deadlineIn(runtime).at, ...deadlines)
      let outcome: TransactionResult
      try {
        outcome = await this.#store.transact(transactionOf(swaps), { at })
      } catch (error) {
        swaps = swaps.filter((swap) => this.#retryOrReject(swap, error))
        if (swaps.length > 0) await pause(runtime, RETRY_MS)
        swaps = swaps.filter((swap) => this.#retryOrReject(swap, error))
        continue
      }
      if (this.abandoned) for (const swap of swaps) swap.sent = true
      else swaps = swaps.filter((swap, index) => !settle(swap, index, outcome, this.#onRead))
    }
    for (const swap of swaps) swap.resolve(swap.sent ? 'unknown' : 'refused')
  }

  /** Returns true if the swap is to be sent again. */
  #retryOrReject(swap: Swap, error: unknown): boolean {
    swap.sent ||= hasCode(error, 'unknownOutcome')
    const unrepeatable = swap.sent && swap.expected === undefined && swap.next?.lease === undefined
    if (isTransient(error) && !unrepeatable && !hasPassed(this.#runtime, swap.deadline)) return true
    swap.reject(swap.sent && isTransient(error) ? unknownOutcome() : error)
    return false
  }
}

function transactionOf(swaps: readonly Swap[]): Transaction {
  return {
    when: swaps.map(({ key, expected }) => unchanged(key, expected?.modified)),
    apply: swaps.map(({ key, next }) =>
      next === undefined
        ? { type: 'delete', key }
        : { type: 'put', key, value: next.value, lease: next.lease },
    ),
    otherwise: swaps.map(({ key }) => ({ type: 'get', key })),
  }
}

/** Returns false if the swap must be sent again, because only another swap's comparison failed. */
function settle(swap: Swap, index: number, outcome: TransactionResult, onRead: OnRead): boolean {
  const { key, expected, next } = swap
  const { applied, revision, found } = outcome
  const created = expected?.created ?? revision
  const entry = applied
    ? next && { key, value: next.value, created, modified: revision, lease: next.lease }
    : found[index]
  onRead(key, entry, revision)
  if (applied) swap.resolve('applied')
  else if (entry?.modified === expected?.modified) return false
  else swap.resolve(swap.sent ? 'unknown' : 'refused')
  return true
}
