import { actorOf, contextOf } from '../actor/context.js'
import type { ProcessId } from '../actor/pid.js'
import { DEFAULT_TIMEOUT_MS } from '../actor/scheduling/wait.js'
import { Subscription } from '../actor/subscription.js'
import type { CallOptions, Context, Key, Monitor, Ref, Self } from '../actor/types.js'
import { registryOf } from './registry.js'
import type { Registration } from './table/key-entry.js'

/** Resolves with a holder of `key` as soon as there is one whose node is connected. */
export function waitFor<Api>(
  ctx: Context,
  key: Key<Api>,
  options?: CallOptions,
): Promise<Ref<Api>> {
  const context = contextOf(ctx)
  const registry = registryOf(context.runtime)
  return context.waitFor<ProcessId>('a wait for a holder of', key, (wait) => {
    wait.applyOptions(options, DEFAULT_TIMEOUT_MS)
    const holder = registry.where(key)
    if (holder && registry.replication.reaches(holder)) return wait.scheduleResolve(holder)
    const entry = registry.table.open(key)
    const check = (): void => {
      const holder = entry.nearest()
      if (holder && registry.replication.reaches(holder)) wait.resolve(holder)
    }
    wait.onSettled(registry.onReachabilityChange(key, check))
  })
}

/** Sends REGISTERED for each holder now, then REGISTERED and UNREGISTERED as holders change. */
export function watch(self: Self, key: Key): Monitor {
  const actor = actorOf(self)
  const registry = registryOf(actor.runtime)
  registry.check(key)
  const ref = new Subscription(actor)
  if (!ref.active) return ref
  const entry = registry.table.open(key)
  const notify = (type: 'REGISTERED' | 'UNREGISTERED', { pid }: Registration): void => {
    if (pid !== undefined) ref.notify({ type, ref, key: entry.key, pid })
  }
  const added = (registration: Registration): void => notify('REGISTERED', registration)
  const removed = (registration: Registration): void => notify('UNREGISTERED', registration)
  ref.onEnd(entry.index.listen(entry, { added, removed }))
  entry.registrations().forEach(added)
  return ref
}
