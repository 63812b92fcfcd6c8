// The bound on what operations take. The primary knows their size, and bars submissions while it is
// over capacity. While there is no manager, submitters do that, and the next primary lifts the bar.

import { deadlineIn, type Runtime } from '../../../kit/index.js'
import type { StoreSession } from '../client/store-session.js'
import type { OperationsCache } from '../manager/cache.js'
import { FULL, OPEN, RANGES } from './keys.js'
import { costOf } from './record.js'

export const DEFAULT_CAPACITY = 512 * 1024 * 1024
/** On average over all submitters, which keep no count since they may live for one submission. */
const BYTES_BETWEEN_CHECKS = 4 * 1024 * 1024

/** For the primary. */
export async function enforceCapacity(
  runtime: Runtime,
  { watchCache, bytes }: OperationsCache,
  capacity: number,
): Promise<void> {
  const full = bytes > capacity
  const bar = watchCache.get(FULL)
  if (full === (bar !== undefined)) return
  const reason = reasonOf(capacity, 'give the managers a larger capacity or a shorter keep')
  const content = full ? { value: Buffer.from(reason) } : undefined
  if ((await watchCache.compareAndSwap(FULL, bar, content, deadlineIn(runtime))) !== 'applied')
    return
  if (full) runtime.log.warn({ bytes }, `submissions are refused: ${reason}`)
  else runtime.log.info({ bytes }, 'operations can be submitted again')
}

/** For a submitter, before it stores `record`. The capacity is that of the last primary. */
export async function enforceCapacityWithoutManager(
  session: StoreSession,
  record: Uint8Array,
): Promise<void> {
  if (session.runtime.env.random() * BYTES_BETWEEN_CHECKS >= costOf(record)) return
  const { members, split } = await session.managerTable((await session.read([RANGES])).found[0])
  if (members.length > 0) return
  const capacity = split?.capacity ?? DEFAULT_CAPACITY
  let bytes = 0
  for (const { value } of (await session.list(OPEN)).values()) bytes += costOf(value)
  if (bytes <= capacity) return
  const value = Buffer.from(reasonOf(capacity, 'start a manager'))
  await session.write({ when: [], apply: [{ type: 'put', key: FULL, value }] })
}

function reasonOf(capacity: number, remedy: string): string {
  return `the operations that are kept take more than their capacity of ${capacity} bytes; ${remedy}`
}
