// A write to a local key is done when it returns, and throws. A write to a global key returns a
// promise, and rejects.

import { actorOf, BaseContext, contextOf } from '../actor/context.js'
import { checkPid, type ProcessId } from '../actor/pid.js'
import type { AnyPid, Context, Key, Self } from '../actor/types.js'
import { DEFAULT_TIMEOUT_MS } from '../actor/wait.js'
import { askStore } from '../coordination/ask-store.js'
import type { Limit } from '../coordination/store.js'
import type { HeldKeys } from './held-keys.js'
import { registryOf } from './registry.js'
import { isGlobalName } from './rules.js'
import type { StoredKeys } from './stored-keys.js'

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
  return held(self, key, undefined, (keys) => keys.giveAway(actorOf(self), key, heir()))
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

/** `fenced` is what an ended process gets for a local write, which then changes nothing. */
function held<R, T>(ctx: Context, key: Key, fenced: T, change: (keys: HeldKeys) => T): R {
  if (key?.[1] !== 'g') {
    const context = contextOf(ctx)
    return (context.acting() ? change(registryOf(context.runtime).held) : fenced) as unknown as R
  }
  return promised(ctx, (context) =>
    context.waitFor<T>('a write to', key, (wait) => {
      wait.resolveInTurn(change(registryOf(context.runtime).held))
    }),
  )
}

function stored<R>(ctx: Context, change: (keys: StoredKeys, limit: Limit) => Promise<unknown>): R {
  return promised(ctx, (context) =>
    askStore(context, 'a majority', undefined, DEFAULT_TIMEOUT_MS, (limit) =>
      change(registryOf(context.runtime).stored, limit),
    ),
  )
}

function promised<R>(ctx: Context, begin: (context: BaseContext) => Promise<unknown>): R {
  return (ctx instanceof BaseContext ? begin(ctx) : Promise.resolve(ctx).then(contextOf)) as R
}
