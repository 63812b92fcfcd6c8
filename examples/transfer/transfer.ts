// Moves money from one account to another. Every step and undo is safe to repeat, so no money is
// made or lost, whichever nodes die on the way.

import { RookeryError } from 'rookery'
import { defineOperation, type Running } from 'rookery/operations'
import { Declined, pay, refund, settle } from './accounts.js'

export interface Order {
  readonly from: string
  readonly to: string
  readonly amount: number
}

function retry(error: unknown, { attempt }: Running): number | undefined {
  const hopeless = error instanceof RookeryError && ['tooLarge', 'badArgument'].includes(error.code)
  return hopeless || error instanceof Declined ? undefined : Math.min(50 * 2 ** attempt, 5000)
}

export const Transfer = defineOperation<Order>({
  name: 'transfer',
  steps: [
    {
      name: 'withdraw',
      run({ from, to, amount }, { self, id }) {
        if (!Number.isSafeInteger(amount) || amount <= 0 || `${from}` === `${to}`) {
          throw new Declined('a transfer needs two accounts and a whole amount from 1 up')
        }
        return pay(self, from, id, -amount)
      },
      retry,
      undo: ({ from }, { self, id }) => refund(self, from, id),
    },
    {
      name: 'deposit',
      run: ({ to, amount }, { self, id }) => pay(self, to, id, amount),
      retry,
    },
    {
      // The payments are committed as done, and never run again, so their marks can go.
      name: 'settle',
      async run({ from, to }, { self, id }) {
        await settle(self, from, id)
        await settle(self, to, id)
      },
      // The deposit has no undo, so from here on the only way is forward.
      retry: () => 1000,
    },
  ],
})
