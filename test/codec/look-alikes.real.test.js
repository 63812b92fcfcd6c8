import assert from 'node:assert/strict'
import { startNode } from 'rookery'
import { test } from 'uvu'

test('a second running node at one address is refused, by that node and by the others', async () => {
  const options = { listen: 0, secret: 'the secret of this test', logger: false }
  const a = await startNode({ ...options, name: 'a' })
  const b = await startNode({ ...options, name: 'b' })
  const twin = await startNode({ ...options, name: 'twin', advertise: b.address })
  try {
    await a.connect(b.address)
    const refusal = { code: 'refused', message: /both appear to be at .*`advertise`/ }
    for (const { address } of [a, b]) await assert.rejects(twin.connect(address), refusal)
    assert.deepEqual([a.nodes(), b.nodes(), twin.nodes()], [['b'], ['a'], []])
  } finally {
    for (const node of [twin, b, a]) await node.stop()
  }
})

test.run()
