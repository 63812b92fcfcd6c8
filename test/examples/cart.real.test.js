import assert from 'node:assert/strict'
import { test } from 'uvu'
import { withExampleCluster } from '../support/example-cluster.js'
import { realTime, until } from '../support/until.js'

test('a cart is shared by all nodes, and outlives the node that it ran on', () =>
  withExampleCluster(async ({ nodes, shops: [first, second] }) => {
    const ask = async (shop, method, path) => {
      const response = await fetch(`http://${shop}/${path}`, { method })
      return [response.status, await response.json()]
    }

    assert.deepEqual(await ask(first, 'POST', 'guest/milk'), [200, { milk: 1 }])
    await Promise.all([first, second, first, second].map((shop) => ask(shop, 'POST', 'guest/tea')))
    assert.deepEqual(await ask(second, 'DELETE', 'guest/milk'), [200, { tea: 4 }])
    assert.equal((await ask(second, 'PUT', 'guest'))[0], 404)

    process.kill(nodes[0].pid, 'SIGKILL')
    const answered = async () => {
      const [status, items] = await ask(second, 'GET', 'guest')
      return status === 200 && items
    }
    assert.deepEqual(await until(realTime, answered), { tea: 4 })
  }))

test.run()
