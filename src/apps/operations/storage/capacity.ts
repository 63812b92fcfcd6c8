// The limit on the memory that operations take. The primary knows their size, and keeps the key FULL
// in the store while that is over capacity. While no manager runs, submitters check the size and
// write FULL, and the next primary deletes it.

import { deadlineIn, type Runtime } from '../../../kit/index.js'
import type { StoreSession } from '../client/store-session.js'
import type { OperationsCache } from '../manager/cache.js'
import { FULL, OPEN } from './keys.js'
import { costOf } from './record.js'

export const DEFAULT_CAPACITY = 512 * 1024 * 1024
/** An average: a submitter may exit after one submission, so it checks at random and keeps no count. */
const BYTES_BETWEEN_CHECKS = 4 * 1024 * 1024

export async function enforceCapacity(
  runtime: Runtime,
  { watchCache, bytes }: OperationsCache,
  capacity: number,
): Promise<void> {
  const full = bytes > capacity
  const entry = watchCache.get(FULL)
  if (full === (entry !== undefined)) return
  const reason = reasonOf(capacity, 'give the managers a larger capacity or a shorter keep')
  const content = full ? { value: Buffer.from(reason) } : undefined
  if ((await watchCache.compareAndSwap(FULL, entry, content, deadlineIn(runtime))) !== 'applied')
    return
  if (full) runtime.log.warn({ bytes }, `submissions are refused: ${reason}`)
  else runtime.log.info({ bytes }, 'operations can be submitted again')
}

/** A submitter calls this before it stores `record`. The capacity is that of the last primary. */
export async function enforceCapacityWithoutManager(
  session: StoreSession,
  record: Uint8Array,
): Promise<void> {
  if (session.runtime.env.random() * BYTES_BETWEEN_CHECKS >= costOf(record)) return
  const { managers, assignment } = await session.managerTableWithRanges()
  if (managers.length > 0) return
  const capacity = assignment?.capacity ?? DEFAULT_CAPACITY
  let bytes = 0
  for (const { value } of (await session.list(OPEN)).values()) bytes += costOf(value)
  if (bytes <= capacity) return
  const value = Buffer.from(reasonOf(capacity, 'start a manager'))
  await session.write({ when: [], apply: [{ type: 'put', key: FULL, value }] })
}

function reasonOf(capacity: number, remedy: string): string {
  return `the operations that are kept take more than their capacity of ${capacity} bytes; ${remedy}`
}
