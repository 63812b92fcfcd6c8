// Checks what comes from a peer or from the disk, on arrival. Later a failure could not be traced
// to its source, and a malformed batch in the log would stop every node at every start.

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
import { RookeryError } from '../../env/errors.js'
import { Msg } from '../../raft/messages.js'
import type { PeerStatus } from './member-status.js'
import { type StoreMessage, StoreMsg } from './messages.js'
import { DELETE, GET, GRANT, MODIFIED, PUT, REVOKE, TRANSACT } from './state/commands.js'

const term = isCount
const position = { index: isCount, term }
const address = valueOr(null, isString)
const voters = arrayOf(objectOf({ id: isString, name: isString, address, disk: isBoolean }))

const configuration = objectOf({
  voters,
  outgoing: valueOr(undefined, voters),
  founders: valueOr(undefined, isCount),
})

const cluster = objectOf({
  id: isString,
  origin: isString,
  rebuilds: isCount,
  founded: isFiniteNumber,
})

const lease = valueOr(null, isBigint)
const keyed = objectOf({ 1: isString })
const put = objectOf({ 1: isString, 2: isBytes, 3: lease })
const ops = arrayOf(taggedUnion(0, { [PUT]: put, [DELETE]: keyed, [GET]: keyed }))
const compares = arrayOf(objectOf([isString, oneOf(MODIFIED), isBigint]))
const commands = arrayOf(
  taggedUnion(0, {
    [TRANSACT]: objectOf({ 1: compares, 2: ops, 3: ops }),
    [GRANT]: objectOf({ 1: isFiniteNumber }),
    [REVOKE]: objectOf({ 1: isBigint }),
  }),
)

const batchFields: Record<string, Shape> = {
  type: oneOf('batch'),
  from: isString,
  sequence: isCount,
  commands: (value) => isBytes(value) && commands(unpackTokens(value as Uint8Array)),
}

const entries = arrayOf(
  taggedUnion('type', {
    batch: objectOf({ term, ...batchFields }),
    elected: objectOf({ term, leader: isString }),
    voters: objectOf({ term, configuration }),
    expire: objectOf({ term, lease: isBigint }),
    rebuild: objectOf({ term, revision: isBigint }),
  }),
)

const identity = { member: isString, former: arrayOf(isString), cluster: valueOr(null, cluster) }

export const isManifest = objectOf({ ...identity, number: isCount })

const vote = valueOr(null, isString)
export const isWalRecord = objectOf({ term, vote, commit: isCount, after: isCount, entries })

export const isSnapshotHead = objectOf({
  ...position,
  configuration,
  revision: isBigint,
  lastLease: isBigint,
  leases: arrayOf(objectOf([isBigint, isFiniteNumber])),
  keys: isCount,
})

export const isSnapshotRows = arrayOf(objectOf([isString, isBytes, isBigint, isBigint, lease]))

const statusFields = objectOf({
  ...identity,
  disk: isBoolean,
  standing: oneOf('alone', 'joining', 'leaderless', 'following', 'leading'),
  founding: isBoolean,
  lasting: isBoolean,
  leaving: oneOf('lead', 'vote', null),
  size: isCount,
  configuration: valueOr(null, configuration),
  ...position,
  indispensable: isBoolean,
  rebuilding: isBoolean,
} satisfies Record<keyof PeerStatus, Shape>)

function isStatus(value: unknown): boolean {
  if (!statusFields(value)) return false
  const { cluster, standing, lasting } = value as PeerStatus
  return cluster !== null || (standing === 'alone' && !lasting)
}

const query = taggedUnion('about', {
  index: objectOf({}),
  readiness: objectOf({}),
  lease: objectOf({ lease: isBigint }),
})
const round = isFiniteNumber

const isMessage = taggedUnion('type', {
  [Msg.AppendEntries]: objectOf({
    term,
    round,
    previousIndex: isCount,
    previousTerm: isCount,
    entries,
    commit: isCount,
    beatMs: isFiniteNumber,
    heartbeatMs: valueOr(undefined, isFiniteNumber),
    probe: isBoolean,
  }),
  [Msg.AppendResponse]: objectOf({ term, round, matched: isCount, synced: isCount }),
  [Msg.AppendRejection]: objectOf({ term, round, previousIndex: isCount, hint: isCount }),
  [Msg.RequestVote]: objectOf({ term, trial: isBoolean, last: objectOf(position) }),
  [Msg.VoteResponse]: objectOf({ term, trial: isBoolean, renewalsMs: isFiniteNumber }),
  [Msg.StaleTerm]: objectOf({ term }),
  [Msg.TimeoutNow]: objectOf({ term }),
  [StoreMsg.Status]: objectOf({ card: isStatus }),
  [StoreMsg.InstallSnapshot]: objectOf({ term, head: isSnapshotHead }),
  [StoreMsg.Chunk]: objectOf({ term, piece: isBytes }),
  [StoreMsg.ChunkAck]: objectOf({ term }),
  [StoreMsg.Propose]: objectOf({ term, batch: objectOf(batchFields) }),
  [StoreMsg.Query]: objectOf({ term, id: isCount, question: query }),
  [StoreMsg.QueryResponse]: objectOf({ id: isCount, value: isFiniteNumber }),
  [StoreMsg.ForgetRequest]: objectOf({ names: arrayOf(isString), force: isBoolean }),
  [StoreMsg.ForgetResponse]: objectOf({ refusal: valueOr(null, isString) }),
} satisfies Record<StoreMessage['type'], Shape>)

/** Throws if the message is malformed, which closes the sender's connection. */
export function checkMessage(message: unknown): void {
  if (isMessage(message)) return
  throw new RookeryError('badArgument', 'a malformed message was sent to the store')
}
