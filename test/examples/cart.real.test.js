import assert from 'node:assert/strict'
import { join } from 'node:path'
import { test } from 'uvu'
import { Program, ROOT } from '../support/command.js'
import { realTime, until } from '../support/until.js'

test('a cart is shared by all nodes, and outlives the node that it ran on', async () => {
  const cluster = new Program([join(ROOT, 'build/examples/start.js')])
  await until(realTime, () => cluster.stderr.includes('Ctrl-D'))
  const [first, second] = cluster.stderr.match(/127\.0\.0\.1:\d+\/carts/g)
  const ask = async (shop, method, path) => {
    const response = await fetch(`http://${shop}/${path}`, { method })
    return [response.status, await response.json()]
  }

  assert.deepEqual(await ask(first, 'POST', 'guest/milk'), [200, { milk: 1 }])
  await Promise.all([first, second, first, second].map((shop) => ask(shop, 'POST', 'guest/tea')))
  assert.deepEqual(await ask(second, 'DELETE', 'guest/milk'), [200, { tea: 4 }])
  assert.equal((await ask(second, 'PUT', 'guest'))[0], 404)

  process.kill(Number(/OS process (\d+)/.exec(cluster.stderr)[1]), 'SIGKILL')
  const answered = async () => {
    const [status, items] = await ask(second, 'GET', 'guest')
    return status === 200 && items
  }
  assert.deepEqual(await until(realTime, answered), { tea: 4 })
  assert.equal((await cluster.finish()).code, 0)
})

test.run()
