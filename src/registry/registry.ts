import type { Actor } from '../actor/actor.js'
import type { ProcessId } from '../actor/pid.js'
import type { Names } from '../actor/ports.js'
import type { Runtime } from '../actor/runtime.js'
import { deadlineIn } from '../actor/scheduling/deadline.js'
import { DEFAULT_TIMEOUT_MS } from '../actor/scheduling/wait.js'
import type { Key, Name } from '../actor/types.js'
import type { Coordination } from '../locks/coordination.js'
import { askStore } from '../store/ask-store.js'
import { StoredKeys } from './global/stored-keys.js'
import { HeldKeys } from './held-keys.js'
import type { Replication } from './replication/replication.js'
import { isAggregate, isGlobalName } from './rules.js'
import { Standbys } from './standbys.js'
import { Starts } from './starts.js'
import { type KeyEntry, Registration } from './table/entry.js'
import { Packed } from './table/packed.js'
import type { RegistryTable } from './table/table.js'

/** One node's registry. */
export class Registry implements Names {
  readonly table: RegistryTable
  readonly replication: Replication
  readonly held: HeldKeys
  readonly stored: StoredKeys
  readonly starts: Starts = new Starts(this)
  readonly standbys = new Standbys()

  constructor(table: RegistryTable, replication: Replication, coordination: Coordination) {
    this.table = table
    this.replication = replication
    this.held = new HeldKeys(table, replication)
    this.stored = new StoredKeys(table, coordination)
  }

  where(key: Key): ProcessId | undefined {
    for (;;) {
      const pid = this.table.find(key)?.nearest()
      // Asking ends a holder whose lease has run out, if nothing else has yet.
      if (key[1] !== 'g' || pid?.actor?.isLive() !== false) return pid
    }
  }

  holders(key: Key): readonly ProcessId[] {
    return this.table.find(key)?.pids() ?? []
  }

  check(key: unknown): void {
    this.table.find(key as Key)
  }

  registerAtStart(
    actor: Actor,
    name: Name,
    patient: boolean,
    timeout?: number,
  ): Promise<void> | undefined {
    if (!isGlobalName(name)) return void this.held.reg(actor, name, undefined)
    if (patient) return this.stored.standby(actor, name)
    return askStore(actor, 'a majority', undefined, timeout ?? DEFAULT_TIMEOUT_MS, (limit) =>
      this.stored.reg(actor, name, undefined, limit),
    )
  }

  refresh(names: readonly Name[], node: string, timeout = DEFAULT_TIMEOUT_MS): Promise<void> {
    return this.stored.refresh(names, node, deadlineIn(this.table.runtime, timeout))
  }

  keysOf(actor: Actor): Key[] {
    return this.holdingsOf(actor.pid).map(({ slot }) => slot.key)
  }

  /** The keys of a process of this node. */
  holdingsOf({ actor }: ProcessId): Registration[] {
    return (actor?.listExitHooks() ?? []).filter(
      (tie): tie is Registration =>
        tie instanceof Registration && tie.slot.shelf !== this.table.groups,
    )
  }

  valueOf({ slot, value }: Registration): unknown {
    if (value instanceof Packed) return value.unpack(this.table.runtime)
    return isAggregate(slot.shelf.type) ? this.#aggregate(slot) : value
  }

  #aggregate({ shelf, path }: KeyEntry): number {
    const sums = shelf.type === 'a'
    const source = this.table.shelf(sums ? 'c' : 'r', shelf.scope).slots.get(path)
    return (sums ? source?.total() : source?.size) ?? 0
  }
}

export function registryOf(runtime: Runtime): Registry {
  return runtime.names as Registry
}
