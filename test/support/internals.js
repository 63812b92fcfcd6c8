// What tests need of a node's internals, to provoke a schedule or to see what the public API hides.

import { ClusterTime } from '../../dist/cluster/cluster-time.js'
import { Peers } from '../../dist/cluster/peers.js'
import { Coordination } from '../../dist/locks/coordination.js'
import { appContext } from '../../dist/node/app-context.js'
import { registryOf } from '../../dist/registry/registry.js'

/** The node's own processes, which `node.processes()` leaves out. */
export const systemProcesses = (node) => node.runtime.actors.items().filter(({ system }) => system)

export const systemProcess = (node, label) =>
  systemProcesses(node).find((process) => process.label === label)

/** What sees each message of the node while a tool traces a process or asks for rates. */
export const tapOf = (node) => node.runtime.tap

export const peersOf = (node) => node.runtime.service(Peers)

export const coordinationOf = (node) => node.runtime.service(Coordination)

export const leaseOf = (node) => coordinationOf(node).lease

/** Makes the node learn at this instant that its lease has expired. */
export function expireLease(node) {
  const lease = leaseOf(node)
  lease.expired(lease.id)
}

/** From now on, the node does not hear of changes to its 'names', 'leaders' or 'shared' keys. */
export const stallWatch = (node, keys) => coordinationOf(node)[keys].cache.close()

/** The folders on a simulated node's disk, each a map of its files by name. */
export const foldersOf = (node) => [...node.runtime.env.disk.storage.folders.values()]

/** The open sockets of a simulated node. */
export const socketsOf = (node) => [...node.runtime.env.network.sockets]

export const clusterTimeOf = (node) => appContext(node.runtime).clusterTime()

/** Makes the node open no end of the cluster time protocol, as a release without it does. */
export function disableClusterTime(node) {
  node.runtime.service(ClusterTime).open = () => {}
  node.exit(systemProcess(node, 'cluster time').pid, 'kill')
}

/** Counts the messages, casts and calls that the node's processes send from now on. */
export function countMessages({ runtime: { router } }) {
  const sent = { count: 0 }
  for (const method of ['send', 'cast', 'call']) {
    const original = router[method].bind(router)
    router[method] = (...args) => {
      sent.count++
      return original(...args)
    }
  }
  return sent
}

/** The registry's writes to the store, which take a deadline where the public ones have their own. */
export const storeKeysOf = (node) => registryOf(node.runtime).storeKeys
