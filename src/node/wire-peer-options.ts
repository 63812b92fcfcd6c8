import { actorOf } from '../actor/context.js'
import { child } from '../behaviours/child.js'
import { defineServer } from '../behaviours/server.js'
import { PeerOptions } from '../store/peer-options.js'
import { StoreProvider } from '../store/store.js'
import type { Assembly } from './assembly.js'
import { DEFAULT_LEASE_MS } from './options.js'

const Announcer = defineServer({
  name: 'peer options',
  init: (peerOptions: PeerOptions, self) => peerOptions.open(actorOf(self)),
  handlers: {},
})

/** Provides `PeerOptions`. */
export async function wirePeerOptions({ runtime, options, supervise }: Assembly): Promise<void> {
  const { lease = DEFAULT_LEASE_MS, coordinator } = options
  const description = coordinator instanceof StoreProvider ? coordinator.description : null
  const peerOptions = runtime.provide(PeerOptions, new PeerOptions(runtime, lease, description))
  await supervise(child(Announcer, peerOptions))
}
