import type { Actor } from '../actor/actor.js'
import type { ProcessId } from '../actor/pid.js'
import type { Names } from '../actor/ports.js'
import type { Runtime } from '../actor/runtime.js'
import { deadlineIn } from '../actor/scheduling/deadline.js'
import { DEFAULT_TIMEOUT_MS } from '../actor/scheduling/wait.js'
import type { Key, Name } from '../actor/types.js'
import { decodeValue } from '../codec/codec.js'
import type { Coordination } from '../locks/coordination.js'
import { askStore } from '../store/ask-store.js'
import { StoreKeys } from './global/store-keys.js'
import { NodeKeys } from './node-keys.js'
import type { RegistryReplication } from './replication/replication.js'
import { isAggregate, isGlobalName } from './rules.js'
import { EncodedValue } from './table/encoded-value.js'
import { Registration } from './table/key-entry.js'
import type { RegistryTable } from './table/table.js'

export class Registry implements Names {
  readonly table: RegistryTable
  readonly replication: RegistryReplication
  readonly nodeKeys: NodeKeys
  readonly storeKeys: StoreKeys

  constructor(table: RegistryTable, replication: RegistryReplication, coordination: Coordination) {
    this.table = table
    this.replication = replication
    this.nodeKeys = new NodeKeys(table, replication)
    this.storeKeys = new StoreKeys(table, coordination)
  }

  where(key: Key): ProcessId | undefined {
    for (;;) {
      const pid = this.table.find(key)?.nearest()
      // `isLive` ends a holder whose lease has run out, which removes it from the table.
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
    asStandby: boolean,
    timeout?: number,
  ): Promise<void> | undefined {
    if (!isGlobalName(name)) return void this.nodeKeys.reg(actor, name, undefined)
    if (asStandby) return this.storeKeys.standby(actor, name)
    return askStore(actor, 'a majority', undefined, timeout ?? DEFAULT_TIMEOUT_MS, (deadline) =>
      this.storeKeys.reg(actor, name, undefined, deadline),
    )
  }

  refresh(names: readonly Name[], node: string, timeout = DEFAULT_TIMEOUT_MS): Promise<void> {
    return this.storeKeys.refresh(names, node, deadlineIn(this.table.runtime, timeout))
  }

  /**
   * Calls `listener` whenever the key may have got a holder that this node can reach: a holder has
   * come or gone, or a node has connected. Returns the function that removes the listener.
   */
  onReachabilityChange(key: Key, listener: () => void): () => void {
    const { connectListeners } = this.replication
    const entry = this.table.open(key)
    const stopListening = entry.index.listen(entry, { added: listener, settled: listener })
    connectListeners.add(listener)
    return () => {
      stopListening()
      connectListeners.delete(listener)
    }
  }

  keysOf(actor: Actor): Key[] {
    return this.registrationsOf(actor.pid).map(({ entry }) => entry.key)
  }

  globalNamesOf(actor: Actor): unknown[] {
    const names = this.keysOf(actor).filter(isGlobalName)
    return names.map(([, , term]) => term)
  }

  /** The registrations of a process of this node, without its groups. */
  registrationsOf({ actor }: ProcessId): Registration[] {
    return (actor?.listExitHooks() ?? []).filter(
      (exitHook): exitHook is Registration =>
        exitHook instanceof Registration && exitHook.entry.index !== this.table.groups,
    )
  }

  valueOf({ entry, value }: Registration): unknown {
    if (value instanceof EncodedValue) return decodeValue(value.bytes, this.table.runtime)
    const { index, path } = entry
    if (!isAggregate(index.type)) return value
    const sums = index.type === 'a'
    const source = this.table.index(sums ? 'c' : 'r', index.scope).entries.get(path)
    return (sums ? source?.total() : source?.size) ?? 0
  }
}

export function registryOf(runtime: Runtime): Registry {
  return runtime.names as Registry
}
