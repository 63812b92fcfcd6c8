import { actorOf } from '../actor/context.js'
import { child } from '../behaviours/child.js'
import { badArgument } from '../env/errors.js'
import { Coordination } from '../locks/coordination.js'
import { Budget } from '../store/budget.js'
import { Store, StoreProvider } from '../store/store.js'
import type { Assembly } from './assembly.js'
import { defineClosingServer } from './closing-server.js'
import { DEFAULT_LEASE_MS } from './options.js'

/** Provides `Budget` and `Coordination`. Their process stops before the store's, and ends the lease. */
export async function wireCoordination(assembly: Assembly): Promise<void> {
  const { runtime, options, folder, supervise } = assembly
  const leaseMs = options.lease ?? DEFAULT_LEASE_MS
  const budget = runtime.provide(Budget, new Budget(runtime, runtime.service(Store)))
  const coordination = new Coordination(runtime, runtime.service(Store), leaseMs)
  runtime.provide(Coordination, coordination)
  const Coordinating = defineClosingServer({
    name: 'coordination',
    init: (_: void, self) => budget.open(actorOf(self)),
    terminate: () => coordination.close(),
  })
  await supervise(child(Coordinating))
  if (folder !== undefined) await coordination.resume(folder)
}

/** Opens the store that the `coordinator` option stands for, until the node stops. */
export async function openCoordinator({ runtime, options, supervise }: Assembly): Promise<Store> {
  const { coordinator } = options
  if (!(coordinator instanceof StoreProvider)) {
    throw badArgument('coordinator', "what etcd() of 'rookery/etcd' returns", typeof coordinator)
  }
  const store = coordinator.open(runtime)
  const terminate = (): void => store.close()
  await supervise(child(defineClosingServer({ name: 'coordinator', init() {}, terminate })))
  return store
}
