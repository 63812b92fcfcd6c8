// Puts together the layers that build on the cluster, each of which needs those before it.

import { ClusterTime } from '../cluster/cluster-time.js'
import { Peers } from '../cluster/peers.js'
import { badArgument } from '../env/errors.js'
import { Inspector } from '../inspection/inspector.js'
import { abridge, NodeLog } from '../inspection/node-log.js'
import { Reporter } from '../inspection/reporter.js'
import { Coordination } from '../locks/coordination.js'
import { Registry } from '../registry/registry.js'
import { RegistryReplication } from '../registry/replication/replication.js'
import { RegistryTable } from '../registry/table/table.js'
import { Budget } from '../store/budget.js'
import { EmbeddedStore } from '../store/embedded/embedded-store.js'
import { PeerOptions } from '../store/peer-options.js'
import { Store, StoreProvider } from '../store/store.js'
import { AppContext } from './app-context.js'
import { DEFAULT_LEASE_MS } from './options.js'
import type { Wiring } from './wiring.js'

export async function wireLayers(wiring: Wiring): Promise<void> {
  const { runtime, options, folder, supervise } = wiring
  const { coordinator, lease: leaseMs = DEFAULT_LEASE_MS } = options

  const description = coordinator instanceof StoreProvider ? coordinator.description : null
  const peerOptions = runtime.provide(PeerOptions, new PeerOptions(runtime, leaseMs, description))
  await supervise('peer options', { open: (owner) => peerOptions.open(owner) })

  const store = await wireStore(wiring, leaseMs)

  const budget = runtime.provide(Budget, new Budget(runtime, store))
  const coordination = runtime.provide(Coordination, new Coordination(runtime, store, leaseMs))
  // This process stops before the store's does, so it can still revoke the node's lease.
  await supervise('coordination', {
    open: (owner) => budget.open(owner),
    close: () => coordination.close(),
  })
  if (folder !== undefined) await coordination.resume(folder)

  const table = runtime.provide(RegistryTable, new RegistryTable(runtime))
  const replication = new RegistryReplication(table)
  runtime.names = new Registry(table, replication, coordination)
  await supervise('registry', { open: (owner) => replication.open(owner, runtime.service(Peers)) })

  const time = runtime.provide(ClusterTime, new ClusterTime(runtime, () => store.status().voters))
  await supervise('cluster time', { open: (owner) => time.open(owner) })

  const log = runtime.service(NodeLog)
  runtime.exitLog.abridge = (reason) => abridge(reason, log.secret)
  runtime.provide(Reporter, new Reporter(runtime))
  const inspector = runtime.provide(Inspector, new Inspector(runtime))
  await supervise('inspection', { open: (owner) => inspector.serve(owner) })

  runtime.provide(AppContext, new AppContext(wiring))
}

async function wireStore(wiring: Wiring, leaseMs: number): Promise<Store> {
  const { runtime, options, folder, supervise } = wiring
  const { coordinator, listen = 0 } = options
  if (coordinator === undefined) {
    const fixedPort = !/(^|:)0+$/.test(`${listen}`.trim())
    const store = new EmbeddedStore(runtime, { folder, leaseMs, fixedPort })
    runtime.provide(Store, store)
    await supervise('store', { open: (owner) => store.start(owner), close: () => store.stop() })
    return store
  }
  if (!(coordinator instanceof StoreProvider)) {
    throw badArgument('coordinator', "what etcd() of 'rookery/etcd' returns", typeof coordinator)
  }
  const store = coordinator.open(runtime)
  runtime.provide(Store, store)
  await supervise('coordinator', { close: () => store.close() })
  return store
}
