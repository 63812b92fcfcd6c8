// A manager of transfers, and a teller through which the shell reaches the bank:
//
//   call(['n', 'g', 'teller'], 'open', { name: 'ann', balance: 100 })
//   call(['n', 'g', 'teller'], 'transfer', { from: 'ann', to: 'bob', amount: 30 })

import { type Child, child, defer, defineServer, defineSupervisor } from 'rookery'
import { Manager, operationsClient } from 'rookery/operations'
import { openAccount, readAccount } from './accounts.js'
import { type Order, Transfer } from './transfer.js'

const Teller = defineServer({
  name: 'teller',
  init() {},
  handlers: {
    open: (_state, { name, balance }: { name: string; balance: number }, self) =>
      defer(openAccount(self, name, balance)),
    balance: (_state, name: string, self) =>
      defer(readAccount(self, name).then(({ balance }) => balance)),
    // A caller that got no answer can ask again with the same `once`, and the money moves one time.
    transfer(_state, { once, ...order }: Order & { once?: string }, self) {
      const { submit, result } = operationsClient(self)
      return defer(submit(Transfer, order, { once }).then((id) => result(id)))
    },
  },
})

export function transfers(): Child {
  const children = [
    child(Manager, { operations: [Transfer] }),
    child(Teller, undefined, { name: ['n', 'g', 'teller'] }),
  ]
  return child(defineSupervisor({ name: 'transfers', children }))
}
