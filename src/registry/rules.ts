// gproc's rules for what a key may hold, wherever the key is stored.

import type { ProcessId } from '../actor/pid.js'
import type { Key } from '../actor/types.js'
import { badArgument, quote, RookeryError } from '../env/errors.js'

/** Leaves room for any number of counters to be summed without overflow. */
const MAX_COUNT = 1e290

export function isGlobalName(key: Key): boolean {
  return Array.isArray(key) && key[1] === 'g' && key[0] === 'n'
}

export function isAggregate(type: string): boolean {
  return type === 'a' || type === 'rc'
}

/** Checks `value` for this type of key, and returns it or the type's default. */
export function valueFor(key: Key, value: unknown): unknown {
  if (key[0] === 'c') return checkCount("a counter's value", value === undefined ? 0 : value)
  if (value !== undefined) checkWritable(key)
  return value
}

export function checkWritable(key: Key): void {
  if (!isAggregate(key[0])) return
  const source = key[0] === 'a' ? 'counters' : 'resources'
  throw new RookeryError('badArgument', `${quote(key)} takes its value from its ${source}`)
}

export function checkCounter(key: Key): void {
  checkWritable(key)
  if (key[0] !== 'c') throw badArgument('key', "a counter, ['c', scope, term]", key)
}

export function checkIncrement(key: Key, by: number): void {
  checkCounter(key)
  checkCount('by', by)
}

export function checkCount(name: string, value: unknown): number {
  if (typeof value === 'number' && Math.abs(value) <= MAX_COUNT) return value + 0
  throw badArgument(name, `a number within ±${MAX_COUNT}`, value)
}

export function incremented(value: unknown, by: number): number {
  return checkCount("a counter's value", (value as number) + by)
}

export function checkShareable(key: Key): void {
  if (key[0] === 'n' || key[0] === 'r') {
    throw badArgument('a shared key', 'a property, a counter or an aggregate', key)
  }
}

/** `holder` is `undefined` for a shared key. */
export function taken(key: Key, holder: ProcessId | undefined): RookeryError {
  const how = holder === undefined ? 'is already registered' : `is already held by ${holder}`
  return new RookeryError('taken', `${quote(key)} ${how}`)
}

/** `pid` is `undefined` for a shared key. */
export function notHeld(key: Key, pid: ProcessId | undefined): RookeryError {
  const what = pid === undefined ? 'there is no shared key' : `${pid} does not hold`
  return new RookeryError('notFound', `${what} ${quote(key)}`)
}
