// What counts as data when two clusters meet: every key without a lease, but for the bookkeeping
// that a cluster makes anew when it needs it.

/** Counts the rebuilds, so that those who keep counters can move them past what was lost. */
export const REBUILDS_KEY = 'rebuilds'
/** Stands for the data that nodes keep outside the store. */
export const DATA_KEY = 'data'

const BOOKKEEPING = [
  REBUILDS_KEY,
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
