// A write to a local key is done when it returns, and throws. A write to a global key returns a
// promise, and rejects.

import { actorOf, BaseContext, contextOf } from '../actor/context.js'
import { checkPid, type ProcessId } from '../actor/pid.js'
import type { Deadline } from '../actor/scheduling/deadline.js'
import { DEFAULT_TIMEOUT_MS, ignore } from '../actor/scheduling/wait.js'
import type { AnyPid, Context, Key, Self } from '../actor/types.js'
import { askStore } from '../store/ask-store.js'
import type { StoredKeys } from './global/stored-keys.js'
import type { HeldKeys } from './held-keys.js'
import { registryOf } from './registry.js'
import { isGlobalName } from './rules.js'

export type Write<K extends Key, T = void> = K[1] extends 'l'
  ? T
  : K[1] extends 'g'
    ? Promise<T>
    : T | Promise<T>

/** `taken` if the process has the key already, or another has the name. A counter starts at 0. */
export function reg<const K extends Key>(self: Self, key: K, value?: unknown): Write<K> {
  if (isGlobalName(key)) {
    return stored(self, (keys, limit) => keys.reg(actorOf(self), key, value, limit))
  }
  return held(self, key, undefined, (keys) => keys.reg(actorOf(self), key, value))
}

/** `reg`, or `setValue` if the process has the key already. */
export function ensureReg<const K extends Key>(
  self: Self,
  key: K,
  value?: unknown,
): Write<K, 'new' | 'updated'> {
  if (isGlobalName(key)) {
    return stored(self, (keys, limit) => keys.ensureReg(actorOf(self), key, value, limit))
  }
  return held(self, key, 'new', (keys) => keys.ensureReg(actorOf(self), key, value))
}

export function unreg<const K extends Key>(self: Self, key: K): Write<K> {
  if (isGlobalName(key)) {
    return stored(self, (keys, limit) => keys.unreg(actorOf(self), key, limit))
  }
  return held(self, key, undefined, (keys) => keys.unreg(actorOf(self), key))
}

export function setValue<const K extends Key>(self: Self, key: K, value: unknown): Write<K> {
  if (isGlobalName(key)) {
    return stored(self, (keys, limit) => keys.setValue(actorOf(self), key, value, limit))
  }
  return held(self, key, undefined, (keys) => keys.setValue(actorOf(self), key, value))
}

/** Gives the new count. */
export function updateCounter<const K extends Key>(
  self: Self,
  key: K,
  by: number,
): Write<K, number> {
  return held(self, key, 0, (keys) => keys.updateCounter(actorOf(self), key, by))
}

/** Back to the value that the counter was registered with. */
export function resetCounter<const K extends Key>(
  self: Self,
  key: K,
): Write<K, { before: number; after: number }> {
  return held(self, key, { before: 0, after: 0 }, (keys) => keys.resetCounter(actorOf(self), key))
}

/** Moves key and value with no moment in which a name is free. To a dead pid, it unregisters. */
export function giveAway<const K extends Key>(self: Self, key: K, to: AnyPid): Write<K> {
  const heir = (): ProcessId => actorOf(self).runtime.adopt(checkPid('to', to))
  if (isGlobalName(key)) {
    return stored(self, (keys, limit) => keys.giveAway(actorOf(self), key, heir(), limit))
  }
  const given = held<Write<K>, void>(self, key, undefined, (keys) =>
    keys.giveAway(actorOf(self), key, heir()),
  )
  return given instanceof Promise ? (given.then(() => roundTrip(self, heir())) as Write<K>) : given
}

/** A shared key has no owner, and outlives the process that made it. */
export function regShared<const K extends Key>(ctx: Context, key: K, value?: unknown): Write<K> {
  if (key?.[1] === 'g') return stored(ctx, (keys, limit) => keys.regShared(key, value, limit))
  return held(ctx, key, undefined, (keys) => keys.reg(undefined, key, value))
}

export function unregShared<const K extends Key>(ctx: Context, key: K): Write<K> {
  if (key?.[1] === 'g') return stored(ctx, (keys, limit) => keys.unregShared(key, limit))
  return held(ctx, key, undefined, (keys) => keys.unreg(undefined, key))
}

/** Gives the new count. */
export function updateSharedCounter<const K extends Key>(
  ctx: Context,
  key: K,
  by: number,
): Write<K, number> {
  if (key?.[1] === 'g')
    return stored(ctx, (keys, limit) => keys.updateSharedCounter(key, by, limit))
  return held(ctx, key, 0, (keys) => keys.updateCounter(undefined, key, by))
}

/**
 * Resolves once the node of `pid` has applied what this node has sent it, and has sent back the
 * changes to its keys that followed; or once the connection is lost. Process 0 is the node itself,
 * so a call to it is only ever refused.
 */
async function roundTrip(self: Self, { origin }: ProcessId): Promise<void> {
  const actor = actorOf(self)
  if (origin === actor.runtime.origin) return
  const options = { timeout: Number.POSITIVE_INFINITY }
  await actor.call(origin.pid(0), 'roundTrip', undefined, options).catch(ignore)
}

/** `fenced` is what an ended process gets for a local write, which then changes nothing. */
function held<R, T>(ctx: Context, key: Key, fenced: T, change: (keys: HeldKeys) => T): R {
  if (key?.[1] !== 'g') {
    const context = contextOf(ctx)
    return (context.isLive() ? change(registryOf(context.runtime).held) : fenced) as unknown as R
  }
  return promised(ctx, (context) =>
    context.waitFor<T>('a write to', key, (wait) => {
      wait.scheduleResolve(change(registryOf(context.runtime).held))
    }),
  )
}

function stored<R>(
  ctx: Context,
  change: (keys: StoredKeys, limit: Deadline) => Promise<unknown>,
): R {
  return promised(ctx, (context) =>
    askStore(context, 'a majority', undefined, DEFAULT_TIMEOUT_MS, (limit) =>
      change(registryOf(context.runtime).stored, limit),
    ),
  )
}

function promised<R>(ctx: Context, begin: (context: BaseContext) => Promise<unknown>): R {
  return (ctx instanceof BaseContext ? begin(ctx) : Promise.resolve(ctx).then(contextOf)) as R
}
