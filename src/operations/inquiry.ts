// A client's requests to the store on behalf of one call, all within that call's limit.

import type { Runtime } from '../actor/runtime.js'
import { type Claim, decodeClaim } from '../coordination/claim-record.js'
import { isOver, isTransient, noQuorum, pause, unknownOutcome } from '../coordination/limits.js'
import {
  type Entry,
  type Limit,
  type Outcome,
  Store,
  type Transaction,
} from '../coordination/store.js'
import { hasCode } from '../env/errors.js'
import { DATA, ENDED, HELD, MANAGERS, OPEN, PAGE, pageOf, RANGES, RESERVATIONS } from './keys.js'
import { decodePage } from './page.js'
import { decodeRecord, type OperationRecord } from './record.js'
import { Roster } from './roster.js'

/** One operation, at one revision of the store. */
export interface Finding {
  readonly revision: bigint
  readonly record: OperationRecord | undefined
  readonly open: Entry | undefined
  readonly page: Entry | undefined
  readonly reservation: Claim | undefined
  /** If it is not in the record. */
  readonly data: Uint8Array | undefined
}

export class Inquiry {
  readonly runtime: Runtime
  limit: Limit
  readonly #store: Store
  /** When the first write was sent that may have applied without this call's knowing. */
  #doubtedSince: number | undefined = undefined

  constructor(runtime: Runtime, limit: Limit) {
    this.runtime = runtime
    this.limit = limit
    this.#store = runtime.service(Store)
  }

  get inDoubt(): boolean {
    return this.#doubtedSince !== undefined
  }

  /** It may be sent again, so its comparisons must fail once it has applied. */
  write(transaction: Transaction): Promise<Outcome> {
    return this.#persist(async () => {
      if (this.#doubtedSince !== undefined) await this.#limitResending(this.#doubtedSince)
      const sentAt = this.runtime.env.clock.monotonic()
      return this.#store.transact(transaction, this.limit).catch((error) => {
        if (hasCode(error, 'unknownOutcome')) this.#doubtedSince ??= sentAt
        throw error
      })
    })
  }

  read(keys: readonly string[]): Promise<Outcome> {
    const apply = keys.map((key) => ({ type: 'get', key }) as const)
    return this.#persist(() => this.#store.transact({ when: [], apply }, this.limit))
  }

  /** The entries under `prefix`, by the rest of their keys. */
  async list(prefix: string): Promise<Map<string, Entry>> {
    const { entries } = await this.#persist(() => this.#store.list(prefix, this.limit))
    return new Map(entries.map((entry) => [entry.key.slice(prefix.length), entry]))
  }

  async claims(prefix: string): Promise<Claim[]> {
    const entries = await this.list(prefix + HELD)
    return [...entries].map(([key, entry]) => decodeClaim(this.runtime, key, entry))
  }

  async roster(split?: Entry): Promise<Roster> {
    return new Roster(this.runtime, await this.claims(MANAGERS), split)
  }

  async find(id: string, withData = false): Promise<Finding> {
    const { runtime } = this
    const keys = [OPEN + id, ENDED + id, PAGE + pageOf(id), RESERVATIONS + HELD + id]
    const { revision, found } = await this.read(withData ? [...keys, DATA + id] : keys)
    const [open, ended, page, reserved, data] = found
    const bytes = (open ?? ended)?.value ?? decodePage(runtime, page).get(id)
    const record = bytes && decodeRecord(runtime, bytes)
    const reservation = reserved && decodeClaim(runtime, id, reserved)
    return { revision, record, open, page, reservation, data: data?.value }
  }

  /** An operation that has been cleared out leaves no trace, and would be submitted a second time. */
  async #limitResending(sentAt: number): Promise<void> {
    const { split } = new Roster(this.runtime, [], (await this.read([RANGES])).found[0])
    const { deadline, signal } = this.limit
    // Half, since `keep` goes by the wall clocks of other nodes.
    const lastChance = sentAt + (split?.keep ?? Number.POSITIVE_INFINITY) / 2
    this.limit = { deadline: Math.min(deadline, lastChance), signal }
    if (isOver(this.runtime, this.limit)) throw unknownOutcome()
  }

  async #persist<T>(request: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await request()
      } catch (error) {
        if (!isTransient(error)) throw error
        if (hasCode(error, 'overloaded') && !this.inDoubt) throw error
        if (!isOver(this.runtime, this.limit)) await pause(this.runtime)
        if (isOver(this.runtime, this.limit)) throw this.inDoubt ? unknownOutcome() : noQuorum()
      }
    }
  }
}
