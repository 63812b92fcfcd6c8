// The shapes of what comes from a peer or a disk and is acted on later, when a failure could no
// longer be blamed on its source. A bad batch in the log would stop every node, at every start.

import {
  CREATED,
  DELETE,
  GET,
  GRANT,
  MODIFIED,
  PUT,
  REVOKE,
  TRANSACT,
} from '../store/embedded/state/commands.js'
import { unpackTokens } from './tokens.js'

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

const voters = listOf(having({ id: text, name: text, address: or(null, text), disk: flag }))

export const configuration = having({
  voters,
  outgoing: or(undefined, voters),
  founders: or(undefined, count),
})

export const cluster = having({ id: text, origin: text, rebuilds: count, founded: finite })

const keyed = having({ 1: text })
const steps = listOf(
  by(0, { [PUT]: having({ 1: text, 2: bytes, 3: or(null, big) }), [DELETE]: keyed, [GET]: keyed }),
)
const tests = listOf(having([text, oneOf(CREATED, MODIFIED), big]))
const commands = listOf(
  by(0, {
    [TRANSACT]: having({ 1: tests, 2: steps, 3: steps }),
    [GRANT]: having({ 1: finite }),
    [REVOKE]: having({ 1: big }),
  }),
)

export const BATCH_FIELDS: Record<string, Shape> = {
  type: oneOf('batch'),
  from: text,
  sequence: count,
  commands: (value) => bytes(value) && commands(unpackTokens(value as Uint8Array)),
}

export const entries = listOf(
  by('type', {
    batch: having({ term: count, ...BATCH_FIELDS }),
    elected: having({ term: count, leader: text }),
    voters: having({ term: count, configuration }),
    expire: having({ term: count, lease: big }),
    rebuild: having({ term: count, revision: big }),
  }),
)

export const snapshotHead = having({
  index: count,
  term: count,
  configuration,
  revision: big,
  lastLease: big,
  leases: listOf(having([big, finite])),
  keys: count,
})

export const snapshotRows = listOf(having([text, bytes, big, big, or(null, big)]))
