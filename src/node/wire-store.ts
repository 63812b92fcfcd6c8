import type { Actor } from '../actor/actor.js'
import { child } from '../behaviours/child.js'
import { EmbeddedStore } from '../store/embedded/embedded-store.js'
import { Store } from '../store/store.js'
import type { Assembly } from './assembly.js'
import { defineClosingServer } from './closing-server.js'
import { DEFAULT_LEASE_MS } from './options.js'
import { openCoordinator } from './wire-coordination.js'

const StoreDriver = defineClosingServer({
  name: 'store',
  async init(store: EmbeddedStore, self) {
    await store.start(self as unknown as Actor)
    return store
  },
  terminate: (store) => store.stop(),
})

/** Provides `Store`. */
export async function wireStore(assembly: Assembly): Promise<void> {
  const { runtime, options, folder } = assembly
  if (options.coordinator) {
    runtime.provide(Store, await openCoordinator(assembly))
    return
  }
  const { listen = 0, lease = DEFAULT_LEASE_MS } = options
  const fixedPort = !/(^|:)0+$/.test(`${listen}`.trim())
  const store = new EmbeddedStore(runtime, folder, { leaseMs: lease, fixedPort })
  runtime.provide(Store, store)
  await assembly.supervise(child(StoreDriver, store))
}
