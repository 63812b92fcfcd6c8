// What counts as data when two clusters meet: every key without a lease, but for the bookkeeping
// that a cluster makes anew when it needs it.

import { GENERATION_KEY } from './generation.js'

/** Stands for the data that nodes keep outside the store. */
export const HAS_DATA_KEY = 'data'

const BOOKKEEPING = [
  GENERATION_KEY,
  'shared/mark/',
  'state/"rookery.kv"/',
  'state/"rookery/operations"/',
  'ops/1/live/ranges',
  'ops/1/live/full',
]

/** For a key without a lease. */
export function isData(key: string): boolean {
  return !BOOKKEEPING.some((prefix) => key.startsWith(prefix))
}
