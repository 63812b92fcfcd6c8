// The bound on what operations take. The primary knows their size, and bars submissions while it is
// over capacity. While there is no manager, submitters do that, and the next primary lifts the bar.

import { deadlineIn, type Runtime } from '../../../kit/index.js'
import type { Inquiry } from '../client/store-session.js'
import type { Ledger } from '../manager/cache.js'
import { FULL, OPEN, RANGES } from './keys.js'
import { costOf } from './record.js'

export const DEFAULT_CAPACITY = 512 * 1024 * 1024
/** On average over all submitters, which keep no count since they may live for one submission. */
const BYTES_BETWEEN_LOOKS = 4 * 1024 * 1024

/** For the primary. */
export async function reviewCapacity(
  runtime: Runtime,
  { mirror, bytes }: Ledger,
  capacity: number,
): Promise<void> {
  const full = bytes > capacity
  const bar = mirror.get(FULL)
  if (full === (bar !== undefined)) return
  const reason = reasonOf(capacity, 'give the managers a larger capacity or a shorter keep')
  const content = full ? { value: Buffer.from(reason) } : undefined
  if ((await mirror.swap(FULL, bar, content, deadlineIn(runtime))) !== 'applied') return
  if (full) runtime.log.warn({ bytes }, `submissions are refused: ${reason}`)
  else runtime.log.info({ bytes }, 'operations can be submitted again')
}

/** For a submitter, before it stores `record`. The capacity is that of the last primary. */
export async function reviewUnmanaged(inquiry: Inquiry, record: Uint8Array): Promise<void> {
  if (inquiry.runtime.env.random() * BYTES_BETWEEN_LOOKS >= costOf(record)) return
  const { members, split } = await inquiry.roster((await inquiry.read([RANGES])).found[0])
  if (members.length > 0) return
  const capacity = split?.capacity ?? DEFAULT_CAPACITY
  let bytes = 0
  for (const { value } of (await inquiry.list(OPEN)).values()) bytes += costOf(value)
  if (bytes <= capacity) return
  const value = Buffer.from(reasonOf(capacity, 'start a manager'))
  await inquiry.write({ when: [], apply: [{ type: 'put', key: FULL, value }] })
}

function reasonOf(capacity: number, remedy: string): string {
  return `the operations that are kept take more than their capacity of ${capacity} bytes; ${remedy}`
}
