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
import { systemProcess, type Wiring } from './wiring.js'

export async function wireLayers(wiring: Wiring): Promise<void> {
  const { runtime, options, folder } = wiring
  const leaseMs = options.lease ?? DEFAULT_LEASE_MS
  await wirePeerOptions(wiring, leaseMs)
  await (options.coordinator ? wireCoordinator(wiring) : wireEmbeddedStore(wiring, leaseMs))
  await wireCoordination(wiring, leaseMs)
  await wireRegistry(wiring)
  await wireClusterTime(wiring)
  await wireInspection(wiring)
  runtime.provide(AppContext, new AppContext(runtime, folder))
}

async function wirePeerOptions(
  { runtime, options, supervise }: Wiring,
  leaseMs: number,
): Promise<void> {
  const { coordinator } = options
  const description = coordinator instanceof StoreProvider ? coordinator.description : null
  const peerOptions = runtime.provide(PeerOptions, new PeerOptions(runtime, leaseMs, description))
  await supervise(systemProcess('peer options', { open: (owner) => peerOptions.open(owner) }))
}

async function wireEmbeddedStore(
  { runtime, options, folder, supervise }: Wiring,
  leaseMs: number,
): Promise<void> {
  const fixedPort = !/(^|:)0+$/.test(`${options.listen ?? 0}`.trim())
  const store = new EmbeddedStore(runtime, { folder, leaseMs, fixedPort })
  runtime.provide(Store, store)
  await supervise(
    systemProcess('store', { open: (owner) => store.start(owner), close: () => store.stop() }),
  )
}

async function wireCoordinator({ runtime, options, supervise }: Wiring): Promise<void> {
  const { coordinator } = options
  if (!(coordinator instanceof StoreProvider)) {
    throw badArgument('coordinator', "what etcd() of 'rookery/etcd' returns", typeof coordinator)
  }
  const store = coordinator.open(runtime)
  runtime.provide(Store, store)
  await supervise(systemProcess('coordinator', { close: () => store.close() }))
}

/** This process stops before the store's does, so it can still revoke the node's lease. */
async function wireCoordination(
  { runtime, folder, supervise }: Wiring,
  leaseMs: number,
): Promise<void> {
  const store = runtime.service(Store)
  const budget = runtime.provide(Budget, new Budget(runtime, store))
  const coordination = runtime.provide(Coordination, new Coordination(runtime, store, leaseMs))
  await supervise(
    systemProcess('coordination', {
      open: (owner) => budget.open(owner),
      close: () => coordination.close(),
    }),
  )
  if (folder !== undefined) await coordination.resume(folder)
}

async function wireRegistry({ runtime, supervise }: Wiring): Promise<void> {
  const table = runtime.provide(RegistryTable, new RegistryTable(runtime))
  const replication = new RegistryReplication(table)
  runtime.names = new Registry(table, replication, runtime.service(Coordination))
  const peers = runtime.service(Peers)
  await supervise(systemProcess('registry', { open: (owner) => replication.open(owner, peers) }))
}

async function wireClusterTime({ runtime, supervise }: Wiring): Promise<void> {
  const store = runtime.service(Store)
  const time = runtime.provide(ClusterTime, new ClusterTime(runtime, () => store.status().voters))
  await supervise(systemProcess('cluster time', { open: (owner) => time.open(owner) }))
}

async function wireInspection({ runtime, supervise }: Wiring): Promise<void> {
  const log = runtime.service(NodeLog)
  runtime.exitLog.abridge = (reason) => abridge(reason, log.secret)
  runtime.provide(Reporter, new Reporter(runtime))
  const inspector = runtime.provide(Inspector, new Inspector(runtime))
  await supervise(systemProcess('inspection', { open: (owner) => inspector.serve(owner) }))
}
