// Each line under @ts-expect-error must fail to compile, and everything else must compile.

import { child, startNode } from 'rookery'
import { defineOperation, Manager, operationsClient } from 'rookery/operations'

export const Refund = defineOperation<{ amount: number }>({
  name: 'refund',
  steps: [
    {
      name: 'pay',
      // @ts-expect-error: a delay only reads the data
      delay: (data) => data.amount--,
      run: (data) => data.amount--,
    },
  ],
})

const node = await startNode()
child(Manager, { operations: [Refund], concurrency: 4 })
// @ts-expect-error: a manager needs its operations
node.start(Manager)

const { submit, result } = operationsClient(node)
;(await result(await submit(Refund, { amount: 1 }))).amount satisfies number
// @ts-expect-error: that is not its data
submit(Refund, { amount: '1' })
