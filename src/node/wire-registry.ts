import { actorOf } from '../actor/context.js'
import { child } from '../behaviours/child.js'
import { defineServer } from '../behaviours/server.js'
import { Peers } from '../cluster/peers.js'
import { HashPickers } from '../groups/hash-pick.js'
import { Coordination } from '../locks/coordination.js'
import { Registry } from '../registry/registry.js'
import { RegistryReplication } from '../registry/replication/replication.js'
import { RegistryTable } from '../registry/table/table.js'
import type { Assembly } from './assembly.js'

/** Sets `runtime.names`, and provides what `registry` and `groups` work on. */
export async function wireRegistry({ runtime, supervise }: Assembly): Promise<void> {
  const table = runtime.provide(RegistryTable, new RegistryTable(runtime))
  const replication = new RegistryReplication(table)
  runtime.provide(HashPickers, new HashPickers())
  runtime.names = new Registry(table, replication, runtime.service(Coordination))
  const Replicator = defineServer({
    name: 'directory',
    init: (_: void, self) => replication.open(actorOf(self), runtime.service(Peers)),
    handlers: {},
  })
  await supervise(child(Replicator))
}
