import type { Actor } from '../actor/actor.js'
import { RookeryError } from '../env/errors.js'
import { MOST_JOINS } from '../registry/replication/delta.js'
import { Holding } from '../registry/table/entry.js'
import { Table } from '../registry/table/table.js'
import type { Path } from '../registry/table/term.js'

/** One join, of any group. Rookery's own processes join the reserved groups through this. */
export function addMember(actor: Actor, group: Path): void {
  if (!actor.acting()) return
  const shelf = actor.runtime.service(Table).groups
  const slot = shelf.open(group)
  const holding = slot.heldBy(actor.pid)
  if (holding === undefined) shelf.add(new Holding(slot, actor.pid, 1), actor)
  else if (joinsOf(holding) < MOST_JOINS) shelf.setValue(holding, joinsOf(holding) + 1)
  else throw new RookeryError('tooLarge', `a process may join one group ${MOST_JOINS} times`)
}

export function joinsOf(holding: Holding | undefined): number {
  return holding?.value as number
}
