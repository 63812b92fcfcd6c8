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
import { LOOK_AGAIN_MS } from './starts.js'
import type { Registration } from './table/entry.js'

/** Resolves with a holder of `key` as soon as there is one whose node this one reaches. */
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
    const slot = registry.table.open(key)
    const look = (): void => {
      if (wait.settled) return
      const holder = slot.nearest()
      if (holder === undefined) return
      if (registry.replication.reaches(holder)) wait.resolve(holder)
      else context.runtime.timers.after(LOOK_AGAIN_MS, { fire: look }, false)
    }
    wait.onSettled(slot.shelf.listen(slot, { added: look }))
    look()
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
  const { starts } = registryOf(context.runtime)
  return context.waitFor<ProcessId>('a holder of', key, (wait) => {
    checkName('key', key)
    const launcher = checkBehaviour('behaviour', behaviour)
    starts.request(key, { context, behaviour: launcher, arg, wait }, options)
  })
}

/** REGISTERED for each holder now, then REGISTERED and UNREGISTERED as they happen. */
export function watch(self: Self, key: Key): Monitor {
  const actor = actorOf(self)
  const registry = registryOf(actor.runtime)
  registry.check(key)
  const ref = new Subscription(actor)
  if (!ref.active) return ref
  const slot = registry.table.open(key)
  const tell = (type: 'REGISTERED' | 'UNREGISTERED', { pid }: Registration): void => {
    if (pid !== undefined) ref.notify({ type, ref, key: slot.key, pid })
  }
  const added = (holding: Registration): void => tell('REGISTERED', holding)
  const removed = (holding: Registration): void => tell('UNREGISTERED', holding)
  ref.onEnd(slot.shelf.listen(slot, { added, removed }))
  slot.holdings().forEach(added)
  return ref
}

/** Resolves when this process holds the name: now if it is free, else in its turn. */
export function standby(self: Self, key: Name): Promise<void> {
  const actor = actorOf(self)
  const registry = registryOf(actor.runtime)
  return actor.waitFor('its turn at', key, (wait) => {
    checkName('key', key)
    checkKeyNotReserved(key)
    if (key[1] === 'l') registry.standbys.enter(registry.table.open(key), actor, wait)
    else void registry.stored.standby(actor, key).then(() => wait.scheduleResolve())
  })
}
