// The `Manager` behaviour. It checks its options, starts a worker and a candidate for primary, and
// answers the command-line tools.

import { type Behaviour, defer, defineServer, RookeryError } from '../../../api.js'
import {
  aCount,
  actorOf,
  aDuration,
  addMember,
  anything,
  appContext,
  badArgument,
  checkFields,
  quote,
} from '../../../kit/index.js'
import { operationsClient } from '../client/client.js'
import { checkDefinition, type Definitions, type OperationDefinition } from '../definition.js'
import { operationsListing, operationsReport } from '../status/report.js'
import { DEFAULT_CAPACITY } from '../storage/capacity.js'
import type { ListOptions, ManagerOptions, OperationStatus } from '../types.js'
import { definePrimary } from './primary.js'
import { startWorker } from './worker.js'

const DEFAULT_CONCURRENCY = 100
const DEFAULT_KEEP_MS = 24 * 60 * 60 * 1000

/** Every manager joins this group. A tool that cannot reach the cluster's etcd calls a member. */
export const MANAGER_GROUP = 'rookery/operations'

export interface ManagerApi {
  list(options: ListOptions): OperationStatus[]
  status(id: bigint): OperationStatus | undefined
  cancel(id: bigint): boolean
}

/** Start it on every node that is to run operations. All run them, and one is also the primary. */
export const Manager: Behaviour<ManagerOptions, unknown> = defineServer({
  name: 'operations',
  async init(options: ManagerOptions, self) {
    const checks = { operations: anything, concurrency: aCount, keep: aDuration, capacity: aCount }
    checkFields("a manager's options", options, checks)
    const { concurrency = DEFAULT_CONCURRENCY } = options
    const { keep = DEFAULT_KEEP_MS, capacity = DEFAULT_CAPACITY } = options
    const actor = actorOf(self)
    const key = startWorker(actor, byName(options.operations), concurrency)
    const { runtime } = actor
    appContext(runtime).addStatusSection(actor, 'operations', (listings) =>
      listings ? operationsListing(runtime) : operationsReport(runtime),
    )
    addMember(actor, MANAGER_GROUP)
    await self.start(definePrimary(key, { keep, capacity }), undefined, { link: true })
  },
  handlers: {
    list: (_state, options: ListOptions, self) => defer(operationsClient(self).list(options)),
    status: (_state, id: bigint, self) => defer(operationsClient(self).status(id)),
    cancel: (_state, id: bigint, self) => defer(operationsClient(self).cancel(id)),
  },
})

function byName(operations: unknown): Definitions {
  if (!Array.isArray(operations)) throw badArgument('operations', 'an array', operations)
  const definitions = new Map<string, OperationDefinition>()
  for (const [index, operation] of operations.entries()) {
    const definition = checkDefinition(`operations[${index}]`, operation)
    if ((definitions.get(definition.name) ?? definition) !== definition) {
      const message = `two operations are named ${quote(definition.name)}; rename one`
      throw new RookeryError('badArgument', message)
    }
    definitions.set(definition.name, definition)
  }
  return definitions
}
