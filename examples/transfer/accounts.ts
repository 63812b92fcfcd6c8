// Accounts in the KV store. A payment changes the balance and leaves its mark in one
// compare-and-set, so a second attempt finds the mark and does nothing.

import { type Context, RookeryError } from 'rookery'
import { kvClient } from 'rookery/kv'

export interface Account {
  readonly balance: number
  /** What the transfers that are under way have added to the balance, by their ids. */
  readonly marks: Readonly<Record<string, number>>
  /** No account is ever the same twice, so the write of an attempt that was overtaken fails. */
  readonly version: number
}

type Change = Partial<Omit<Account, 'version'>>

/** A definite no. Any other error may have left a payment behind, and is worth another attempt. */
export class Declined extends Error {}

export const keyOf = (name: string): string => `account/${name}`

/** Rejects with 'taken' if the account exists. */
export async function openAccount(ctx: Context, name: string, balance: number): Promise<void> {
  if (typeof name !== 'string' || !Number.isSafeInteger(balance) || balance < 0) {
    throw new Declined('an account needs a name and a whole balance from 0 up')
  }
  await kvClient<Account>(ctx).insert(keyOf(name), { balance, marks: {}, version: 0 })
}

export async function readAccount(ctx: Context, name: string): Promise<Account> {
  const account = await kvClient<Account>(ctx).get(keyOf(name))
  if (account === undefined) throw new Declined(`there is no account ${name}`)
  return account
}

/** Adds `amount`, which is negative for a withdrawal, unless transfer `id` has done so. */
export function pay(ctx: Context, name: string, id: bigint, amount: number): Promise<void> {
  return change(ctx, name, ({ balance, marks }) => {
    // The mark comes first: the balance may be low because an earlier attempt took the money.
    if (`${id}` in marks) return undefined
    if (balance + amount < 0) throw new Declined(`${name} has only ${balance}`)
    return { balance: balance + amount, marks: { ...marks, [`${id}`]: amount } }
  })
}

/** Takes the payment back, if its mark is still there. */
export function refund(ctx: Context, name: string, id: bigint): Promise<void> {
  return change(ctx, name, ({ balance, marks: { [`${id}`]: amount, ...marks } }) =>
    amount === undefined ? undefined : { balance: balance - amount, marks },
  )
}

/** Keeps the payment, and drops its mark. */
export function settle(ctx: Context, name: string, id: bigint): Promise<void> {
  return change(ctx, name, ({ marks: { [`${id}`]: amount, ...marks } }) =>
    amount === undefined ? undefined : { marks },
  )
}

async function change(
  ctx: Context,
  name: string,
  decide: (account: Account) => Change | undefined,
): Promise<void> {
  for (;;) {
    const account = await readAccount(ctx, name)
    const changed = decide(account)
    if (changed === undefined) return
    try {
      const next = { ...account, ...changed, version: account.version + 1 }
      return await kvClient<Account>(ctx).update(keyOf(name), account, next)
    } catch (error) {
      if (!(error instanceof RookeryError && error.code === 'mismatch')) throw error
    }
  }
}
