// Checks of the messages that any peer may send and that are acted on later, when a failure could
// no longer be blamed on the sender. A bad batch in the log would stop every node, at every start.

import { RookeryError } from '../../env/errors.js'
import { blankCard, type Card } from './card.js'
import {
  type Command,
  decodeCommands,
  GRANT,
  PUT,
  REVOKE,
  type Step,
  TRANSACT,
} from './commands.js'
import type { Voter } from './configuration.js'
import type { Batch } from './log.js'
import type { Message } from './messages.js'

const BLANK = Object.entries(blankCard({ member: '', former: [] }, false))

/** Throws if it is malformed. */
export function checkMessage(message: Message): void {
  if (isSound(message)) return
  throw new RookeryError('badArgument', `a malformed '${message.type}' was sent to the store`)
}

function isSound(message: Message): boolean {
  switch (message.type) {
    case 'card':
      return isCard(message.card)
    case 'propose':
      return isBatch(message.batch)
    case 'ask':
      return isText(message.question.about)
    case 'forget':
      return message.names.every(isText)
    case 'answer':
    case 'forgot':
      return true
    default:
      return Number.isSafeInteger(message.term)
  }
}

function isText(value: unknown): boolean {
  return typeof value === 'string'
}

function isCard(card: Card): boolean {
  const { cluster, configuration, standing } = card
  return (
    BLANK.every(
      ([key, blank]) => blank === null || typeof card[key as keyof Card] === typeof blank,
    ) &&
    card.former.every(isText) &&
    (cluster === null ? standing === 'alone' && !card.lasting : isText(cluster.id)) &&
    (configuration === null ||
      [...configuration.voters, ...(configuration.outgoing ?? [])].every(isVoter))
  )
}

function isVoter({ id, name }: Voter): boolean {
  return isText(id) && isText(name)
}

function isBatch(batch: Batch): boolean {
  const { type, commands } = batch
  return type === 'batch' && !('term' in batch) && decodeCommands(commands).every(isCommand)
}

function isCommand(command: Command): boolean {
  if (command[0] === GRANT) return Number.isFinite(command[1])
  if (command[0] === REVOKE) return typeof command[1] === 'bigint'
  const [type, when, apply, otherwise] = command
  return (
    type === TRANSACT &&
    when.every(([key]) => isText(key)) &&
    apply.every(isStep) &&
    otherwise.every(isStep)
  )
}

function isStep(step: Step): boolean {
  return isText(step[1]) && (step[0] !== PUT || step[2] instanceof Uint8Array)
}
