// A manager: it is on the roster, stands for primary, and runs what its backlog has ready. All that
// it holds is held by processes that end with it, so however it ends, its operations are free at once.

import { type Behaviour, defer, defineServer, RookeryError } from '../../../api.js'
import {
  type Actor,
  aCount,
  actorOf,
  aDuration,
  addMember,
  anything,
  appContext,
  badArgument,
  checkFields,
  createLinkedChild,
  deadlineIn,
  hasCode,
  pause,
  quote,
  RETRY_MS,
  recover,
} from '../../../kit/index.js'
import { operationsClient } from '../client/client.js'
import { checkDefinition, type OperationDefinition } from '../definition.js'
import { operationsReport } from '../status/report.js'
import { DEFAULT_CAPACITY } from '../storage/capacity.js'
import type { OperationRecord } from '../storage/record.js'
import type { ListOptions, ManagerOptions, OperationStatus } from '../types.js'
import { OperationsCache } from './cache.js'
import { encodeCapabilities } from './manager-table.js'
import { definePrimary } from './primary.js'
import { knowsNextStep } from './progress.js'
import { type QueueConsumer, type QueuedOperation, ReadyQueue } from './ready-queue.js'
import { Reservation } from './reservation.js'
import { Run } from './run.js'

const DEFAULT_CONCURRENCY = 100
const DEFAULT_KEEP_MS = 24 * 60 * 60 * 1000

/** Through its members, a tool that has no way to the cluster's etcd lists and cancels. */
export const MANAGER_GROUP = 'rookery/operations'

export interface ManagerApi {
  list(options: ListOptions): OperationStatus[]
  status(id: bigint): OperationStatus | undefined
  cancel(id: bigint): boolean
}

/** Start it on every node that is to run operations. One becomes primary; all assist. */
export const Manager: Behaviour<ManagerOptions, unknown> = defineServer({
  name: 'operations',
  async init(options: ManagerOptions, self) {
    const checks = { operations: anything, concurrency: aCount, keep: aDuration, capacity: aCount }
    checkFields("a manager's options", options, checks)
    const { concurrency = DEFAULT_CONCURRENCY } = options
    const { keep = DEFAULT_KEEP_MS, capacity = DEFAULT_CAPACITY } = options
    const actor = actorOf(self)
    const { key } = new Worker(actor, byName(options.operations), concurrency)
    const { runtime } = actor
    appContext(runtime).addStatusSection(actor, 'operations', (listed) =>
      operationsReport(runtime, listed),
    )
    addMember(actor, MANAGER_GROUP)
    await self.start(definePrimary(key, { keep, capacity }), undefined, { link: true })
  },
  handlers: {
    list: (_state, options: ListOptions, self) => defer(operationsClient(self).list(options)),
    status: (_state, id: bigint, self) => defer(operationsClient(self).status(id)),
    cancel: (_state, id: bigint, self) => defer(operationsClient(self).cancel(id)),
  },
})

function byName(operations: unknown): Map<string, OperationDefinition> {
  if (!Array.isArray(operations)) throw badArgument('operations', 'an array', operations)
  const definitions = new Map<string, OperationDefinition>()
  for (const [index, operation] of operations.entries()) {
    const definition = checkDefinition(`operations[${index}]`, operation)
    if ((definitions.get(definition.name) ?? definition) !== definition) {
      const message = `two operations are named ${quote(definition.name)}; rename one`
      throw new RookeryError('badArgument', message)
    }
    definitions.set(definition.name, definition)
  }
  return definitions
}

class Worker implements QueueConsumer {
  readonly key: string
  readonly #manager: Actor
  readonly #definitions: ReadonlyMap<string, OperationDefinition>
  readonly #concurrency: number
  readonly #cache: OperationsCache
  readonly #queue: ReadyQueue
  readonly #running = new Set<string>()
  #woken = false

  constructor(
    manager: Actor,
    definitions: ReadonlyMap<string, OperationDefinition>,
    concurrency: number,
  ) {
    const { runtime, pid } = manager
    this.key = `${pid.node}/${runtime.origin.incarnation}/${pid.id}`
    this.#manager = manager
    this.#definitions = definitions
    this.#concurrency = concurrency
    this.#cache = runtime.demand(OperationsCache)
    this.#queue = new ReadyQueue(runtime, this.#cache, this)
    const unobserve = this.#cache.observe({
      operation: (id) => this.#guarded(() => this.#queue.review(id)),
      managerTable: () => {
        this.#queue.reviewAll()
        this.wake()
      },
    })
    manager.addExitHook({
      onExit: () => {
        unobserve()
        this.#queue.clear()
      },
    })
    this.#enrol(encodeCapabilities(definitions.values(), concurrency)).catch(this.#crash)
    this.#queue.reviewAll()
    this.wake()
  }

  canRun(record: OperationRecord): boolean {
    return knowsNextStep(record, this.#definitions.get(record.name)?.steps)
  }

  isRunning(id: string): boolean {
    return this.#running.has(id)
  }

  wake(): void {
    if (this.#woken) return
    this.#woken = true
    this.#manager.runtime.scheduler.defer(() => this.#guarded(() => this.#fillSlots()))
  }

  #fillSlots(): void {
    this.#woken = false
    if (this.#queue.catchUp()) this.#manager.runtime.env.clock.setImmediate(() => this.wake())
    while (this.#running.size < this.#concurrency && !this.#manager.runtime.stopping) {
      const job = this.#queue.take()
      if (job === undefined) return
      this.#run(job).catch(this.#crash)
    }
  }

  async #run(job: QueuedOperation): Promise<void> {
    const holder = createLinkedChild(this.#manager, 'reservation')
    const reservation = new Reservation(holder, this.#cache, job)
    const definition = this.#definitions.get(job.record.name) as OperationDefinition
    this.#running.add(job.id)
    try {
      if (await reservation.acquire(Buffer.from(this.key))) {
        await new Run(reservation, definition).proceed().catch(this.#crash)
      }
      holder.end('normal')
      await reservation.awaitMirror()
    } catch (error) {
      holder.end('normal')
      // 'stopped' may be of the holder alone, and not of the store.
      await (hasCode(error, 'stopped')
        ? pause(holder.runtime, RETRY_MS)
        : recover(holder.runtime, error))
    }
    this.#running.delete(job.id)
    this.#guarded(() => this.#queue.review(job.id))
    this.wake()
  }

  /** Its claim ends with the node's lease, and is then made again. */
  async #enrol(capabilities: Uint8Array): Promise<void> {
    const { runtime } = this.#manager
    while (this.#manager.isLive()) {
      const holder = createLinkedChild(this.#manager, 'enrolment')
      const ended = new Promise((down) => holder.observe({ down }))
      try {
        if (
          await this.#cache.managers.tryAcquire(holder, this.key, capabilities, deadlineIn(runtime))
        )
          await ended
      } catch (error) {
        await recover(runtime, error)
      }
      holder.end('normal')
    }
  }

  /** What goes wrong here ends the manager, and not the store or scheduler that called. */
  #guarded(work: () => void): void {
    try {
      if (this.#manager.isLive()) work()
    } catch (error) {
      this.#crash(error)
    }
  }

  readonly #crash = (error: unknown): void => this.#manager.crash(error)
}
