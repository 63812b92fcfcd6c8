// The store's state machine: keys with revisions, transactions and leases, as etcd has them. The
// same commands in the same order give the same state on every node. It has no clock: the leader
// decides when a lease is over, and says so in the log.

import type { Steps } from '../../../actor/scheduling/slices.js'
import { isData } from '../../bookkeeping.js'
import { GENERATION_KEY } from '../../generation.js'
import { ENTRY_BYTES } from '../../heap-size.js'
import type { Change, Entry, Lease, LeaseId, Listing, TransactionResult } from '../../store.js'
import {
  type Command,
  CREATED,
  DELETE,
  GRANT,
  PUT,
  type REVOKE,
  type Step,
  TRANSACT,
  type TransactCommand,
} from './commands.js'

const KEYS_A_STEP = 64

export type Result = TransactionResult | Lease | 'leaseGone' | undefined

export interface Counters {
  readonly revision: bigint
  readonly lastLease: LeaseId
  readonly leases: readonly (readonly [id: LeaseId, ms: number])[]
}

export class StoreState {
  revision: bigint
  readonly leases = new Map<LeaseId, { readonly ms: number; readonly keys: Set<string> }>()
  /** How many keys are data that a merge must not drop. */
  lastingKeys = 0
  /** Roughly what the keys take in memory, which is more than in a snapshot. */
  bytes = 0
  /** Called with the changes of each revision. */
  changed: (revision: bigint, changes: readonly Change[]) => void = () => {}
  readonly #entries = new Map<string, Entry>()
  /** `entries()` since the last change, for all listings to share. */
  #listed: readonly Entry[] | undefined
  #lastLease: LeaseId

  constructor({ revision, lastLease, leases }: Counters) {
    this.revision = revision
    this.#lastLease = lastLease
    for (const [id, ms] of leases) this.leases.set(id, { ms, keys: new Set() })
  }

  counters(): Counters {
    const leases = [...this.leases].map(([id, { ms }]) => [id, ms] as const)
    return { revision: this.revision, lastLease: this.#lastLease, leases }
  }

  /** An entry never changes, so this is a picture that later commands leave alone. */
  entries(): Entry[] {
    return [...this.#entries.values()]
  }

  /** The listing is of the state at this call, whatever changes between its steps. */
  list(prefix: string): Steps<Listing> {
    this.#listed ??= this.entries()
    return withPrefix(this.#listed, prefix, this.revision)
  }

  execute(command: Exclude<Command, { 0: typeof REVOKE }>): Result {
    switch (command[0]) {
      case TRANSACT:
        return this.transact(command)
      case GRANT:
        this.leases.set(++this.#lastLease, { ms: command[1], keys: new Set() })
        return { id: this.#lastLease, ms: command[1] }
    }
  }

  transact([, when, apply, otherwise]: TransactCommand): TransactionResult | 'leaseGone' {
    const applied = when.every(([key, field, revision]) => {
      const entry = this.#entries.get(key)
      return ((field === CREATED ? entry?.created : entry?.modified) ?? 0n) === revision
    })
    const steps = applied ? apply : otherwise
    if (steps.some(this.#lacksLease)) return 'leaseGone'
    const revision = this.revision + 1n
    const found: (Entry | undefined)[] = []
    const changes: Change[] = []
    for (const step of steps) {
      const key = step[1]
      // A view would keep the whole batch in memory.
      if (step[0] === PUT) changes.push(this.#put(key, new Uint8Array(step[2]), step[3], revision))
      else if (step[0] !== DELETE) found.push(this.#entries.get(key))
      else if (this.#delete(key)) changes.push({ type: 'delete', key })
    }
    this.#publish(revision, changes)
    return { applied, revision: this.revision, found }
  }

  /** Deletes the lease's keys in one revision. The keys must not be read between its steps. */
  *revoke(id: LeaseId): Steps {
    const keys = this.leases.get(id)?.keys ?? []
    this.leases.delete(id)
    const changes: Change[] = []
    for (const key of keys) {
      this.#delete(key)
      if (changes.push({ type: 'delete', key }) % KEYS_A_STEP === 0) yield
    }
    this.#publish(this.revision + 1n, changes)
  }

  /** Leaps to `revision`, past every revision and lease that lost voters may have given out. */
  rebuild(revision: bigint): void {
    const count = Number(Buffer.from(this.#entries.get(GENERATION_KEY)?.value ?? []).toString()) + 1
    this.#lastLease += revision - this.revision
    const value = new TextEncoder().encode(`${count}`)
    this.#publish(revision, [this.#put(GENERATION_KEY, value, null, revision)])
  }

  /** For a key that is not there. */
  load(entry: Entry): void {
    this.#entries.set(entry.key, entry)
    this.#attach(entry)
  }

  #put(key: string, value: Uint8Array, lease: LeaseId | null, revision: bigint): Change {
    const before = this.#entries.get(key)
    if (before !== undefined) this.#detach(before)
    const created = before?.created ?? revision
    const entry = { key, value, created, modified: revision, lease: lease ?? undefined }
    this.load(entry)
    return { type: 'put', entry }
  }

  #delete(key: string): boolean {
    const entry = this.#entries.get(key)
    if (entry !== undefined) this.#detach(entry)
    return this.#entries.delete(key)
  }

  #attach({ key, value, lease }: Entry): void {
    this.bytes += ENTRY_BYTES + key.length + value.length
    if (lease !== undefined) this.leases.get(lease)?.keys.add(key)
    else if (isData(key)) this.lastingKeys++
  }

  #detach({ key, value, lease }: Entry): void {
    this.bytes -= ENTRY_BYTES + key.length + value.length
    if (lease !== undefined) this.leases.get(lease)?.keys.delete(key)
    else if (isData(key)) this.lastingKeys--
  }

  #publish(revision: bigint, changes: Change[]): void {
    if (changes.length === 0) return
    this.revision = revision
    this.#listed = undefined
    this.changed(revision, changes)
  }

  readonly #lacksLease = (step: Step): boolean =>
    step[0] === PUT && step[3] !== null && !this.leases.has(step[3])
}

function* withPrefix(all: readonly Entry[], prefix: string, revision: bigint): Steps<Listing> {
  const entries: Entry[] = []
  for (let start = 0; start < all.length; start += KEYS_A_STEP) {
    for (const entry of all.slice(start, start + KEYS_A_STEP)) {
      if (entry.key.startsWith(prefix)) entries.push(entry)
    }
    yield
  }
  return { revision, entries }
}
