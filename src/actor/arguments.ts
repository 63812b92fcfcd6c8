// Checks of what users pass in. Each failure names the argument and what was expected.

import { badArgument, quote, RookeryError } from '../env/errors.js'
import type { CallOptions, SpawnOptions } from './types.js'

export type Check = (name: string, value: unknown) => void

export function expecting(expected: string, accepts: (value: unknown) => boolean): Check {
  return (name, value) => {
    if (!accepts(value)) throw badArgument(name, expected, value)
  }
}

export function oneOf(...choices: readonly string[]): Check {
  return expecting(`one of ${choices.map(quote).join(', ')}`, (value) =>
    choices.includes(value as string),
  )
}

export const anything: Check = () => {}
export const aBoolean = expecting('true or false', (value) => typeof value === 'boolean')
export const aFunction = expecting('a function', (value) => typeof value === 'function')
export const someText = expecting(
  'a string that is not empty',
  (value) => typeof value === 'string' && value !== '',
)
export const aCount = expecting(
  'a whole number from 1 up',
  (value) => Number.isInteger(value) && (value as number) > 0,
)
export const anObject = expecting(
  'an object',
  (value) => typeof value === 'object' && value !== null && !Array.isArray(value),
)

/** `Infinity` means no limit. */
export function aDuration(name: string, value: unknown): void {
  if (typeof value !== 'number' || !(value >= 0)) {
    throw badArgument(name, 'a number of milliseconds from 0 up', value)
  }
}

/** Every field must be known, so that a misspelt one is not ignored. `undefined` counts as absent. */
export function checkFields(what: string, fields: unknown, checks: Record<string, Check>): void {
  anObject(what, fields)
  for (const name in fields as object) {
    const value = (fields as Record<string, unknown>)[name]
    if (!Object.hasOwn(checks, name)) {
      const known = Object.keys(checks).join(', ')
      throw new RookeryError('badArgument', `${quote(name)} is unknown in ${what}; use ${known}`)
    }
    if (value !== undefined) (checks[name] as Check)(name, value)
  }
}

/**
 * Rejects an explicit `undefined` in fields that select a target. It comes from a failed lookup,
 * and to treat it as absent would select another target.
 */
export function checkDefined(fields: object, names: readonly string[]): void {
  for (const name of names) {
    if (name in fields && Reflect.get(fields, name) === undefined) {
      throw new RookeryError('badArgument', `${name} is undefined; give it a value or leave it out`)
    }
  }
}

export const SPAWN_CHECKS: Record<keyof SpawnOptions, Check> = {
  link: aBoolean,
  mailboxLimit: aCount,
  label: someText,
}

export const CALL_CHECKS: Record<keyof CallOptions, Check> = {
  timeout: aDuration,
  signal: expecting('an AbortSignal', (value) => value instanceof AbortSignal),
}

export function checkMessage(message: unknown): void {
  if (message === undefined) {
    throw new RookeryError('badArgument', 'message must not be undefined; send null instead')
  }
}
