// Delaying one transaction of a node, so that a test can act while it is under way.

import { RookeryError } from 'rookery'
import { limitOn, storeOf } from './embedded-store.js'

/**
 * Holds up the node's next transaction that begins by writing a key with this prefix: the `part`
 * 'write' before the store sees it, or its 'answer' afterwards. Resolves with the way to let it go,
 * which may be given a rejected promise to fail the transaction with.
 */
export function holdUp(node, prefix, part) {
  const store = storeOf(node)
  const transact = store.transact.bind(store)
  return new Promise((held) => {
    store.transact = async (transaction, limit) => {
      const [first] = transaction.apply
      if (first?.type === 'get' || !first?.key.startsWith(prefix))
        return transact(transaction, limit)
      store.transact = transact
      if (part === 'write') await new Promise(held)
      const outcome = await transact(transaction, limit)
      if (part === 'answer') await new Promise(held)
      return outcome
    }
  })
}

/** Sends each of the node's transactions that write under this prefix twice. Returns the second outcomes. */
export function duplicate(node, prefix) {
  const store = storeOf(node)
  const transact = store.transact.bind(store)
  const outcomes = []
  store.transact = async (transaction, limit) => {
    const outcome = await transact(transaction, limit)
    const [first] = transaction.apply
    if (first?.type === 'put' && first.key.startsWith(prefix)) {
      outcomes.push(await transact(transaction, limit))
    }
    return outcome
  }
  return outcomes
}

/** The error of a transaction that was sent, and whose answer did not come. */
export const lostAnswer = () => new RookeryError('unknownOutcome', 'the answer was lost')

/** The error of a transaction that was not sent. */
export const noQuorum = () => new RookeryError('noQuorum', 'no majority answered')

export function deleteKey(node, key) {
  return storeOf(node).transact({ when: [], apply: [{ type: 'delete', key }] }, limitOn(node))
}
