// A node's way to the ids of one partition. It asks the partition's leader for as many ids as there
// are callers waiting, and keeps none, so ids rise in the order of time across the cluster. If
// nobody leads, this node does.

import { type CallOptions, child, defineServer, RookeryError } from '../../api.js'
import {
  type Actor,
  type AppContext,
  actorOf,
  appContext,
  type BaseContext,
  deadlineIn,
  hasCode,
  NO_PAYLOAD,
  type ProcessId,
  pause,
  type Runtime,
  type Wait,
} from '../../kit/index.js'
import { Issuer, IssuerServer, leaderName, type Range } from './issuer.js'

const ASK_MS = 1000
const ASK_AGAIN_MS = 10
/** After this long without a connection to the leader, this node asks to take its place. */
const PATIENCE_MS = 1000

class Partitions {
  readonly used = new Map<number, Partition>()
  /** The service that calls the partitions' leaders and starts this node's issuers. */
  client: Actor | undefined = undefined

  constructor(runtime: Runtime) {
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
  readonly #waiting = new Set<Wait<bigint>>()
  /** This node's, while it leads or asks to. */
  #issuer: Issuer | undefined = undefined
  #serving = false
  #volunteering = false
  #cutOffSince: number | undefined = undefined

  constructor(runtime: Runtime, number: number) {
    this.#runtime = runtime
    this.#number = number
    this.#name = leaderName(number)
    this.#app = appContext(runtime)
  }

  next(context: BaseContext, options: CallOptions | undefined): Promise<bigint> {
    return context.waitFor('an id of partition', this.#number, (wait) => {
      wait.applyOptions(options, this.#app.failoverMs, () => wait.reject(this.#unreachable()))
      if (this.#waiting.size === 0 && this.#issuer?.ready) {
        wait.scheduleResolve(this.#issuer.take())
        return
      }
      this.#waiting.add(wait)
      wait.onSettled(() => this.#waiting.delete(wait))
      this.wake()
    })
  }

  /** Tries once to lead, if nobody does. That leaves nothing in the store until an id is taken. */
  volunteer(): void {
    this.#volunteering = true
    this.wake()
  }

  wake(): void {
    if (!this.#serving) void this.#serve()
  }

  async #serve(): Promise<void> {
    this.#serving = true
    // Lets the other callers of this turn join in.
    await new Promise<void>((turn) => this.#runtime.scheduler.defer(turn))
    while (this.#waiting.size > 0 || this.#volunteering) {
      const { client } = this.#runtime.demand(Partitions)
      // The client wakes every partition when it starts.
      if (!client?.isLive()) break
      this.#volunteering = false
      try {
        const leader = this.#app.leaders.holder(this.#name)?.pid
        if (leader === undefined) await this.#claim(client)
        else if (this.#waiting.size > 0) await this.#ask(client, leader)
      } catch (error) {
        if (isFinal(error)) for (const wait of this.#waiting) wait.reject(error)
        else await pause(this.#runtime, ASK_AGAIN_MS)
      }
    }
    this.#withdraw()
    this.#serving = false
  }

  async #ask(client: Actor, leader: ProcessId): Promise<void> {
    const waits = [...this.#waiting]
    try {
      // A leader elsewhere may be silent, and replaced long before its connection drops.
      const timeout = leader.actor === undefined ? ASK_MS : Number.POSITIVE_INFINITY
      const range = await client.call(leader, 'take', waits.length, { timeout })
      const [first, count] = range as Range
      for (let index = 0; index < count; index++) waits[index]?.resolve(first + BigInt(index))
      this.#withdraw()
    } catch (error) {
      if (hasCode(error, 'noconnection')) await this.#queueUp(client)
      throw error
    }
  }

  async #claim(client: Actor): Promise<void> {
    const { store, leaders } = this.#app
    const limit = deadlineIn(this.#runtime, ASK_MS)
    if (this.#issuer?.actor.isLive()) return pause(this.#runtime, ASK_AGAIN_MS)
    await store.ready(limit)
    if (!store.durable()) {
      // The node has just left its cluster, and knows nothing of the next one yet.
      if (store.status().cluster === undefined) return
      const message =
        'ids must never repeat, but this cluster keeps nothing on disk: give its nodes a dataDir'
      throw new RookeryError('refused', message)
    }
    const { actor } = await this.#startIssuer(client)
    try {
      await leaders.tryAcquire(actor, this.#name, NO_PAYLOAD, deadlineIn(this.#runtime))
    } finally {
      this.#withdraw()
    }
  }

  async #queueUp(client: Actor): Promise<void> {
    const now = this.#runtime.env.clock.monotonic()
    this.#cutOffSince ??= now
    if (now - this.#cutOffSince < PATIENCE_MS || this.#issuer?.actor.isLive()) return
    const { actor } = await this.#startIssuer(client)
    void this.#app.leaders.standby(actor, this.#name, NO_PAYLOAD)
  }

  async #startIssuer(client: Actor): Promise<Issuer> {
    const issuer = new Issuer(this.#number)
    await client.start(IssuerServer, issuer, { label: this.#name })
    this.#issuer = issuer
    return issuer
  }

  /** Ends this node's issuer, unless it leads. */
  #withdraw(): void {
    const actor = this.#issuer?.actor
    this.#cutOffSince = undefined
    if (this.#app.leaders.holder(this.#name)?.pid === actor?.pid) return
    actor?.end('normal')
    this.#issuer = undefined
  }

  #unreachable(): RookeryError {
    const { store, leaders } = this.#app
    const leader = leaders.holder(this.#name)?.pid
    const cause =
      leader !== undefined && store.hasQuorum()
        ? `the cluster has a majority, but the partition's leader on ${leader.node} has not answered`
        : 'it has no leader with a majority'
    return new RookeryError('noQuorum', `no id of partition ${this.#number} in time: ${cause}`)
  }
}

/** Whether to ask again would only hide the error, such as a block that cannot be read. */
function isFinal(error: unknown): boolean {
  return !(error instanceof RookeryError) || error.code === 'refused'
}
