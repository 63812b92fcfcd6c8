import { type Child, child } from '../behaviours/child.js'
import { Coordination } from '../coordination/coordination.js'
import { Store, StoreProvider } from '../coordination/store.js'
import { badArgument } from '../env/errors.js'
import type { Assembly } from './assembly.js'
import { defineClosingServer } from './closing-server.js'
import { DEFAULT_LEASE_MS } from './options.js'

/** Provides `Coordination`. Its process stops before the store's, and gives up the node's lease. */
export async function wireCoordination(assembly: Assembly): Promise<void> {
  const { runtime, options, folder, supervise } = assembly
  const leaseMs = options.lease ?? DEFAULT_LEASE_MS
  const coordination = new Coordination(runtime, runtime.service(Store), leaseMs)
  runtime.provide(Coordination, coordination)
  await supervise(closing('coordination', () => coordination.close()))
  if (folder !== undefined) await coordination.resume(folder)
}

/** Opens the store that the `coordinator` option stands for, until the node stops. */
export async function openCoordinator({ runtime, options, supervise }: Assembly): Promise<Store> {
  const { coordinator } = options
  if (!(coordinator instanceof StoreProvider)) {
    throw badArgument('coordinator', "what etcd() of 'rookery/etcd' returns", typeof coordinator)
  }
  const store = coordinator.open(runtime)
  await supervise(closing('coordinator', () => store.close()))
  return store
}

function closing(name: string, terminate: () => unknown): Child {
  return child(defineClosingServer({ name, init() {}, terminate }))
}
