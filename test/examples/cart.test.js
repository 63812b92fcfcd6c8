import assert from 'node:assert/strict'
import { registry } from 'rookery'
import { KvServer } from 'rookery/kv'
import { simulate } from 'rookery/testing'
import { test } from 'uvu'
import { Cart } from '../../build/examples/cart/app.js'

const NAME = ['n', 'g', ['cart', 'guest']]

test('a cart ends when it has been idle, and comes back elsewhere with its items', () =>
  simulate({ seed: 1 }, async (sim) => {
    const nodes = await sim.cluster(3)
    for (const node of nodes) await node.start(KvServer)
    const cartOn = (node) => registry.whereOrStart(node, NAME, Cart, 'guest')
    const cart = await cartOn(nodes[0])
    for (let use = 0; use < 3; use++) {
      await nodes[1].call(cart, 'add', 'tea')
      await sim.advance(20_000)
    }
    assert.ok(nodes[0].isAlive(cart))
    await sim.advance(11_000)
    assert.equal(registry.where(nodes[2], NAME), undefined)
    assert.deepEqual(await nodes[2].call(await cartOn(nodes[2]), 'list'), new Map([['tea', 3]]))
  }))

test('a write of a former holder that comes late undoes nothing that its successor answered', () =>
  simulate({ seed: 1 }, async (sim) => {
    const [node] = await sim.cluster(1)
    await node.start(KvServer)
    const [former, successor] = [await node.start(Cart, 'guest'), await node.start(Cart, 'guest')]
    await node.call(successor, 'add', 'milk')
    await node.call(former, 'add', 'tea')
    const items = await node.call(successor, 'add', 'milk')
    assert.deepEqual(Object.fromEntries(items), { milk: 2, tea: 1 })
  }))

test.run()
