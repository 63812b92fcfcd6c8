// A module for real nodes that are to run the KV store and operations, so that tools have both to show.

import { KvServer, kvClient } from 'rookery/kv'
import { defineOperation, Manager, operationsClient } from 'rookery/operations'

const Transfer = defineOperation({
  name: 'transfer',
  steps: [
    {
      name: 'withdraw',
      run({ amount }) {
        if (amount > 100) throw new Error('<b>no funds')
      },
    },
  ],
})

export async function serve(node) {
  await node.start(KvServer)
  await node.start(Manager, { operations: [Transfer] })
}

/** Two operations succeed, and one fails. */
export async function work(node) {
  await kvClient(node).put('key', 'value', { timeout: 30_000 })
  const operations = operationsClient(node)
  for (const amount of [1, 2, 1000]) {
    await operations.result(await operations.submit(Transfer, { amount })).catch(() => {})
  }
}
