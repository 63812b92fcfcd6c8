import type { Actor } from '../actor/actor.js'
import type { ProcessId } from '../actor/pid.js'
import type { Names } from '../actor/ports.js'
import type { Runtime } from '../actor/runtime.js'
import type { Key, Name } from '../actor/types.js'
import { Holding, type Slot } from '../directory/slot.js'
import type { Table } from '../directory/table.js'
import { RookeryError } from '../env/errors.js'
import { HeldKeys } from './held-keys.js'
import { isAggregate, isGlobalName } from './rules.js'
import { Standbys } from './standbys.js'

/** One node's registry. */
export class Registry implements Names {
  readonly table: Table
  readonly held: HeldKeys
  readonly standbys = new Standbys()

  constructor(table: Table) {
    this.table = table
    this.held = new HeldKeys(table)
  }

  where(key: Key): ProcessId | undefined {
    return this.table.find(key)?.nearest()
  }

  holders(key: Key): readonly ProcessId[] {
    return this.table.find(key)?.pids() ?? []
  }

  check(key: unknown): void {
    this.table.find(key as Key)
  }

  claim(actor: Actor, name: Name, _patient: boolean): Promise<void> | undefined {
    if (isGlobalName(name)) throw new RookeryError('refused', 'global names need coordination')
    this.held.reg(actor, name, undefined)
    return undefined
  }

  keysOf(actor: Actor): Key[] {
    return this.holdingsOf(actor.pid).map(({ slot }) => slot.key)
  }

  /** The keys of a process of this node. */
  holdingsOf({ actor }: ProcessId): Holding[] {
    return (actor?.listTies() ?? []).filter(
      (tie): tie is Holding => tie instanceof Holding && tie.slot.shelf !== this.table.groups,
    )
  }

  valueOf({ slot, value }: Holding): unknown {
    return isAggregate(slot.shelf.type) ? this.aggregate(slot) : value
  }

  private aggregate({ shelf, path }: Slot): number {
    const sums = shelf.type === 'a'
    const source = this.table.shelf(sums ? 'c' : 'r', shelf.scope).slots.get(path)
    return (sums ? source?.total() : source?.size) ?? 0
  }
}

export function registryOf(runtime: Runtime): Registry {
  return runtime.names as Registry
}
