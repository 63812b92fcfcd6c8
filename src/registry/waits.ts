import { actorOf, contextOf } from '../actor/context.js'
import { checkBehaviour, checkName } from '../actor/launch.js'
import type { ProcessId } from '../actor/pid.js'
import { checkKeyNotReserved } from '../actor/reserved-names.js'
import { DEFAULT_TIMEOUT_MS } from '../actor/scheduling/wait.js'
import { Subscription } from '../actor/subscription.js'
import type {
  ArgAnd,
  Behaviour,
  CallOptions,
  Context,
  Key,
  Monitor,
  Name,
  Ref,
  Self,
} from '../actor/types.js'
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
    if (holder !== undefined && registry.replication.reaches(holder)) {
      wait.scheduleResolve(holder)
      return
    }
    const entry = registry.table.open(key)
    const check = (): void => {
      const holder = entry.nearest()
      if (holder !== undefined && registry.replication.reaches(holder)) wait.resolve(holder)
    }
    wait.onSettled(registry.onReachabilityChange(key, check))
  })
}

/** The name's holder; if there is none, starts one here. Racing callers get the same pid. */
export function whereOrStart<A, Api, M>(
  ctx: Context,
  key: Name<NoInfer<Api>>,
  behaviour: Behaviour<A, Api, M>,
  ...[arg, options]: ArgAnd<A, CallOptions>
): Promise<Ref<Api, M>> {
  const context = contextOf(ctx)
  const registry = registryOf(context.runtime)
  return context.waitFor<ProcessId>('a holder of', key, (wait) => {
    checkName('key', key)
    const launcher = checkBehaviour('behaviour', behaviour)
    registry.whereOrStart.request(key, { context, behaviour: launcher, arg, wait }, options)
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

/** Resolves when this process holds the name: now if it is free, else after older standbys. */
export function standby(self: Self, key: Name): Promise<void> {
  const actor = actorOf(self)
  const registry = registryOf(actor.runtime)
  return actor.waitFor('its turn at', key, (wait) => {
    checkName('key', key)
    checkKeyNotReserved(key)
    if (key[1] === 'l') registry.standbys.enter(registry.table.open(key), actor, wait)
    else void registry.storeKeys.standby(actor, key).then(() => wait.scheduleResolve())
  })
}
