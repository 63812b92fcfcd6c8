// The shapes of what comes from a peer or a disk and is acted on later, when a failure could no
// longer be blamed on its source. A bad batch in the log would stop every node, at every start.

import {
  big,
  by,
  bytes,
  count,
  finite,
  flag,
  having,
  listOf,
  oneOf,
  or,
  type Shape,
  text,
} from '../../codec/schema.js'
import { unpackTokens } from '../../codec/tokens.js'
import { CREATED, DELETE, GET, GRANT, MODIFIED, PUT, REVOKE, TRANSACT } from './state/commands.js'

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
