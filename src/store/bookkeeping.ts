// Which keys are data. A cluster whose store has data is never merged into another, which would
// drop it. Every key without a lease is data, except bookkeeping: keys that their owner writes
// again when they are missing. The key's name alone decides, so every node comes to the same answer
// for any log entry, whichever applications it has loaded.

const BOOKKEEPING = 'bookkeeping/'
const BOOKKEEPING_PREFIXES = [
  BOOKKEEPING,
  // Released folders and nodes have their bookkeeping under these names. Never add to them.
  'rebuilds',
  'shared/mark/',
  'state/"rookery.kv"/',
  'state/"rookery/operations"/',
  'ops/1/live/ranges',
  'ops/1/live/full',
]

/** Stands for the data that nodes keep outside the store: see `Store.markHasData`. */
export const HAS_DATA_KEY = 'data'

/** Declares that a key or prefix is not data. Returns the name under which to store it. */
export function bookkeepingKey(key: string): string {
  return isData(key) ? BOOKKEEPING + key : key
}

/** Whether `key`, which must have no lease, is data rather than bookkeeping. */
export function isData(key: string): boolean {
  return !BOOKKEEPING_PREFIXES.some((prefix) => key.startsWith(prefix))
}
