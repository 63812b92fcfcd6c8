// The part of a manager that runs operations. It keeps the manager in the manager table, and
// reserves and runs up to `concurrency` operations from its ready queue. Every lock is held by a
// linked child of the manager, so however the manager ends, its operations are free at once.

import {
  type Actor,
  coalesce,
  createLinkedChild,
  deadlineIn,
  retry,
  runAs,
} from '../../../kit/index.js'
import type { OperationDefinition } from '../definition.js'
import type { OperationRecord } from '../storage/record.js'
import { OperationsCache } from './cache.js'
import { encodeCapabilities } from './manager-table.js'
import { startPermanentChild } from './permanent-child.js'
import { knowsNextStep } from './progress.js'
import { type QueueConsumer, type QueuedOperation, ReadyQueue } from './ready-queue.js'
import { Reservation } from './reservation.js'
import { Run } from './run.js'

export class Worker implements QueueConsumer {
  readonly key: string
  readonly wake: () => void
  readonly #manager: Actor
  readonly #definitions: ReadonlyMap<string, OperationDefinition>
  readonly #concurrency: number
  readonly #cache: OperationsCache
  readonly #queue: ReadyQueue
  readonly #running = new Set<string>()

  constructor(
    manager: Actor,
    definitions: ReadonlyMap<string, OperationDefinition>,
    concurrency: number,
  ) {
    const { runtime, pid } = manager
    this.key = `${pid.node}/${runtime.origin.incarnation}/${pid.id}`
    this.wake = coalesce(
      (task) => runtime.scheduler.defer(task),
      () => runAs(manager, () => this.#startReady()),
    )
    this.#manager = manager
    this.#definitions = definitions
    this.#concurrency = concurrency
    this.#cache = runtime.demand(OperationsCache)
    this.#queue = new ReadyQueue(manager, this.#cache, this)
    startPermanentChild(manager.self, 'membership', (holder) =>
      runAs(manager, () => this.#joinManagerTable(holder)),
    )
  }

  canRun(record: OperationRecord): boolean {
    return knowsNextStep(record, this.#definitions.get(record.name)?.steps)
  }

  isRunning(id: string): boolean {
    return this.#running.has(id)
  }

  /** `holder` ends when the node loses its lease, and the child that replaces it joins again. */
  async #joinManagerTable(holder: Actor): Promise<void> {
    const { runtime } = holder
    const payload = encodeCapabilities(this.#definitions.values(), this.#concurrency)
    const acquired = await retry(
      runtime,
      () => holder.isLive(),
      () => this.#cache.managerLocks.tryAcquire(holder, this.key, payload, deadlineIn(runtime)),
    )
    if (acquired === false) holder.end('normal')
  }

  #startReady(): void {
    while (this.#running.size < this.#concurrency && !this.#manager.runtime.stopping) {
      const operation = this.#queue.take()
      if (operation === undefined) return
      runAs(this.#manager, () => this.#run(operation))
    }
  }

  async #run(operation: QueuedOperation): Promise<void> {
    const manager = this.#manager
    const { runtime } = manager
    const holder = createLinkedChild(manager, 'reservation')
    const reservation = new Reservation(holder, this.#cache, operation)
    const definition = this.#definitions.get(operation.record.name) as OperationDefinition
    this.#running.add(operation.id)
    if (
      await retry(
        runtime,
        () => holder.isLive(),
        () => reservation.acquire(this.key),
      )
    ) {
      await new Run(reservation, definition).proceed()
    }
    holder.end('normal')
    await retry(
      runtime,
      () => manager.isLive(),
      () => reservation.refreshCache(),
    )
    this.#running.delete(operation.id)
    this.#queue.review(operation.id)
    this.wake()
  }
}
