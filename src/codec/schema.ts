// Predicates that check the shape of a decoded value.

export type Shape = (value: unknown) => boolean

export const text: Shape = (value) => typeof value === 'string'
export const flag: Shape = (value) => typeof value === 'boolean'
export const finite: Shape = Number.isFinite
export const count: Shape = (value) => Number.isSafeInteger(value) && (value as number) >= 0
export const big: Shape = (value) => typeof value === 'bigint'
export const bytes: Shape = (value) => value instanceof Uint8Array

export function oneOf(...values: unknown[]): Shape {
  return (value) => values.includes(value)
}

export function or(blank: null | undefined, shape: Shape): Shape {
  return (value) => value === blank || shape(value)
}

export function listOf(item: Shape): Shape {
  return (value) => Array.isArray(value) && value.every(item)
}

/** An array's fields are its indexes. */
export function having(fields: Record<string, Shape> | Shape[]): Shape {
  const parts = Object.entries(fields)
  return (value) => isObject(value) && parts.every(([name, shape]) => shape(value[name]))
}

/** The field `tag` says which of the `kinds` it is. */
export function by(tag: string | number, kinds: Record<string, Shape>): Shape {
  const shapes = new Map<unknown, Shape>(
    Object.entries(kinds).map(([kind, shape]) => [typeof tag === 'number' ? +kind : kind, shape]),
  )
  return (value) => isObject(value) && shapes.get(value[tag])?.(value) === true
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null
}
