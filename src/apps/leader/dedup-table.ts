// The receipts that their couriers may not have read yet. They are part of each snapshot, so an
// instance that catches up from one can still tell which of its calls were applied.
//
// Each call says how far its instance had read the log, which retires the receipts up to there.
// What does not fit into a snapshot is dropped, and the snapshot says whose receipts those were.

import { encodeValue, type ProcessId } from '../../kit/index.js'
import type { Outcome } from './messages.js'

const KEPT_BYTES = 64 * 1024
const KEPT_COURIERS = 256

/** Tells the courier that made a call that it was applied, and with what result. */
export type Receipt = readonly [
  courier: ProcessId,
  call: number,
  outcome: Outcome,
  value: unknown,
  /** The last commit that the courier's instance had read when it sent the call. */
  read: number,
]

interface Account {
  /** Oldest first. */
  unread: { readonly index: number; readonly receipts: Receipt[] }[]
  /** The last commit with a receipt. */
  latest: number
  /** The last commit with a receipt that was dropped. */
  dropped: number
}

export interface Receipts {
  readonly accounts: Map<ProcessId, Account>
  /** The last commit with a receipt of a courier whose account was dropped. */
  dropped: number
}

export function noReceipts(): Receipts {
  return { accounts: new Map(), dropped: 0 }
}

export function keepReceipt(
  { accounts, dropped }: Receipts,
  index: number,
  receipt: Receipt,
): void {
  const [courier, , , , read] = receipt
  let account = accounts.get(courier)
  if (account === undefined) {
    account = { unread: [], latest: 0, dropped }
    accounts.set(courier, account)
  }
  const { unread } = account
  while (unread[0] !== undefined && unread[0].index <= read) unread.shift()
  const last = unread.at(-1)
  if (last?.index === index) last.receipts.push(receipt)
  else unread.push({ index, receipts: [receipt] })
  account.latest = index
}

/** Makes them fit into a snapshot. The couriers that were heard from last come first. */
export function trimReceipts(receipts: Receipts): void {
  const newestFirst = [...receipts.accounts].sort(([, one], [, other]) => other.latest - one.latest)
  for (const [courier, { latest }] of newestFirst.splice(KEPT_COURIERS)) {
    receipts.accounts.delete(courier)
    receipts.dropped = Math.max(receipts.dropped, latest)
  }
  let room = KEPT_BYTES
  for (const [, account] of newestFirst) {
    const { length } = encodeValue(account.unread)
    if (length <= room) room -= length
    else Object.assign(account, { unread: [], dropped: account.latest })
  }
}

/** A courier's receipts after the commit `read`, and whether those are all that there were. */
export function receiptsAfter(
  { accounts, dropped }: Receipts,
  courier: ProcessId,
  read: number,
): { receipts: Receipt[]; complete: boolean } {
  const account = accounts.get(courier) ?? { unread: [], dropped }
  return {
    receipts: account.unread.flatMap(({ index, receipts }) => (index > read ? receipts : [])),
    complete: account.dropped <= read,
  }
}
