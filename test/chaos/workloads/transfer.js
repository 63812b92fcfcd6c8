// Transfers between a few accounts in the KV store, some of which are declined. The total, with the
// money that is under way, never changes. In the end each balance is what the transfers that
// succeeded make it.

import assert from 'node:assert/strict'
import { isDeepStrictEqual } from 'node:util'
import { KvServer } from 'rookery/kv'
import { Manager, operationsClient } from 'rookery/operations'
import {
  Declined,
  keyOf,
  openAccount,
  readAccount,
} from '../../../build/examples/transfer/accounts.js'
import { Transfer } from '../../../build/examples/transfer/transfer.js'
import { rangeOf } from '../../support/apps/kv.js'
import { untilEqual } from '../../support/until.js'
import { drawKvOptions } from '../options.js'

const NAMES = ['ann', 'bob', 'cy']
const OPENING = 100
/** 'refused' is a full disk. */
const KV_FAILURES = ['noQuorum', 'unknownOutcome', 'refused']

export default {
  needsDisk: true,
  create(chaos) {
    const unopened = new Set(NAMES)
    const mayBeLost = () => NAMES.some((name) => chaos.lossyRanges.has(rangeOf(keyOf(name))))

    async function open(context) {
      for (const name of unopened) {
        const opening = openAccount(context, name, OPENING)
        const { code } = await chaos.outcome(opening, 'taken', ...KV_FAILURES)
        if (code === undefined || code === 'taken') unopened.delete(name)
      }
    }

    async function transfer(self) {
      const [from, to] = chaos.shuffled(NAMES)
      const order = { from, to: chaos.chance(0.2) ? 'nobody' : to, amount: chaos.between(1, 80) }
      await chaos.outcome(
        operationsClient(self).submit(Transfer, order),
        'noQuorum',
        'unknownOutcome',
      )
    }

    /** Two reads that agree are the accounts at one moment. */
    async function audit(context) {
      const read = () => Promise.all(NAMES.map((name) => readAccount(context, name)))
      let accounts
      try {
        accounts = await read()
        if (!isDeepStrictEqual(await read(), accounts) || mayBeLost()) return accounts
      } catch (error) {
        if (error instanceof Declined && mayBeLost()) return undefined
        throw error
      }
      const marks = accounts.flatMap((account) => Object.entries(account.marks))
      const deposited = new Set(marks.filter(([, amount]) => amount > 0).map(([id]) => id))
      const underWay = marks.filter(([id]) => !deposited.has(id)).map(([, amount]) => -amount)
      const money = [...accounts.map(({ balance }) => balance), ...underWay]
      const total = money.reduce((sum, amount) => sum + amount)
      assert.equal(total, NAMES.length * OPENING, 'the total has changed')
      chaos.count('transfer: audits')
      return accounts
    }

    async function serve(node) {
      await node.start(Manager, { operations: [Transfer], concurrency: chaos.pick([2, 100]) })
      // Another workload of the seed may run the KV store.
      await node.sleep(1)
      if (!node.processes().some(({ label }) => label === 'kv')) {
        await node.start(KvServer, drawKvOptions(chaos))
      }
    }

    return {
      async started(node) {
        chaos.loop(node, 'transfers', 600 * chaos.names.length, (self) =>
          unopened.size > 0 ? open(self) : transfer(self),
        )
        chaos.loop(node, 'audits', 1000 * chaos.names.length, async (self) => {
          if (unopened.size === 0) await chaos.outcome(audit(self), ...KV_FAILURES)
        })
        await serve(node)
      },
      async settle() {
        const [node] = chaos.nodes()
        const client = operationsClient(node)
        const transfers = async (...states) =>
          (await client.list({ states })).filter(({ name }) => name === Transfer.name)
        const timeLimit = { within: 180_000, every: 500 }
        const left = async () => {
          // A transfer cannot be settled or refunded without its accounts.
          if (mayBeLost()) for (const name of NAMES) unopened.add(name)
          await open(node)
          return [...unopened, ...(await transfers('submitted', 'running', 'undoing'))]
        }
        await untilEqual(chaos.sim, left, [], timeLimit)
        const expected = Object.fromEntries(NAMES.map((name) => [name, OPENING]))
        for (const { id } of await transfers('succeeded')) {
          const { from, to, amount } = await client.result(id)
          expected[from] -= amount
          expected[to] += amount
          chaos.count('transfer: succeeded')
        }
        for (const { step } of await transfers('failed')) chaos.count(`transfer: failed in ${step}`)
        const accounts = await audit(node)
        if (mayBeLost()) return chaos.count('transfer: an account was given up by force')
        assert.deepEqual(
          accounts.map(({ balance, marks }) => [balance, marks]),
          NAMES.map((name) => [expected[name], {}]),
        )
      },
    }
  },
}
