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
import type { Definitions, OperationDefinition } from '../definition.js'
import { OperationsCache } from './cache.js'
import { encodeCapabilities } from './manager-table.js'
import { startPermanentChild } from './permanent-child.js'
import { type QueuedOperation, ReadyQueue } from './ready-queue.js'
import { Reservation } from './reservation.js'
import { runOperation } from './run.js'

/** Returns the manager's key in the manager table. */
export function startWorker(manager: Actor, definitions: Definitions, concurrency: number): string {
  const { runtime, pid } = manager
  const key = `${pid.node}/${runtime.origin.incarnation}/${pid.id}`
  const cache = runtime.demand(OperationsCache)
  const wake = coalesce((task) => runtime.scheduler.defer(task), startReady)
  const queue = new ReadyQueue(manager, { key, definitions, wake })
  const managerIsLive = (): boolean => manager.isLive()
  startPermanentChild(manager.self, 'membership', (holder) => runAs(manager, () => join(holder)))
  return key

  /** `holder` ends when the node loses its lease, and the child that replaces it joins again. */
  async function join(holder: Actor): Promise<void> {
    const payload = encodeCapabilities(definitions, concurrency)
    const acquire = () => cache.managerLocks.tryAcquire(holder, key, payload, deadlineIn(runtime))
    if ((await retry(runtime, () => holder.isLive(), acquire)) === false) holder.end('normal')
  }

  function startReady(): void {
    while (queue.taken.size < concurrency && managerIsLive() && !runtime.stopping) {
      const operation = queue.take()
      if (operation === undefined) return
      runAs(manager, () => run(operation))
    }
  }

  async function run(operation: QueuedOperation): Promise<void> {
    const holder = createLinkedChild(manager, 'reservation')
    const reservation = new Reservation(holder, cache, operation)
    const { steps } = definitions.get(operation.record.name) as OperationDefinition
    const acquire = () => reservation.acquire(key)
    const acquired = await retry(runtime, () => holder.isLive(), acquire)
    if (acquired) await runOperation(reservation, steps)
    holder.end('normal')
    await retry(runtime, managerIsLive, () => reservation.refreshCache())
    if (managerIsLive()) queue.putBack(operation.id)
    wake()
  }
}
