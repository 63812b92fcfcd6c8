// A node's client for one partition of ids. It asks the partition's issuer for as many ids as there
// are callers waiting, and caches none, so ids rise in the order of time across the cluster. If the
// partition has no issuer, this node starts one.

import { type CallOptions, child, defineServer, RookeryError } from '../../api.js'
import {
  type Actor,
  type AppContext,
  actorOf,
  appContext,
  type BaseContext,
  Condition,
  deadlineIn,
  hasCode,
  NO_PAYLOAD,
  type ProcessId,
  pause,
  type Runtime,
  type Wait,
} from '../../kit/index.js'
import { type IdRange, Issuer, IssuerServer, leaderName } from './issuer.js'

const REQUEST_TIMEOUT_MS = 1000
/** The pause after a failed request. It is short, since callers are waiting. */
const BACKOFF_MS = 10
/** After this long without a connection to the issuer, this node becomes a standby for its lock. */
const STANDBY_AFTER_MS = 1000

/** What the partitions of one node share. */
class Partitions {
  readonly used = new Map<number, Partition>()
  /** The service that calls the partitions' issuers and starts those of this node. */
  client: Actor | undefined = undefined
  /** Notified with a partition's name when its lock changes hands or this node's issuer ends. */
  readonly issuerChanged = new Condition<string>()

  constructor(runtime: Runtime) {
    appContext(runtime).leaders.observe((name) => this.issuerChanged.notify(name))
    appContext(runtime).startService(child(IdsClient, this))
  }
}

const IdsClient = defineServer({
  name: 'ids client',
  init(partitions: Partitions, self) {
    partitions.client = actorOf(self)
    for (const partition of partitions.used.values()) partition.wake()
  },
  handlers: {},
})

export function partitionOf(runtime: Runtime, number: number): Partition {
  const { used } = runtime.demand(Partitions)
  if (!used.has(number)) used.set(number, new Partition(runtime, number))
  return used.get(number) as Partition
}

class Partition {
  readonly #runtime: Runtime
  readonly #number: number
  readonly #name: string
  readonly #app: AppContext
  readonly #shared: Partitions
  readonly #waiting = new Set<Wait<bigint>>()
  /** This node's issuer, while it holds the lock or is trying to get it. */
  #issuer: Issuer | undefined = undefined
  #serving = false
  #volunteering = false
  #disconnectedSince: number | undefined = undefined

  constructor(runtime: Runtime, number: number) {
    this.#runtime = runtime
    this.#number = number
    this.#name = leaderName(number)
    this.#app = appContext(runtime)
    this.#shared = runtime.demand(Partitions)
  }

  next(context: BaseContext, options: CallOptions | undefined): Promise<bigint> {
    return context.waitFor('an id of partition', this.#number, (wait) => {
      wait.applyOptions(options, this.#app.failoverMs, () => wait.reject(this.#timeoutError()))
      if (this.#waiting.size === 0 && this.#issuer?.ready) {
        return wait.scheduleResolve(this.#issuer.take())
      }
      this.#waiting.add(wait)
      wait.onSettled(() => this.#waiting.delete(wait))
      this.wake()
    })
  }

  /** Tries once to become the issuer, if there is none. No block is committed until an id is taken. */
  volunteer(): void {
    this.#volunteering = true
    this.wake()
  }

  wake(): void {
    if (!this.#serving) void this.#serve()
  }

  get #holder(): ProcessId | undefined {
    return this.#app.leaders.holder(this.#name)?.pid
  }

  async #serve(): Promise<void> {
    this.#serving = true
    // Lets the other callers of this tick share the request.
    await new Promise<void>((resume) => this.#runtime.scheduler.defer(resume))
    while (this.#waiting.size > 0 || this.#volunteering) {
      const { client } = this.#shared
      // The client wakes every partition when it starts.
      if (!client?.isLive()) break
      this.#volunteering = false
      try {
        const holder = this.#holder
        if (holder === undefined) await this.#acquire(client)
        else if (this.#waiting.size > 0) await this.#request(client, holder)
      } catch (error) {
        if (isFinal(error)) for (const wait of this.#waiting) wait.reject(error)
        else await pause(this.#runtime, BACKOFF_MS)
      }
    }
    this.#dropCandidate()
    this.#serving = false
  }

  async #request(client: Actor, holder: ProcessId): Promise<void> {
    const waits = [...this.#waiting]
    try {
      // An issuer on another node may hang, and be replaced long before its connection drops.
      const timeout = holder.actor === undefined ? REQUEST_TIMEOUT_MS : Number.POSITIVE_INFINITY
      const range = await client.call(holder, 'take', waits.length, { timeout })
      const [first, count] = range as IdRange
      for (let index = 0; index < count; index++) waits[index]?.resolve(first + BigInt(index))
      this.#dropCandidate()
    } catch (error) {
      if (hasCode(error, 'noconnection')) await this.#becomeStandby(client)
      throw error
    }
  }

  async #acquire(client: Actor): Promise<void> {
    const { store, leaders } = this.#app
    const deadline = deadlineIn(this.#runtime, REQUEST_TIMEOUT_MS)
    const candidate = this.#issuer?.actor
    if (candidate?.isLive()) {
      // This node's issuer is a standby, and the lock is about to go to it or to another.
      const decided = (): boolean => this.#holder !== undefined || candidate.ending !== undefined
      await this.#shared.issuerChanged.until(this.#runtime, this.#name, decided, deadline)
      return
    }
    await store.ready(deadline)
    if (!store.durable()) {
      // Whether the store is durable is not known until it has joined a cluster.
      if (store.status().cluster === undefined) return
      const message =
        'ids must never repeat, but this cluster keeps nothing on disk: give its nodes a dataDir'
      throw new RookeryError('refused', message)
    }
    const { actor } = await this.#startIssuer(client)
    try {
      await leaders.tryAcquire(actor, this.#name, NO_PAYLOAD, deadlineIn(this.#runtime))
    } finally {
      this.#dropCandidate()
    }
  }

  async #becomeStandby(client: Actor): Promise<void> {
    const now = this.#runtime.env.clock.monotonic()
    this.#disconnectedSince ??= now
    if (now - this.#disconnectedSince < STANDBY_AFTER_MS || this.#issuer?.actor.isLive()) return
    const { actor } = await this.#startIssuer(client)
    void this.#app.leaders.standby(actor, this.#name, NO_PAYLOAD)
  }

  async #startIssuer(client: Actor): Promise<Issuer> {
    const issuer = new Issuer(this.#number)
    await client.start(IssuerServer, issuer, { label: this.#name })
    issuer.actor.addExitHook({ onExit: () => this.#shared.issuerChanged.notify(this.#name) })
    this.#issuer = issuer
    return issuer
  }

  /** Ends this node's issuer, unless it holds the lock. */
  #dropCandidate(): void {
    const actor = this.#issuer?.actor
    this.#disconnectedSince = undefined
    if (this.#holder === actor?.pid) return
    actor?.end('normal')
    this.#issuer = undefined
  }

  #timeoutError(): RookeryError {
    const leader = this.#holder
    const cause =
      leader !== undefined && this.#app.store.hasQuorum()
        ? `the cluster has a majority, but the partition's leader on ${leader.node} has not answered`
        : 'it has no leader with a majority'
    return new RookeryError('noQuorum', `no id of partition ${this.#number} in time: ${cause}`)
  }
}

/** Whether a retry would only hide the error, such as that of a block that cannot be read. */
function isFinal(error: unknown): boolean {
  return !(error instanceof RookeryError) || error.code === 'refused'
}
