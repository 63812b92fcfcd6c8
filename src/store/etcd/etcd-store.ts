// The Store on etcd, through etcd3's plain RPC clients.

import type { Etcd3, ITxnResponse, ILeaseKeepAliveResponse as Renewal } from 'etcd3'
import type { Runtime } from '../../actor/runtime.js'
import { type Deadline, deadlineIn, hasPassed, pause } from '../../actor/scheduling/deadline.js'
import { ignore } from '../../actor/scheduling/wait.js'
import { hasCode } from '../../env/errors.js'
import { noQuorum } from '../errors.js'
import {
  checkTransaction,
  type Entry,
  type Lease,
  type LeaseId,
  type Listing,
  onlyReads,
  Store,
  type StoreObserver,
  type StoreStatus,
  type Transaction,
  type TransactionResult,
  type Watcher,
} from '../store.js'
import { type Call, Endpoints, type RpcOptions } from './endpoints.js'
import { cancel, EtcdWatch } from './etcd-watch.js'
import type { EtcdOptions } from './options.js'

/** etcd limits a page by its keys alone, and one value may have a megabyte. */
const FIRST_PAGE_ENTRIES = 64
/** A page is decoded in one tick. */
const MAX_PAGE_ENTRIES = 5000
const PAGE_BYTES = 16 * 1024 * 1024
const CHECK_EVERY_MS = 1000
const RENEWAL_MS = 1000

export class EtcdStore extends Store {
  readonly #endpoints: Endpoints
  readonly #observers = new Set<StoreObserver>()
  /** When the periodic check last found a majority. */
  #checkedAt = Number.NEGATIVE_INFINITY

  constructor(runtime: Runtime, options: EtcdOptions) {
    super()
    this.#endpoints = new Endpoints(runtime, options, () => {
      for (const observer of [...this.#observers]) observer.replaced()
      for (const watch of [...this.#endpoints.watches]) watch.lose()
    })
    void this.#keepChecking()
  }

  async transact(transaction: Transaction, deadline: Deadline): Promise<TransactionResult> {
    checkTransaction(transaction)
    const { keyspace } = this.#endpoints
    const request = {
      compare: transaction.when.map((comparison) => keyspace.comparison(comparison)),
      success: transaction.apply.map((operation) => keyspace.operation(operation)),
      failure: transaction.otherwise?.map((operation) => keyspace.operation(operation)),
    }
    const call: Call<ITxnResponse> = (client, options) => client.kv.txn(request, options)
    const { succeeded, header, responses } = await (onlyReads(transaction)
      ? this.#endpoints.repeat(deadline, call)
      : this.#endpoints.once(deadline, call))
    const found = responses
      .filter((response) => response.response_range)
      .map(({ response_range: { kvs } }) => kvs[0] && keyspace.entry(kvs[0]))
    return { applied: succeeded, revision: BigInt(header.revision), found }
  }

  async list(prefix: string, deadline: Deadline): Promise<Listing> {
    const { runtime, keyspace } = this.#endpoints
    const range = keyspace.range(prefix)
    // The whole listing is one try, since its revision may be compacted between two pages.
    return this.#endpoints.repeat(deadline, async (client, options) => {
      const pageMs = options.deadline - Date.now()
      const entries: Entry[] = []
      let { key } = range
      let revision: string | undefined
      for (let count = FIRST_PAGE_ENTRIES; !hasPassed(runtime, deadline); ) {
        const request = { ...range, key, revision, limit: count }
        const page = await client.kv.range(request, { deadline: Date.now() + pageMs })
        revision ??= page.header.revision
        for (const pair of page.kvs) entries.push(keyspace.entry(pair))
        const last = page.kvs.at(-1)
        if (!page.more || last === undefined) return { revision: BigInt(revision), entries }
        key = Buffer.concat([last.key, Buffer.of(0)])
        const bytes = page.kvs.reduce((sum, { value }) => sum + value.length, 1)
        count = Math.min(Math.ceil((count * PAGE_BYTES) / bytes), count * 8, MAX_PAGE_ENTRIES)
      }
      throw noQuorum()
    })
  }

  watch(prefix: string, revision: bigint, watcher: Watcher): () => void {
    if (this.#endpoints.closed) return ignore
    const watch = new EtcdWatch(this.#endpoints, prefix, revision, watcher)
    watch.open()
    return () => watch.close()
  }

  /** A grant that is made twice leaves a lease without keys, which expires. */
  async grant(ms: number, deadline: Deadline): Promise<Lease> {
    const { ID, TTL } = await this.#endpoints.repeat(deadline, (client, options) =>
      client.leaseClient.leaseGrant({ TTL: Math.ceil(ms / 1000) }, options),
    )
    return { id: BigInt(ID), ms: Number(TTL) * 1000 }
  }

  renew(id: LeaseId, deadline: Deadline): Promise<Lease | undefined> {
    const renewal = async (client: Etcd3, options: RpcOptions) => {
      const { TTL, header } = await keepAlive(client, id, options)
      // A renewal does not pass through etcd's log, and a deposed leader may still answer it.
      const { raft_term } = await this.#endpoints.confirm(client, options)
      if (raft_term !== header.raft_term) throw new Error("etcd's leader has changed")
      return Number(TTL) > 0 ? { id, ms: Number(TTL) * 1000 } : undefined
    }
    return this.#endpoints.repeat(deadline, renewal, RENEWAL_MS)
  }

  async revoke(id: LeaseId, deadline: Deadline): Promise<void> {
    const revoke: Call<unknown> = (client, options) =>
      client.leaseClient.leaseRevoke({ ID: String(id) }, options)
    await this.#endpoints.repeat(deadline, revoke).catch((error) => {
      if (!hasCode(error, 'notFound')) throw error
    })
  }

  indispensableUntil(): number {
    return Number.NEGATIVE_INFINITY
  }

  observe(observer: StoreObserver): () => void {
    this.#observers.add(observer)
    return () => this.#observers.delete(observer)
  }

  async ready(deadline: Deadline): Promise<void> {
    await this.#endpoints.probe(deadline)
  }

  status(): StoreStatus {
    const { cluster } = this.#endpoints
    return { cluster: cluster && `etcd-${cluster}`, leader: undefined, voters: [] }
  }

  hasQuorum(): boolean {
    return this.#endpoints.runtime.env.clock.monotonic() - this.#checkedAt < 2 * CHECK_EVERY_MS
  }

  durable(): boolean {
    return true
  }

  async decommission(): Promise<void> {}

  close(): void {
    this.#endpoints.close()
  }

  /** A member that is cut off keeps its watches open and silent. Only a request detects that. */
  async #keepChecking(): Promise<void> {
    const { runtime } = this.#endpoints
    let reached = true
    while (!this.#endpoints.closed) {
      try {
        await this.#endpoints.probe(deadlineIn(runtime))
        this.#checkedAt = runtime.env.clock.monotonic()
        reached = true
      } catch (error) {
        if (reached && !this.#endpoints.closed) runtime.log.warn({}, (error as Error).message)
        reached = false
      }
      await pause(runtime, CHECK_EVERY_MS)
    }
  }
}

async function keepAlive(client: Etcd3, id: LeaseId, options: RpcOptions): Promise<Renewal> {
  const stream = await client.leaseClient.leaseKeepAlive(options)
  try {
    return await new Promise((resolve, reject) => {
      stream.on('data', resolve).on('error', reject)
      stream.on('end', () => reject(new Error('etcd did not answer the renewal')))
      stream.write({ ID: String(id) })
    })
  } finally {
    cancel(stream)
  }
}
