import type { Level } from '../../apps/kv/index.js'
import { quote } from '../../env/errors.js'
import { UsageError } from '../command.js'

const LEVELS: readonly Level[] = ['ONE', 'QUORUM', 'ALL']

export function levelOf(word: string | undefined, hint = ''): Level | undefined {
  const level = LEVELS.find((known) => known === word?.toUpperCase())
  if (word === undefined || level !== undefined) return level
  throw new UsageError(`${quote(word)} is no level: use ${LEVELS.join(', ')}${hint}`)
}
