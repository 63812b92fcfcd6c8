/**
 * The bookkeeping that format 1 stores outside the prefix `bookkeeping/`. Released folders and nodes
 * have it under these names, so `bookkeepingKey` leaves them as they are. Never add to this list.
 */
export const FORMAT_1_BOOKKEEPING = [
  'rebuilds',
  'shared/mark/',
  'state/"rookery.kv"/',
  'state/"rookery/operations"/',
  'ops/1/live/ranges',
  'ops/1/live/full',
]
