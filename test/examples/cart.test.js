import assert from 'node:assert/strict'
import { registry } from 'rookery'
import { KvServer } from 'rookery/kv'
import { simulate } from 'rookery/testing'
import { test } from 'uvu'
import { Cart } from '../../build/examples/cart/app.js'

test('a cart ends when it has been idle, and comes back elsewhere with its items', () =>
  simulate({ seed: 1 }, async (sim) => {
    const nodes = await sim.cluster(3)
    for (const node of nodes) await node.start(KvServer)
    const name = ['n', 'g', ['cart', 'guest']]
    const cartOn = (node) => registry.whereOrStart(node, name, Cart, 'guest')
    const cart = await cartOn(nodes[0])
    for (let use = 0; use < 3; use++) {
      await nodes[1].call(cart, 'add', 'tea')
      await sim.advance(20_000)
    }
    assert.ok(nodes[0].isAlive(cart))
    await sim.advance(11_000)
    assert.equal(registry.where(nodes[2], name), undefined)
    assert.deepEqual(await nodes[2].call(await cartOn(nodes[2]), 'list'), new Map([['tea', 3]]))
  }))

test.run()
