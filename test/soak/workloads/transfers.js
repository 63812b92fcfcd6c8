// Each client has accounts of its own, and gives the teller two transfers at a time, again and again
// with the same `once` until it is answered. Then each balance is exactly what the answers make it,
// so the sum of the money never changes.

import assert from 'node:assert/strict'
import { isOutage } from '../outage.js'

const BRANCHES = ['north', 'south']
const HOLDERS = ['ann', 'bob', 'cy']
const OPENING = 100
const DECLINED = /has only|no account nobody/

export function transfers(run) {
  const branches = BRANCHES.map((branch) => ({
    balances: new Map(HOLDERS.map((holder) => [`${branch} ${holder}`, OPENING])),
    unanswered: new Set(),
  }))
  const unopened = new Set(branches.flatMap(({ balances }) => [...balances.keys()]))
  const ended = { succeeded: 0, failed: 0 }
  let orders = 0

  const tell = (node, ...args) =>
    node.evaluate(({ node }, ...args) => node.call(['n', 'g', 'teller'], ...args), ...args)

  function draw({ balances }) {
    const from = run.pick([...balances.keys()])
    const others = [...balances.keys()].filter((name) => name !== from)
    const to = run.rng.random() < 0.1 ? 'nobody' : run.pick(others)
    run.count('transfers: submitted')
    return { from, to, amount: run.rng.between(1, 60), once: `order ${orders++}` }
  }

  async function transfer(node, { balances, unanswered }, order) {
    const { from, to, amount } = order
    let state = 'succeeded'
    try {
      await tell(node, 'transfer', order)
      balances.set(from, balances.get(from) - amount)
      balances.set(to, balances.get(to) + amount)
    } catch (error) {
      if (!DECLINED.test(error.message)) throw error
      state = 'failed'
    }
    unanswered.delete(order)
    ended[state]++
    run.count(`transfers: ${state}`)
  }

  async function finish(node, branch) {
    const tries = [...branch.unanswered].map((order) => transfer(node, branch, order))
    const errors = (await Promise.allSettled(tries)).flatMap(({ reason }) => reason ?? [])
    if (errors.length > 0) throw errors.find((error) => !isOutage(error)) ?? errors[0]
    for (const [name, expected] of branch.balances) {
      const balance = await tell(node, 'balance', name)
      assert.equal(balance, expected, `${name} has ${balance}, and should have ${expected}`)
      run.count('transfers: balances checked')
    }
  }

  return {
    clients: BRANCHES.length,
    everyMs: 700,
    step(node, client) {
      const branch = branches[client]
      if (branch.unanswered.size === 0) branch.unanswered.add(draw(branch)).add(draw(branch))
      return finish(node, branch)
    },
    async audit() {
      const node = run.pick(run.fleet.nodes)
      for (const name of unopened) {
        await tell(node, 'open', { name, balance: OPENING }).catch((error) => {
          if (error.code !== 'taken') throw error
        })
        unopened.delete(name)
      }
      for (const each of run.fleet.nodes) {
        for (const branch of branches) await finish(each, branch)
      }
      const kept = await node.evaluate(async ({ node, operationsClient }) => {
        const counts = { succeeded: 0, failed: 0 }
        for (const { state } of await operationsClient(node).list()) counts[state]++
        return counts
      })
      assert.deepEqual(kept, ended)
    },
  }
}
