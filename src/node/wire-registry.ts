import { Table } from '../directory/table.js'
import { Placements } from '../groups/placement.js'
import { Registry } from '../registry/registry.js'
import type { Assembly } from './assembly.js'

/** Sets `runtime.names`, and provides what `registry` and `groups` work on. */
export async function wireRegistry({ runtime }: Assembly): Promise<void> {
  const table = runtime.provide(Table, new Table(runtime))
  runtime.provide(Placements, new Placements())
  runtime.names = new Registry(table)
}
