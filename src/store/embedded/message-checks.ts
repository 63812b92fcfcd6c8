// A peer that sends a malformed message loses its connection, before the message has any effect.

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
import { RookeryError } from '../../env/errors.js'
import type { Card } from './member-status.js'
import type { Message } from './messages.js'
import { BATCH_FIELDS, cluster, configuration, entries, snapshotHead } from './schemas.js'

const cardFields = objectOf({
  member: isString,
  former: arrayOf(isString),
  disk: isBoolean,
  cluster: valueOr(null, cluster),
  standing: oneOf('alone', 'joining', 'leaderless', 'following', 'leading'),
  founding: isBoolean,
  lasting: isBoolean,
  leaving: oneOf('lead', 'vote', null),
  size: isCount,
  configuration: valueOr(null, configuration),
  index: isCount,
  term: isCount,
  indispensable: isBoolean,
  rebuilding: isBoolean,
} satisfies Record<keyof Card, Shape>)

function isCard(value: unknown): boolean {
  const card = value as Card
  return cardFields(card) && (card.cluster !== null || (card.standing === 'alone' && !card.lasting))
}

const plain = objectOf({})
const question = taggedUnion('about', {
  index: plain,
  readiness: plain,
  lease: objectOf({ lease: isBigint }),
})
const term = isCount
const round = isFiniteNumber
const notice = objectOf({ term })

const isSound = taggedUnion('type', {
  card: objectOf({ card: isCard }),
  append: objectOf({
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
  accepted: objectOf({ term, round, matched: isCount, synced: isCount }),
  rejected: objectOf({ term, round, previousIndex: isCount, hint: isCount }),
  canvass: objectOf({ term, trial: isBoolean, last: objectOf({ index: isCount, term }) }),
  vote: objectOf({ term, trial: isBoolean, renewalsMs: isFiniteNumber }),
  outdated: notice,
  succeed: notice,
  snapshot: objectOf({ term, head: snapshotHead }),
  piece: objectOf({ term, piece: isBytes }),
  more: notice,
  propose: objectOf({ term, batch: objectOf(BATCH_FIELDS) }),
  ask: objectOf({ term, id: isCount, question }),
  answer: objectOf({ id: isCount, value: isFiniteNumber }),
  forget: objectOf({ names: arrayOf(isString), force: isBoolean }),
  forgot: objectOf({ refusal: valueOr(null, isString) }),
} satisfies Record<Message['type'], Shape>)

/** Throws if it is malformed. */
export function checkMessage(message: unknown): void {
  if (isSound(message)) return
  throw new RookeryError('badArgument', 'a malformed message was sent to the store')
}
