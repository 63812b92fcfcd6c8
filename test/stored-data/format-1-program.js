// The program whose three nodes wrote format-1.tar.gz, and what it stored.

import { defineLeader } from 'rookery'
import { KvServer } from 'rookery/kv'
import { defineOperation, Manager } from 'rookery/operations'
import { CONTENT } from '../apps/kv/fixtures/format-1.js'

export { nextId } from 'rookery/ids'
export { kvClient } from 'rookery/kv'
export { operationsClient } from 'rookery/operations'

/** Values of every type that can be stored, under keys at the edges of what the KV takes. */
export const VALUES = new Map([...CONTENT].filter(([key]) => key !== 'unshared'))

export const Journal = defineLeader({
  name: 'journal',
  initial: { entries: new Map() },
  leaderHandlers: {
    set(draft, [key, value], self) {
      draft.entries.set(key, value)
      self.broadcast(key)
    },
    remove: (draft, key) => draft.entries.delete(key),
    entries: (draft) => draft.entries,
  },
})

/**
 * While `blocked`, an operation stays in the state that its data's `stay` names. Each step adds
 * its name to the data's `trail`.
 */
export function defineOrder(blocked) {
  const stay = (order, state) => blocked && order.stay === state
  const step = (name, more) => ({
    name,
    async run(order, op) {
      if (name === 'ship' && stay(order, 'running')) await op.self.receive()
      if (name === 'ship' && order.fails) {
        throw Object.assign(new RangeError('out of stock'), { stack: 'a stack' })
      }
      order.trail = [...(order.trail ?? []), name]
    },
    async undo(order, op) {
      if (stay(order, 'undoing')) await op.self.receive()
    },
    ...more,
  })
  const delay = (order) => (stay(order, 'submitted') ? 1000 : 0)
  return defineOperation({ name: 'order', steps: [step('pay', { delay }), step('ship')] })
}

export async function serve(node, blocked) {
  await node.start(KvServer)
  await node.start(Manager, { operations: [defineOrder(blocked)], keep: Infinity })
  return node.start(Journal)
}
