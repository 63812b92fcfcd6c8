// The deduplication table (Raft's client sessions): the receipts that clients may not have read
// yet. It is stored with the state, so a client that has missed commits can still tell which of its
// calls were applied, and with what result.
//
// Each call says up to which commit its client has read, which retires the receipts up to there.
// The table is bounded, and records whose receipts it has dropped. Its field names are stored.

import type { ProcessId } from '../../actor/pid.js'
import { encodeValue } from '../../codec/codec.js'

const KEPT_BYTES = 64 * 1024
const KEPT_CLIENTS = 256

/** 'deferred': the call was applied, and its result follows in a reply of its own. */
export type ReplyStatus = 'resolved' | 'rejected' | 'deferred'

/** Tells a client that its call was applied, and with what result. */
export type Receipt = readonly [
  client: ProcessId,
  call: number,
  status: ReplyStatus,
  value: unknown,
  /** The last commit that the client had read when it sent the call. */
  read: number,
]

interface ClientReceipts {
  /** By commit, oldest first. */
  unread: { readonly index: number; readonly receipts: Receipt[] }[]
  /** The last commit with a receipt for this client. */
  latest: number
  /** The last commit whose receipt for this client was dropped unread. */
  dropped: number
}

export interface ReceiptTable {
  readonly accounts: Map<ProcessId, ClientReceipts>
  /** The last commit with a receipt for a client that was dropped from `accounts`. */
  dropped: number
}

export function noReceipts(): ReceiptTable {
  return { accounts: new Map(), dropped: 0 }
}

export function keepReceipt(table: ReceiptTable, index: number, receipt: Receipt): void {
  const [client, , , , read] = receipt
  let account = table.accounts.get(client)
  if (account === undefined) {
    account = { unread: [], latest: 0, dropped: table.dropped }
    table.accounts.set(client, account)
  }
  const { unread } = account
  while (unread[0] !== undefined && unread[0].index <= read) unread.shift()
  const last = unread.at(-1)
  if (last?.index === index) last.receipts.push(receipt)
  else unread.push({ index, receipts: [receipt] })
  account.latest = index
}

/** Cuts the table down to its bounds. The clients that called last are kept first. */
export function trimReceipts(table: ReceiptTable): void {
  const newestFirst = [...table.accounts].sort(([, one], [, other]) => other.latest - one.latest)
  for (const [client, { latest }] of newestFirst.splice(KEPT_CLIENTS)) {
    table.accounts.delete(client)
    table.dropped = Math.max(table.dropped, latest)
  }
  let room = KEPT_BYTES
  for (const [, account] of newestFirst) {
    const { length } = encodeValue(account.unread)
    if (length <= room) room -= length
    else Object.assign(account, { unread: [], dropped: account.latest })
  }
}

/** A client's receipts after the commit `read`, and whether none of those has been dropped. */
export function receiptsAfter(
  { accounts, dropped }: ReceiptTable,
  client: ProcessId,
  read: number,
): { receipts: Receipt[]; complete: boolean } {
  const account = accounts.get(client) ?? { unread: [], dropped }
  return {
    receipts: account.unread.flatMap(({ index, receipts }) => (index > read ? receipts : [])),
    complete: account.dropped <= read,
  }
}
