// Compare-and-swaps of single keys. Those of one turn share a transaction; if some of its
// comparisons fail, the rest go again by themselves. A swap whose answer was lost is sent again
// until its limit, which is safe because the comparison fails once it has applied. The exception is
// one that creates a key without a lease: after someone's delete, its comparison would hold again.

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

/** Takes in what an answer says of a key. */
type Learn = (key: string, entry: Entry | undefined, revision: bigint) => void

interface Swap {
  readonly key: string
  readonly expected: Entry | undefined
  readonly content: CasValue | undefined
  readonly limit: Deadline
  readonly resolve: (verdict: CasResult) => void
  readonly reject: (error: unknown) => void
  /** Whether a try may have applied. */
  sent: boolean
}

export class CasBatcher {
  /** The node has left the cluster that these swaps were meant for. */
  abandoned = false
  readonly #runtime: Runtime
  readonly #store: Store
  readonly #learn: Learn
  #fresh: Swap[] = []

  constructor(runtime: Runtime, store: Store, learn: Learn) {
    this.#runtime = runtime
    this.#store = store
    this.#learn = learn
  }

  add(
    key: string,
    expected: Entry | undefined,
    content: CasValue | undefined,
    limit: Deadline,
  ): Promise<CasResult> {
    if (this.#fresh.length === 0) this.#runtime.env.clock.setImmediate(() => this.#flush())
    return new Promise((resolve, reject) => {
      this.#fresh.push({ key, expected, content, limit, resolve, reject, sent: false })
    })
  }

  /** A batch has one lease, since a lease that is gone fails all of it. */
  #flush(): void {
    const open = new Map<LeaseId | undefined, { swaps: Swap[]; bytes: number }>()
    for (const swap of this.#fresh.splice(0)) {
      // The key is compared, written and read, and a UTF-16 unit takes up to three bytes.
      const bytes = swap.key.length * 9 + (swap.content?.value.length ?? 0)
      let batch = open.get(swap.content?.lease)
      const full = batch?.swaps.length === MAX_OPERATIONS
      if (batch === undefined || full || batch.bytes + bytes > MAX_TRANSACTION_BYTES) {
        if (batch !== undefined) void this.#commit(batch.swaps)
        batch = { swaps: [], bytes: 0 }
        open.set(swap.content?.lease, batch)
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
      const deadlines = swaps.map(({ limit }) => limit.at)
      const deadline = Math.min(deadlineIn(runtime).at, ...deadlines)
      let outcome: TransactionResult
      try {
        outcome = await this.#store.transact(transactionOf(swaps), { at: deadline })
      } catch (error) {
        swaps = swaps.filter((swap) => this.#survives(swap, error))
        if (swaps.length > 0) await pause(runtime, RETRY_MS)
        swaps = swaps.filter((swap) => this.#survives(swap, error))
        continue
      }
      if (this.abandoned) for (const swap of swaps) swap.sent = true
      else swaps = swaps.filter((swap, index) => !settle(swap, index, outcome, this.#learn))
    }
    for (const swap of swaps) swap.resolve(swap.sent ? 'unknown' : 'refused')
  }

  #survives(swap: Swap, error: unknown): boolean {
    swap.sent ||= hasCode(error, 'unknownOutcome')
    const spent = swap.sent && swap.expected === undefined && swap.content?.lease === undefined
    if (isTransient(error) && !spent && !hasPassed(this.#runtime, swap.limit)) return true
    swap.reject(swap.sent && isTransient(error) ? unknownOutcome() : error)
    return false
  }
}

function transactionOf(swaps: readonly Swap[]): Transaction {
  return {
    when: swaps.map(({ key, expected }) => unchanged(key, expected?.modified)),
    apply: swaps.map(({ key, content }) =>
      content === undefined
        ? { type: 'delete', key }
        : { type: 'put', key, value: content.value, lease: content.lease },
    ),
    otherwise: swaps.map(({ key }) => ({ type: 'get', key })),
  }
}

/** Whether the outcome decides this swap. */
function settle(swap: Swap, index: number, outcome: TransactionResult, learn: Learn): boolean {
  const { key, expected, content } = swap
  const { applied, revision, found } = outcome
  const created = expected?.created ?? revision
  const entry = applied
    ? content && { key, value: content.value, created, modified: revision, lease: content.lease }
    : found[index]
  learn(key, entry, revision)
  if (applied) swap.resolve('applied')
  else if (entry?.modified === expected?.modified) return false
  else swap.resolve(swap.sent ? 'unknown' : 'refused')
  return true
}
