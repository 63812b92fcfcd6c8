import type { Actor } from '../actor/actor.js'
import { RookeryError } from '../env/errors.js'
import { MOST_JOINS } from '../registry/replication/delta.js'
import { Registration } from '../registry/table/entry.js'
import { RegistryTable } from '../registry/table/table.js'
import type { Path } from '../registry/table/term.js'

/** One join, of any group. Rookery's own processes join the reserved groups through this. */
export function addMember(actor: Actor, group: Path): void {
  if (!actor.isLive()) return
  const shelf = actor.runtime.service(RegistryTable).groups
  const slot = shelf.open(group)
  const holding = slot.heldBy(actor.pid)
  if (holding === undefined) shelf.add(new Registration(slot, actor.pid, 1), actor)
  else if (joinsOf(holding) < MOST_JOINS) shelf.setValue(holding, joinsOf(holding) + 1)
  else throw new RookeryError('tooLarge', `a process may join one group ${MOST_JOINS} times`)
}

export function joinsOf(holding: Registration | undefined): number {
  return holding?.value as number
}
