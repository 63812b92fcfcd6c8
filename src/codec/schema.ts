// Predicates that check the shape of a value decoded from a peer or a disk.

export type Shape = (value: unknown) => boolean

export const isString: Shape = (value) => typeof value === 'string'
export const isBoolean: Shape = (value) => typeof value === 'boolean'
export const isFiniteNumber: Shape = Number.isFinite
export const isCount: Shape = (value) => Number.isSafeInteger(value) && (value as number) >= 0
export const isBigint: Shape = (value) => typeof value === 'bigint'
export const isBytes: Shape = (value) => value instanceof Uint8Array

export function oneOf(...values: unknown[]): Shape {
  return (value) => values.includes(value)
}

export function valueOr(absent: null | undefined, shape: Shape): Shape {
  return (value) => value === absent || shape(value)
}

export function arrayOf(item: Shape): Shape {
  return (value) => Array.isArray(value) && value.every(item)
}

/** Allows further fields. For a tuple, pass an array, or an object with indexes as keys. */
export function objectOf(fields: Record<string, Shape> | Shape[]): Shape {
  const parts = Object.entries(fields)
  return (value) => isObject(value) && parts.every(([name, shape]) => shape(value[name]))
}

/** The value's field `tag` selects its shape from `kinds`. */
export function taggedUnion(tag: string | number, kinds: Record<string, Shape>): Shape {
  const shapes = new Map<unknown, Shape>(
    Object.entries(kinds).map(([kind, shape]) => [typeof tag === 'number' ? +kind : kind, shape]),
  )
  return (value) => isObject(value) && shapes.get(value[tag])?.(value) === true
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null
}
