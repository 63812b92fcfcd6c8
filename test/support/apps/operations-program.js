// What a node in an OS process of its own needs to run operations.

import { realTime } from '../until.js'
import { noting, untilSplit } from './operations.js'

export { Manager, operationsClient } from 'rookery/operations'
export { flow } from './operations.js'

export const calls = []
export const operation = noting(calls, ['a', 'b'], {
  b: { run: (_data, op) => op.self.sleep(100) },
})
export const split = (node, count) => untilSplit(realTime, node, count)
