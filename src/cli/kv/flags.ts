import type { Level } from '../../kv/index.js'
import { SEEDS_FLAG, SEEDS_USAGE } from '../cluster-flags.js'
import { UsageError } from '../command.js'
import { readConfig } from './config.js'

const LEVELS: readonly Level[] = ['ONE', 'QUORUM', 'ALL']

export const CLIENT_FLAGS = { ...SEEDS_FLAG, config: { type: 'string' } } as const

export const CLIENT_USAGE = `${SEEDS_USAGE}
  --config FILE  or the cluster file that the servers use`

/** A client takes its seeds from the servers' own file too. */
export function whereIsCluster(flags: { seeds?: string[]; config?: string }): { seeds?: string[] } {
  if (flags.config === undefined) return flags
  if (flags.seeds !== undefined) throw new UsageError('give --seeds or --config, not both')
  return { seeds: readConfig(flags.config) }
}

export function levelOf(word: string | undefined, hint = ''): Level | undefined {
  const level = LEVELS.find((known) => known === word?.toUpperCase())
  if (word === undefined || level !== undefined) return level
  throw new UsageError(`${JSON.stringify(word)} is no level: use ${LEVELS.join(', ')}${hint}`)
}
