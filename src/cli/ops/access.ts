// How the `rookery ops` commands reach the operations. A tool joins the embedded store as any node
// does. It has no way to a cluster's etcd, so there it asks a manager.

import { contextOf } from '../../actor/context.js'
import type { ActorNode } from '../../actor/node-types.js'
import type { Ref } from '../../actor/types.js'
import { operationsClient } from '../../apps/operations/client/client.js'
import { MANAGER_GROUP, type ManagerApi } from '../../apps/operations/manager/manager.js'
import type { OperationsClient } from '../../apps/operations/types.js'
import { RookeryError } from '../../env/errors.js'
import { closest } from '../../groups/groups.js'
import { isTransient } from '../../store/errors.js'
import { asTool, storeOf, type ToolFlags } from '../cluster-flags.js'

const LOOK_MS = 250
/** Time enough to join a cluster that has a majority, and catch up. */
const PATIENCE_MS = 15_000
/** Time enough for an election that is under way. */
const ELECTION_MS = 3000

type Access = Pick<OperationsClient, keyof ManagerApi>

export function withOperations<T>(
  flags: ToolFlags,
  use: (operations: Access) => Promise<T>,
): Promise<T> {
  return asTool(flags, async (node) => use(await accessOf(node)))
}

async function accessOf(node: ActorNode): Promise<Access> {
  const store = storeOf(contextOf(node).runtime)
  for (let ms = 0; ms < (store.diagnose().majority ? PATIENCE_MS : ELECTION_MS); ms += LOOK_MS) {
    try {
      await node.ready({ timeout: LOOK_MS })
      return operationsClient(node)
    } catch (error) {
      if (!isTransient(error)) throw error
    }
    const manager = closest<Ref<ManagerApi>>(node, MANAGER_GROUP)
    if (manager !== undefined) return through(node, manager)
  }
  const message = 'neither a majority nor a manager answered; "rookery status" says what is wrong'
  throw new RookeryError('noQuorum', message)
}

/** The manager's own timeout ends each call. */
function through(node: ActorNode, manager: Ref<ManagerApi>): Access {
  const patient = { timeout: Number.POSITIVE_INFINITY }
  return {
    list: (options = {}) => node.call(manager, 'list', options, patient),
    status: (id) => node.call(manager, 'status', id, patient),
    cancel: (id) => node.call(manager, 'cancel', id, patient),
  }
}
