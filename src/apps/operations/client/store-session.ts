// The store requests of one client call. Transient failures are retried until the call's deadline.

import {
  appContext,
  type Comparison,
  type Deadline,
  decodeLockRecord,
  type Entry,
  forEach,
  hasCode,
  hasPassed,
  inSlices,
  isTransient,
  type LockRecord,
  noQuorum,
  pause,
  RETRY_MS,
  type Runtime,
  type Store,
  type Transaction,
  type TransactionResult,
  unknownOutcome,
} from '../../../kit/index.js'
import { ManagerTable } from '../manager/manager-table.js'
import { DATA, HELD, MANAGERS, RANGES, RESERVATIONS, recordKeys } from '../storage/keys.js'
import { decodePage } from '../storage/page.js'
import { decodeRecord, type OperationRecord } from '../storage/record.js'

/** One operation, at one revision of the store. */
interface OperationLookup {
  readonly revision: bigint
  readonly record: OperationRecord | undefined
  readonly open: Entry | undefined
  readonly page: Entry | undefined
  readonly reservation: LockRecord | undefined
  /** Present only if it was asked for and is too large for the record. */
  readonly data: Uint8Array | undefined
}

export class StoreSession {
  readonly runtime: Runtime
  readonly deadline: Deadline
  /** Whether a write may have applied although its answer was lost. */
  inDoubt = false

  constructor(runtime: Runtime, deadline: Deadline) {
    this.runtime = runtime
    this.deadline = deadline
  }

  /**
   * The transaction may be sent again, so its comparisons must fail once it has applied. Those of
   * `ifInDoubt` are added to them after an answer has been lost.
   */
  write(
    transaction: Transaction,
    ifInDoubt: readonly Comparison[] = [],
  ): Promise<TransactionResult> {
    return this.#request(async (store) => {
      const when = this.inDoubt ? [...transaction.when, ...ifInDoubt] : transaction.when
      return store.transact({ ...transaction, when }, this.deadline).catch((error) => {
        this.inDoubt ||= hasCode(error, 'unknownOutcome')
        throw error
      })
    })
  }

  read(keys: readonly string[]): Promise<TransactionResult> {
    const apply = keys.map((key) => ({ type: 'get', key }) as const)
    return this.#request((store) => store.transact({ when: [], apply }, this.deadline))
  }

  /** The entries under `prefix`, by the rest of their keys. */
  async list(prefix: string): Promise<Map<string, Entry>> {
    const { entries } = await this.#request((store) => store.list(prefix, this.deadline))
    const byRest = new Map<string, Entry>()
    const add = (entry: Entry): void => void byRest.set(entry.key.slice(prefix.length), entry)
    await inSlices(this.runtime, forEach(entries, add))
    return byRest
  }

  async lockRecords(prefix: string): Promise<LockRecord[]> {
    const entries = await this.list(prefix + HELD)
    return [...entries].map(([key, entry]) => decodeLockRecord(this.runtime, key, entry))
  }

  /** Without `ranges`, the table has no assignment. */
  async managerTable(ranges?: Entry): Promise<ManagerTable> {
    return new ManagerTable(this.runtime, await this.lockRecords(MANAGERS), ranges)
  }

  async managerTableWithRanges(): Promise<ManagerTable> {
    return this.managerTable((await this.read([RANGES])).found[0])
  }

  async find(id: string, withData = false): Promise<OperationLookup> {
    const { runtime } = this
    const keys = [...recordKeys(id), RESERVATIONS + HELD + id]
    const { revision, found } = await this.read(withData ? [...keys, DATA + id] : keys)
    const [open, ended, page, reserved, data] = found
    const bytes = (open ?? ended)?.value ?? decodePage(runtime, page).get(id)
    const record = bytes && decodeRecord(runtime, bytes)
    const reservation = reserved && decodeLockRecord(runtime, id, reserved)
    return { revision, record, open, page, reservation, data: data?.value }
  }

  /** Retries until the deadline. Unlike `retry`, it throws every error that is not transient. */
  async #request<T>(send: (store: Store) => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await send(appContext(this.runtime).store)
      } catch (error) {
        if (!isTransient(error)) throw error
        if (hasCode(error, 'overloaded') && !this.inDoubt) throw error
        if (!hasPassed(this.runtime, this.deadline)) await pause(this.runtime, RETRY_MS)
        if (hasPassed(this.runtime, this.deadline))
          throw this.inDoubt ? unknownOutcome() : noQuorum()
      }
    }
  }
}
