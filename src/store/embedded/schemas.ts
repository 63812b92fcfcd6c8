// The shapes of what comes from a peer or a disk and is acted on later, when a failure could no
// longer be blamed on its source. A bad batch in the log would stop every node, at every start.

import {
  arrayOf,
  isBigint,
  isBoolean,
  isBytes,
  isCount,
  isFiniteNumber,
  isString,
  objectOf,
  oneOf,
  type Shape,
  taggedUnion,
  valueOr,
} from '../../codec/schema.js'
import { unpackTokens } from '../../codec/tokens.js'
import { CREATED, DELETE, GET, GRANT, MODIFIED, PUT, REVOKE, TRANSACT } from './state/commands.js'

const voters = arrayOf(
  objectOf({ id: isString, name: isString, address: valueOr(null, isString), disk: isBoolean }),
)

export const configuration = objectOf({
  voters,
  outgoing: valueOr(undefined, voters),
  founders: valueOr(undefined, isCount),
})

export const cluster = objectOf({
  id: isString,
  origin: isString,
  rebuilds: isCount,
  founded: isFiniteNumber,
})

const keyed = objectOf({ 1: isString })
const steps = arrayOf(
  taggedUnion(0, {
    [PUT]: objectOf({ 1: isString, 2: isBytes, 3: valueOr(null, isBigint) }),
    [DELETE]: keyed,
    [GET]: keyed,
  }),
)
const tests = arrayOf(objectOf([isString, oneOf(CREATED, MODIFIED), isBigint]))
const commands = arrayOf(
  taggedUnion(0, {
    [TRANSACT]: objectOf({ 1: tests, 2: steps, 3: steps }),
    [GRANT]: objectOf({ 1: isFiniteNumber }),
    [REVOKE]: objectOf({ 1: isBigint }),
  }),
)

export const BATCH_FIELDS: Record<string, Shape> = {
  type: oneOf('batch'),
  from: isString,
  sequence: isCount,
  commands: (value) => isBytes(value) && commands(unpackTokens(value as Uint8Array)),
}

export const entries = arrayOf(
  taggedUnion('type', {
    batch: objectOf({ term: isCount, ...BATCH_FIELDS }),
    elected: objectOf({ term: isCount, leader: isString }),
    voters: objectOf({ term: isCount, configuration }),
    expire: objectOf({ term: isCount, lease: isBigint }),
    rebuild: objectOf({ term: isCount, revision: isBigint }),
  }),
)

export const snapshotHead = objectOf({
  index: isCount,
  term: isCount,
  configuration,
  revision: isBigint,
  lastLease: isBigint,
  leases: arrayOf(objectOf([isBigint, isFiniteNumber])),
  keys: isCount,
})

export const snapshotRows = arrayOf(
  objectOf([isString, isBytes, isBigint, isBigint, valueOr(null, isBigint)]),
)
