// Chooses the etcd member that gets each request, and decides which requests are repeated.
//
// By default, etcd3 repeats any request whose connection broke, so that a transaction could apply
// twice, or report a failed comparison after it applied. Here its policies are switched off. A
// write is sent once, and only to a member that has just shown that it has a majority: a failure
// before that is 'noQuorum', and a failure after it 'unknownOutcome'.
//
// After a failure all members are asked at once, and the first to answer is used. Asking them in
// turn would spend a second of the lease on each that hangs, and again in each round of an election.

import {
  type Etcd3,
  EtcdAuthenticationFailedError,
  EtcdLeaseInvalidError,
  EtcdPermissionDeniedError,
  GRPCInvalidArgumentError,
  type IResponseHeader,
} from 'etcd3'
import type { Runtime } from '../../actor/runtime.js'
import { type Deadline, hasPassed, pause, within } from '../../actor/scheduling/deadline.js'
import { stopped } from '../../actor/scheduling/wait.js'
import { printable, RookeryError } from '../../env/errors.js'
import { unknownOutcome } from '../errors.js'
import { RETRY_MS } from '../retry.js'
import type { EtcdWatch } from './etcd-watch.js'
import { Keyspace } from './keyspace.js'
import { MemberClient } from './member-client.js'
import { DEFAULT_PREFIX, type EtcdOptions } from './options.js'

/** A member that answered this recently is trusted with a write. */
const FRESH_MS = 250
const PROBE_MS = 1000
/** etcd drops what was proposed to a leader that died, and says so only after 7 s. */
const REQUEST_MS = 3000
/** etcd's error for a signed token that was issued before a change of users or roles. */
const STALE_TOKEN = /(revision in header|auth store) is old/
const NO_SPACE = /database space exceeded/
/** `auth` was given to an etcd that has none, or `lease` is beyond its limit. */
const MISCONFIGURED = /authentication is not enabled|too large lease TTL/
const LOG_EVERY_MS = 60_000

/** gRPC's deadline is a time on the wall clock. */
export type RpcOptions = { deadline: number }
export type Call<T> = (client: Etcd3, options: RpcOptions) => Promise<T>

export class Endpoints {
  cluster: string | undefined = undefined
  closed = false
  readonly runtime: Runtime
  readonly keyspace: Keyspace
  /** Opened again whenever a member is chosen after a failure, even the same member. */
  readonly watches = new Set<EtcdWatch>()
  readonly #options: EtcdOptions
  readonly #clients: Etcd3[]
  /** Called when etcd's history is not the one seen so far: it was replaced, or restored. */
  readonly #onReplaced: () => void
  /** The member in use. Each choice is a new object, so a late failure does not count against it. */
  #choice: { readonly member: number; failed: boolean }
  /** For each member, the unanswered probe of a `#search`. */
  readonly #searchProbes: (Promise<void> | undefined)[] = []
  #answeredAt = Number.NEGATIVE_INFINITY
  #probing: Promise<IResponseHeader> | undefined = undefined
  #nextLogAt = 0
  #revision = 0n

  constructor(runtime: Runtime, options: EtcdOptions, onReplaced: () => void) {
    this.runtime = runtime
    this.#options = options
    this.#clients = options.hosts.map((host) => new MemberClient(host, options))
    this.keyspace = new Keyspace(options.prefix ?? DEFAULT_PREFIX)
    this.#onReplaced = onReplaced
    const member = Math.floor(runtime.env.random() * options.hosts.length)
    this.#choice = { member, failed: false }
  }

  get client(): Etcd3 {
    return this.#clients[this.#choice.member] as Etcd3
  }

