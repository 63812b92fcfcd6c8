import { actorOf } from '../actor/context.js'
import { child } from '../behaviours/child.js'
import { defineServer } from '../behaviours/server.js'
import { type Store, StoreProvider } from '../coordination/store.js'
import { badArgument } from '../env/errors.js'
import type { Assembly } from './assembly.js'

/** Opens the store that the `coordinator` option stands for, until the node stops. */
export async function openCoordinator({ runtime, options, supervise }: Assembly): Promise<Store> {
  const { coordinator } = options
  if (!(coordinator instanceof StoreProvider)) {
    throw badArgument('coordinator', "what etcd() of 'rookery/etcd' returns", typeof coordinator)
  }
  const store = coordinator.open(runtime)
  const Connection = defineServer({
    name: 'coordinator',
    init: (_: void, self) => actorOf(self).tie({ release: () => store.close() }),
    handlers: {},
  })
  await supervise(child(Connection, undefined, { restart: 'temporary' }))
  return store
}
