// The store's state machine: keys with revisions, transactions and leases, as etcd has them. The
// same commands in the same order give the same state on every node. It has no clock: the leader
// decides when a lease has expired, and appends an entry that says so.

import type { Steps } from '../../../actor/scheduling/slices.js'
import { isData } from '../../bookkeeping.js'
import { GENERATION_KEY } from '../../generation.js'
import { ENTRY_BYTES } from '../../heap-size.js'
import type { Change, Entry, Lease, LeaseId, Listing, TransactionResult } from '../../store.js'
import {
  DELETE,
  decodeCommands,
  type EncodedOp,
  GRANT,
  type LogEntry,
  PUT,
  TRANSACT,
  type TransactCommand,
} from './commands.js'

const KEYS_PER_STEP = 64

export type CommandResult = TransactionResult | Lease | 'leaseGone' | undefined

export interface StateMetadata {
  readonly revision: bigint
  readonly lastLease: LeaseId
  readonly leases: readonly (readonly [id: LeaseId, ms: number])[]
}

export class StoreState {
  revision: bigint
  readonly leases = new Map<LeaseId, { readonly ms: number; readonly keys: Set<string> }>()
  /** How many keys are data that a merge must not drop. */
  dataKeys = 0
  /** Roughly what the keys take in memory, which is more than in a snapshot. */
  bytes = 0
  /** Called with the changes of each revision. */
  changed: (revision: bigint, changes: readonly Change[]) => void = () => {}
  readonly #entries = new Map<string, Entry>()
  /** `entries()` since the last change, for all listings to share. */
  #listed: readonly Entry[] | undefined
  #lastLease: LeaseId

  constructor({ revision, lastLease, leases }: StateMetadata) {
    this.revision = revision
    this.#lastLease = lastLease
    for (const [id, ms] of leases) this.leases.set(id, { ms, keys: new Set() })
  }

  metadata(): StateMetadata {
    const leases = [...this.leases].map(([id, { ms }]) => [id, ms] as const)
    return { revision: this.revision, lastLease: this.#lastLease, leases }
  }

  /** Entries are immutable, so later commands do not change the result. */
  entries(): Entry[] {
    return [...this.#entries.values()]
  }

  /** The listing is of the state at this call, whatever changes between its steps. */
  list(prefix: string): Steps<Listing> {
    this.#listed ??= this.entries()
    return withPrefix(this.#listed, prefix, this.revision)
  }

  /** Revoking a lease takes several steps, and the keys must not be read between them. */
  *apply(entry: LogEntry): Steps<CommandResult[]> {
    if (entry.type === 'expire') yield* this.revoke(entry.lease)
    if (entry.type === 'rebuild') this.rebuild(entry.revision)
    if (entry.type !== 'batch') return []
    const results: CommandResult[] = []
    for (const command of decodeCommands(entry.commands)) {
      if (command[0] === TRANSACT) results.push(this.transact(command))
      else if (command[0] === GRANT) results.push(this.grant(command[1]))
      else results.push(yield* this.revoke(command[1]))
    }
    return results
  }

  grant(ms: number): Lease {
    this.leases.set(++this.#lastLease, { ms, keys: new Set() })
    return { id: this.#lastLease, ms }
  }

  transact([, when, apply, otherwise]: TransactCommand): TransactionResult | 'leaseGone' {
    const applied = when.every(([key, , at]) => (this.#entries.get(key)?.modified ?? 0n) === at)
    const ops = applied ? apply : otherwise
    if (ops.some(this.#lacksLease)) return 'leaseGone'
    const revision = this.revision + 1n
    const found: (Entry | undefined)[] = []
    const changes: Change[] = []
    for (const op of ops) {
      const key = op[1]
      // The value is copied, since a view would keep the whole batch in memory.
      if (op[0] === PUT) changes.push(this.#put(key, new Uint8Array(op[2]), op[3], revision))
      else if (op[0] !== DELETE) found.push(this.#entries.get(key))
      else if (this.#delete(key)) changes.push({ type: 'delete', key })
    }
    this.#publish(revision, changes)
    return { applied, revision: this.revision, found }
  }

  /** Deletes the lease's keys in one revision. */
  *revoke(id: LeaseId): Steps<undefined> {
    const keys = this.leases.get(id)?.keys ?? []
    this.leases.delete(id)
    const changes: Change[] = []
    for (const key of keys) {
      this.#delete(key)
      if (changes.push({ type: 'delete', key }) % KEYS_PER_STEP === 0) yield
    }
    this.#publish(this.revision + 1n, changes)
  }

  /** Jumps to `revision`, past every revision and lease id that lost voters may have given out. */
  rebuild(revision: bigint): void {
    const count = Number(Buffer.from(this.#entries.get(GENERATION_KEY)?.value ?? []).toString()) + 1
    this.#lastLease += revision - this.revision
    const value = new TextEncoder().encode(`${count}`)
    this.#publish(revision, [this.#put(GENERATION_KEY, value, null, revision)])
  }

  /** Adds an entry whose key is not in the state yet. */
  load(entry: Entry): void {
    const { key, value, lease } = entry
    this.#entries.set(key, entry)
    this.bytes += ENTRY_BYTES + key.length + value.length
    if (lease !== undefined) this.leases.get(lease)?.keys.add(key)
    else if (isData(key)) this.dataKeys++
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

  /** Undoes what `load` has counted for an entry. */
  #detach({ key, value, lease }: Entry): void {
    this.bytes -= ENTRY_BYTES + key.length + value.length
    if (lease !== undefined) this.leases.get(lease)?.keys.delete(key)
    else if (isData(key)) this.dataKeys--
  }

  #publish(revision: bigint, changes: Change[]): void {
    if (changes.length === 0) return
    this.revision = revision
    this.#listed = undefined
    this.changed(revision, changes)
  }

  readonly #lacksLease = (op: EncodedOp): boolean =>
    op[0] === PUT && op[3] !== null && !this.leases.has(op[3])
}

function* withPrefix(all: readonly Entry[], prefix: string, revision: bigint): Steps<Listing> {
  const entries: Entry[] = []
  for (let start = 0; start < all.length; start += KEYS_PER_STEP) {
    for (const entry of all.slice(start, start + KEYS_PER_STEP)) {
      if (entry.key.startsWith(prefix)) entries.push(entry)
    }
    yield
  }
  return { revision, entries }
}
