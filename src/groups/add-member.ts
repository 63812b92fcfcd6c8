import type { Actor } from '../actor/actor.js'
import { RookeryError } from '../env/errors.js'
import { MAX_JOINS } from '../registry/replication/delta.js'
import { Registration } from '../registry/table/key-entry.js'
import { RegistryTable } from '../registry/table/table.js'
import type { Path } from '../registry/table/term.js'

/** Joins `actor` to the group once, also if the group is reserved for Rookery's own processes. */
export function addMember(actor: Actor, group: Path): void {
  if (!actor.isLive()) return
  const index = actor.runtime.service(RegistryTable).groups
  const entry = index.open(group)
  const registration = entry.heldBy(actor.pid)
  if (registration === undefined) index.add(new Registration(entry, actor.pid, 1), actor)
  else if (joinsOf(registration) < MAX_JOINS)
    index.setValue(registration, joinsOf(registration) + 1)
  else throw new RookeryError('tooLarge', `a process may join one group ${MAX_JOINS} times`)
}

export function joinsOf(registration: Registration | undefined): number {
  return registration?.value as number
}
