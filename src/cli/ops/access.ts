// How the `rookery ops` commands reach the operations. A tool joins the embedded store as any node
// does. It cannot reach a cluster's etcd, so with etcd it calls a manager.

import type { Runtime } from '../../actor/runtime.js'
import type { ActorNode, Ref } from '../../actor/types.js'
import { operationsClient } from '../../apps/operations/client/client.js'
import { MANAGER_GROUP, type ManagerApi } from '../../apps/operations/manager/manager.js'
import type { OperationsClient } from '../../apps/operations/types.js'
import { RookeryError } from '../../env/errors.js'
import { closest } from '../../groups/groups.js'
import { isTransient } from '../../store/errors.js'
import { asTool, storeOf, type ToolFlags } from '../cluster-flags.js'

const READY_ATTEMPT_MS = 250
/** Time enough to join a cluster that has a majority, and catch up. */
const JOIN_MS = 15_000
/** Time enough for an election that is under way. */
const ELECTION_MS = 3000

type Access = Pick<OperationsClient, keyof ManagerApi>

export function withOperations<T>(
  flags: ToolFlags,
  use: (operations: Access) => Promise<T>,
): Promise<T> {
  return asTool(flags, async (node, runtime) => use(await accessOf(node, runtime)))
}

/** Tries the store and the managers in turn, since a tool does not know which store the cluster has. */
async function accessOf(node: ActorNode, runtime: Runtime): Promise<Access> {
  const limitMs = (): number => (storeOf(runtime).diagnose().majority ? JOIN_MS : ELECTION_MS)
  for (let ms = 0; ms < limitMs(); ms += READY_ATTEMPT_MS) {
    try {
      await node.ready({ timeout: READY_ATTEMPT_MS })
      return operationsClient(node)
    } catch (error) {
      if (!isTransient(error)) throw error
    }
    const manager = closest<Ref<ManagerApi>>(node, MANAGER_GROUP)
    if (manager !== undefined) return viaManager(node, manager)
  }
  const message = 'neither a majority nor a manager answered; "rookery status" says what is wrong'
  throw new RookeryError('noQuorum', message)
}

/** The calls need no timeout, since the manager applies its own. */
function viaManager(node: ActorNode, manager: Ref<ManagerApi>): Access {
  const noTimeout = { timeout: Number.POSITIVE_INFINITY }
  return {
    list: (options = {}) => node.call(manager, 'list', options, noTimeout),
    status: (id) => node.call(manager, 'status', id, noTimeout),
    cancel: (id) => node.call(manager, 'cancel', id, noTimeout),
  }
}
