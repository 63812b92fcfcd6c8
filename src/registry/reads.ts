// Reads never wait and never leave the node.

import { contextOf } from '../actor/context.js'
import { checkPid } from '../actor/pid.js'
import type { AnyPid, Context, Key, Pid, Ref } from '../actor/types.js'
import { registryOf } from './registry.js'
import { isAggregate, isGlobalName } from './rules.js'

/** The key's holder. Of several holders, the oldest on this node, or else the oldest. */
export function where<Api>(ctx: Context, key: Key<Api>): Ref<Api> | undefined {
  return registryOf(contextOf(ctx).runtime).where(key)
}

/** Every holder, oldest first. */
export function lookupPids<Api>(ctx: Context, key: Key<Api>): readonly Ref<Api>[] {
  return registryOf(contextOf(ctx).runtime).holders(key).slice()
}

/** Every holder with its value, oldest first. */
export function lookupValues(ctx: Context, key: Key): { pid: Pid; value: unknown }[] {
  const registry = registryOf(contextOf(ctx).runtime)
  const values = []
  for (const registration of registry.table.find(key)?.registrations() ?? []) {
    if (registration.pid !== undefined)
      values.push({ pid: registration.pid, value: registry.valueOf(registration) })
  }
  return values
}

/** The value of `pid`, or else of a name, an aggregate or a shared key, or else the caller's. */
export function getValue(ctx: Context, key: Key, ...pid: [] | [pid: AnyPid]): unknown {
  const { runtime, actor } = contextOf(ctx)
  const registry = registryOf(runtime)
  const entry = registry.table.find(key)
  let holder = pid.length === 0 ? undefined : runtime.adopt(checkPid('pid', pid[0]))
  if (holder === undefined && entry?.heldBy(undefined) === undefined) {
    holder = key[0] === 'n' || isAggregate(key[0]) ? entry?.nearest() : actor?.pid
  }
  const registration = entry?.heldBy(holder)
  return registration && registry.valueOf(registration)
}

/** A global name's fencing token: higher for every later holder. */
export function tokenOf(ctx: Context, key: Key): bigint | undefined {
  const registry = registryOf(contextOf(ctx).runtime)
  const held = registry.where(key) !== undefined
  return held && isGlobalName(key) ? registry.storeKeys.tokenOf(key) : undefined
}
