// A peer that sends a malformed message loses its connection, before the message has any effect.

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
import { RookeryError } from '../../env/errors.js'
import type { Card } from './member-status.js'
import type { Message } from './messages.js'
import { BATCH_FIELDS, cluster, configuration, entries, snapshotHead } from './schemas.js'

const cardFields = having({
  member: text,
  former: listOf(text),
  disk: flag,
  cluster: or(null, cluster),
  standing: oneOf('alone', 'joining', 'leaderless', 'following', 'leading'),
  founding: flag,
  lasting: flag,
  leaving: oneOf('lead', 'vote', null),
  size: count,
  configuration: or(null, configuration),
  index: count,
  term: count,
  indispensable: flag,
  rebuilding: flag,
} satisfies Record<keyof Card, Shape>)

function isCard(value: unknown): boolean {
  const card = value as Card
  return cardFields(card) && (card.cluster !== null || (card.standing === 'alone' && !card.lasting))
}

const plain = having({})
const question = by('about', { index: plain, readiness: plain, lease: having({ lease: big }) })
const term = count
const round = finite
const notice = having({ term })

const isSound = by('type', {
  card: having({ card: isCard }),
  append: having({
    term,
    round,
    previousIndex: count,
    previousTerm: count,
    entries,
    commit: count,
    beatMs: finite,
    heartbeatMs: or(undefined, finite),
    probe: flag,
  }),
  accepted: having({ term, round, matched: count, synced: count }),
  rejected: having({ term, round, previousIndex: count, hint: count }),
  canvass: having({ term, trial: flag, last: having({ index: count, term }) }),
  vote: having({ term, trial: flag, renewalsMs: finite }),
  outdated: notice,
  succeed: notice,
  snapshot: having({ term, head: snapshotHead }),
  piece: having({ term, piece: bytes }),
  more: notice,
  propose: having({ term, batch: having(BATCH_FIELDS) }),
  ask: having({ term, id: count, question }),
  answer: having({ id: count, value: finite }),
  forget: having({ names: listOf(text), force: flag }),
  forgot: having({ refusal: or(null, text) }),
} satisfies Record<Message['type'], Shape>)

/** Throws if it is malformed. */
export function checkMessage(message: unknown): void {
  if (isSound(message)) return
  throw new RookeryError('badArgument', 'a malformed message was sent to the store')
}
