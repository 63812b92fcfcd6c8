import assert from 'node:assert/strict'
import { defineSupervisor, registry } from 'rookery'
import { KvServer } from 'rookery/kv'
import { operationsClient } from 'rookery/operations'
import { test } from 'uvu'
import { pay, readAccount, refund } from '../../build/examples/transfer/accounts.js'
import { transfers } from '../../build/examples/transfer/app.js'
import { Transfer } from '../../build/examples/transfer/transfer.js'
import { overSeeds } from '../support/embedded-store.js'

const TELLER = ['n', 'g', 'teller']

function atTheBank(seeds, body) {
  return overSeeds(seeds, async (sim) => {
    const nodes = await sim.cluster(3)
    await Promise.all(nodes.map((node) => node.start(KvServer)))
    for (const node of nodes) await node.start(defineSupervisor({ children: [transfers()] }))
    const [node] = nodes
    await registry.waitFor(node, TELLER)
    for (const name of ['ann', 'bob']) await node.call(TELLER, 'open', { name, balance: 100 })
    const balances = () =>
      Promise.all(['ann', 'bob'].map(async (name) => (await readAccount(node, name)).balance))
    await body({ sim, nodes, node, balances })
  })
}

test(
  'the teller moves money, and a transfer that is declined leaves it where it was',
  atTheBank(1, async ({ node, balances }) => {
    const transfer = (to, amount) => node.call(TELLER, 'transfer', { from: 'ann', to, amount })
    await transfer('bob', 30)
    await assert.rejects(transfer('bob', 71), /ann has only 70/)
    await assert.rejects(transfer('nobody', 10), /no account nobody/)
    await assert.rejects(transfer('bob', -5), /whole amount/)
    await assert.rejects(transfer('x'.repeat(2000), 10), { code: 'tooLarge' })
    await assert.rejects(transfer(['ann'], 10), /two accounts/)
    assert.deepEqual(await balances(), [70, 130])
    assert.equal(await node.call(TELLER, 'balance', 'bob'), 130)
  }),
)

test(
  'an order that is given twice with one `once` moves the money one time',
  atTheBank(1, async ({ node, balances }) => {
    const order = { from: 'ann', to: 'bob', amount: 30, once: 'order 1' }
    await node.call(TELLER, 'transfer', order)
    await node.call(TELLER, 'transfer', order)
    assert.deepEqual(await balances(), [70, 130])
  }),
)

test(
  'an account opens only with a name and a whole balance',
  atTheBank(1, async ({ node }) => {
    for (const account of [{ name: 'cy', balance: '100' }, { name: 'cy' }, { balance: 1 }]) {
      await assert.rejects(node.call(TELLER, 'open', account), /a name and a whole balance/)
    }
  }),
)

test(
  'a payment or a refund that runs twice counts once, also if it empties the account',
  atTheBank(1, async ({ node, balances }) => {
    await Promise.all([pay(node, 'ann', 1n, -100), pay(node, 'ann', 1n, -100)])
    assert.deepEqual(await balances(), [0, 100])
    await Promise.all([refund(node, 'ann', 1n), refund(node, 'ann', 1n)])
    assert.deepEqual(await balances(), [100, 100])
  }),
)

test(
  'every transfer counts once when a node dies among them',
  atTheBank(5, async ({ sim, nodes, node, balances }) => {
    const { submit, result } = operationsClient(node)
    const order = { from: 'ann', to: 'bob', amount: 7 }
    const ids = await Promise.all(Array.from({ length: 9 }, () => submit(Transfer, order)))
    await sim.advance(sim.random() * 200)
    sim.crash(nodes[1])
    await Promise.all(ids.map((id) => result(id)))
    assert.deepEqual(await balances(), [37, 163])
  }),
)

test.run()
