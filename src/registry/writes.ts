// A write to a local key is done when it returns, and throws on failure. A write to a global key
// returns a promise, and rejects on failure.

import { actorOf, BaseContext, contextOf } from '../actor/context.js'
import { checkPid, type ProcessId } from '../actor/pid.js'
import { type Deadline, NO_DEADLINE } from '../actor/scheduling/deadline.js'
import { DEFAULT_TIMEOUT_MS, ignore } from '../actor/scheduling/wait.js'
import type { AnyPid, Context, Key, Self } from '../actor/types.js'
import { askStore } from '../store/ask-store.js'
import type { StoreKeys } from './global/store-keys.js'
import type { NodeKeys } from './node-keys.js'
import { registryOf } from './registry.js'
import { isGlobalName } from './rules.js'

export type Write<K extends Key, T = void> = K[1] extends 'l'
  ? T
  : K[1] extends 'g'
    ? Promise<T>
    : T | Promise<T>

type Change<Keys> = (keys: Keys, deadline: Deadline) => unknown

/** Fails with `taken` if the process has the key, or another has the name. Counters start at 0. */
export function reg<const K extends Key>(self: Self, key: K, value?: unknown): Write<K> {
  return write(self, key, undefined, (keys, deadline) =>
    keys.reg(actorOf(self), key, value, deadline),
  )
}

/** Registers the key, or sets its value if the process has the key already. */
export function ensureReg<const K extends Key>(
  self: Self,
  key: K,
  value?: unknown,
): Write<K, 'new' | 'updated'> {
  return write(self, key, 'new', (keys, deadline) =>
    keys.ensureReg(actorOf(self), key, value, deadline),
  )
}

export function unreg<const K extends Key>(self: Self, key: K): Write<K> {
  return write(self, key, undefined, (keys, deadline) => keys.unreg(actorOf(self), key, deadline))
}

export function setValue<const K extends Key>(self: Self, key: K, value: unknown): Write<K> {
  return write(self, key, undefined, (keys, deadline) =>
    keys.setValue(actorOf(self), key, value, deadline),
  )
}

/** Adds `by` to the counter, and returns the new count. */
export function updateCounter<const K extends Key>(
  self: Self,
  key: K,
  by: number,
): Write<K, number> {
  return writeOnNode(self, key, 0, (keys) => keys.updateCounter(actorOf(self), key, by))
}

/** Sets the counter back to the value that it was registered with. */
export function resetCounter<const K extends Key>(
  self: Self,
  key: K,
): Write<K, { before: number; after: number }> {
  const ifEnded = { before: 0, after: 0 }
  return writeOnNode(self, key, ifEnded, (keys) => keys.resetCounter(actorOf(self), key))
}

/** Moves key and value with no moment in which a name is free. To a dead pid, it unregisters. */
export function giveAway<const K extends Key>(self: Self, key: K, to: AnyPid): Write<K> {
  const successor = (): ProcessId => actorOf(self).runtime.adopt(checkPid('to', to))
  const given: Write<K> = write(self, key, undefined, (keys, deadline) =>
    keys.giveAway(actorOf(self), key, successor(), deadline),
  )
  if (isGlobalName(key) || !(given instanceof Promise)) return given
  return given.then(() => roundTrip(self, successor())) as Write<K>
}

/** A shared key has no owner, and outlives the process that made it. */
export function regShared<const K extends Key>(ctx: Context, key: K, value?: unknown): Write<K> {
  if (key?.[1] === 'g')
    return writeToStore(ctx, (keys, deadline) => keys.regShared(key, value, deadline))
  return writeOnNode(ctx, key, undefined, (keys) => keys.reg(undefined, key, value))
}

export function unregShared<const K extends Key>(ctx: Context, key: K): Write<K> {
  if (key?.[1] === 'g')
    return writeToStore(ctx, (keys, deadline) => keys.unregShared(key, deadline))
  return writeOnNode(ctx, key, undefined, (keys) => keys.unreg(undefined, key))
}

/** Adds `by` to the counter, and returns the new count. */
export function updateSharedCounter<const K extends Key>(
  ctx: Context,
  key: K,
  by: number,
): Write<K, number> {
  if (key?.[1] === 'g')
    return writeToStore(ctx, (keys, deadline) => keys.updateSharedCounter(key, by, deadline))
  return writeOnNode(ctx, key, 0, (keys) => keys.updateCounter(undefined, key, by))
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

/** Writes a global name to the store, and any other key of a process on its node. */
function write<R>(self: Self, key: Key, ifEnded: unknown, change: Change<NodeKeys | StoreKeys>): R {
  return isGlobalName(key) ? writeToStore(self, change) : writeOnNode(self, key, ifEnded, change)
}

/** A local write of an ended process changes nothing, and returns `ifEnded`. */
function writeOnNode<R>(ctx: Context, key: Key, ifEnded: unknown, change: Change<NodeKeys>): R {
  if (key?.[1] !== 'g') {
    const context = contextOf(ctx)
    if (!context.isLive()) return ifEnded as R
    return change(registryOf(context.runtime).nodeKeys, NO_DEADLINE) as R
  }
  return asPromise(ctx, (context) =>
    context.waitFor('a write to', key, (wait) => {
      wait.scheduleResolve(change(registryOf(context.runtime).nodeKeys, NO_DEADLINE))
    }),
  )
}

function writeToStore<R>(ctx: Context, change: Change<StoreKeys>): R {
  return asPromise(ctx, (context) =>
    askStore(
      context,
      'a majority',
      undefined,
      DEFAULT_TIMEOUT_MS,
      (deadline) => change(registryOf(context.runtime).storeKeys, deadline) as Promise<unknown>,
    ),
  )
}

/** A wrong `ctx` rejects the promise, as every other failure of a global write does. */
function asPromise<R>(ctx: Context, begin: (context: BaseContext) => Promise<unknown>): R {
  return (ctx instanceof BaseContext ? begin(ctx) : Promise.resolve(ctx).then(contextOf)) as R
}