  /** Resolves once a member has shown that it has a majority. */
  probe(deadline: Deadline): Promise<IResponseHeader> {
    return this.#retry(deadline, () => {
      // A burst of writes after a quiet moment would otherwise send as many probes.
      this.#probing ??= this.#attempt(this.confirm, PROBE_MS).finally(() => {
        this.#probing = undefined
      })
      return this.#probing
    })
  }

  /** A linearizable read, which only a member with a majority answers. */
  readonly confirm: Call<IResponseHeader> = async (client, options) => {
    const known = this.#revision
    const key = this.keyspace.key('probe')
    const { header } = await client.kv.range({ key, count_only: true }, options)
    const revision = BigInt(header.revision)
    const replaced = (this.cluster ?? header.cluster_id) !== header.cluster_id || revision < known
    this.cluster = header.cluster_id
    if (replaced || revision > this.#revision) this.#revision = revision
    if (replaced) this.#onReplaced()
    return header
  }

  /** For requests that do no harm when they are repeated. */
  repeat<T>(deadline: Deadline, call: Call<T>, attemptMs: number = REQUEST_MS): Promise<T> {
    return this.#retry(deadline, () => this.#attempt(call, attemptMs))
  }

  async #retry<T>(deadline: Deadline, attempt: () => Promise<T>): Promise<T> {
    let cause: unknown
    const timeoutError = (): Error => this.#unreachable(cause)
    while (!hasPassed(this.runtime, deadline)) {
      try {
        if (this.#choice.failed) await within(this.runtime, deadline, this.#search(), timeoutError)
        return await within(this.runtime, deadline, attempt(), timeoutError)
      } catch (error) {
        if (error instanceof RookeryError) throw error
        cause = error
        await within(this.runtime, deadline, pause(this.runtime, RETRY_MS), timeoutError)
      }
    }
    throw timeoutError()
  }

  /** For writes, which are sent at most once. */
  async once<T>(deadline: Deadline, call: Call<T>): Promise<T> {
    if (performance.now() - this.#answeredAt > FRESH_MS) await this.probe(deadline)
    if (hasPassed(this.runtime, deadline)) throw this.#unreachable(undefined)
    try {
      return await within(this.runtime, deadline, this.#attempt(call, REQUEST_MS), unknownOutcome)
    } catch (cause) {
      if (cause instanceof RookeryError) throw cause
      const message = `etcd did not confirm the change, which may yet happen${because(cause)}`
      throw new RookeryError('unknownOutcome', message, { cause })
    }
  }

  close(): void {
    this.closed = true
    for (const watch of this.watches) watch.close()
    for (const client of this.#clients) client.close()
  }

  /** Probes all members, and settles with the first. The other probes stay open for the next search. */
  #search(): Promise<void> {
    const probes = this.#clients.map((_, member) => {
      this.#searchProbes[member] ??= this.#searchProbe(member).finally(() => {
        this.#searchProbes[member] = undefined
      })
      return this.#searchProbes[member]
    })
    return Promise.race(probes)
  }

  async #searchProbe(member: number): Promise<void> {
    // The member that failed is probed last, in case it answers reads and fails at other requests.
    if (member === this.#choice.member) await pause(this.runtime, RETRY_MS)
    await this.#send(member, this.confirm, PROBE_MS)
    if (!this.#choice.failed || this.closed) return
    this.#choice = { member, failed: false }
    for (const watch of this.watches) watch.open()
  }

  async #attempt<T>(call: Call<T>, ms: number): Promise<T> {
    const choice = this.#choice
    try {
      const answer = await this.#send(choice.member, call, ms)
      if (!choice.failed) this.#answeredAt = performance.now()
      return answer
    } catch (error) {
      if (NO_SPACE.test(String(error))) throw this.#outOfSpace(error)
      if (!choice.failed && !(error instanceof RookeryError)) {
        choice.failed = true
        this.#answeredAt = Number.NEGATIVE_INFINITY
      }
      throw error
    }
  }

  async #send<T>(member: number, call: Call<T>, ms: number): Promise<T> {
    if (this.closed) throw stopped('shutdown')
    const client = this.#clients[member] as Etcd3
    try {
      return await call(client, { deadline: Date.now() + ms })
    } catch (error) {
      if (!STALE_TOKEN.test(String(error))) throw asRefusal(error) ?? error
      if (this.#clients[member] !== client || this.closed) throw error
      // A new client logs in again, which etcd3 does by itself only when a token has expired.
      this.#clients[member] = new MemberClient(this.#options.hosts[member] as string, this.#options)
      // Calls that are under way on the old client still get their answers.
      client.close()
      throw error
    }
  }

  /** The outcome is unknown: the write that fills the quota is applied, and gets this answer too. */
  #outOfSpace(cause: unknown): Error {
    const message = 'etcd is out of space; compact and defragment it, and disarm its alarm'
    if (performance.now() >= this.#nextLogAt) {
      this.#nextLogAt = performance.now() + LOG_EVERY_MS
      this.runtime.log.error({ hosts: this.#options.hosts }, message)
    }
    return new Error(message, { cause })
  }

  #unreachable(cause: unknown): RookeryError {
    const message = `no member of etcd at ${this.#options.hosts.join(', ')} answered with a majority`
    return new RookeryError('noQuorum', message + because(cause), { cause })
  }
}

function because(cause: unknown): string {
  return cause instanceof Error ? ` (${printable(cause.message)})` : ''
}

/** Translates the errors which mean that etcd changed nothing, and that a retry would fail too. */
function asRefusal(cause: unknown): RookeryError | undefined {
  if (cause instanceof EtcdLeaseInvalidError) {
    return new RookeryError('notFound', 'the lease is gone', { cause })
  }
  const refused =
    cause instanceof EtcdAuthenticationFailedError ||
    cause instanceof EtcdPermissionDeniedError ||
    cause instanceof GRPCInvalidArgumentError ||
    MISCONFIGURED.test(String(cause))
  if (!refused) return undefined
  return new RookeryError('refused', `etcd refused the request${because(cause)}`, { cause })
}
