// What operations do, on either store.

import assert from 'node:assert/strict'
import { Manager, operationsClient } from 'rookery/operations'
import { manage, noting, throwing, untilSplit } from '../apps/operations.js'
import { until, untilEqual } from '../until.js'

const PROMPTLY = { timeout: 1500 }

export function operationsSuite(test, onCluster) {
  test(
    'operations are spread over the managers, and each step runs once',
    onCluster(async ({ time, join }) => {
      // Managers steal operations after a tenth of a lease, so a short one skews a busy machine's shares.
      const lease = 60_000
      const nodes = [await join({ lease }), await join({ lease }), await join({ lease })]
      const calls = []
      const operation = noting(calls, ['a', 'b', 'c'])
      await manage(time, nodes, { operations: [operation] })
      const client = operationsClient(nodes[1])
      const submit = (_, index) => client.submit(operation, { index }, { once: `job ${index}` })
      const ids = await Promise.all(Array.from({ length: 60 }, submit))
      const results = await Promise.all(ids.map((id) => client.result(id)))
      assert.deepEqual(
        results,
        ids.map((_, index) => ({ index, trail: ['a', 'b', 'c'] })),
      )
      assert.equal(calls.length, 180)
      assert.equal(await submit(undefined, 7), ids[7])
      const listed = await client.list()
      for (const { name } of nodes)
        assert.ok(listed.filter(({ node }) => node === name).length > 10)
    }),
  )

  test(
    'a manager that is cut off in a step is replaced, and its work is undone by another',
    onCluster(async ({ nodes, time, isolate, heal }) => {
      const calls = []
      const first = {}
      const b = {
        run(_data, { self, token, attempt }) {
          if (attempt === 2) return assert.ok(token > first.token)
          Object.assign(first, { node: self.node, signal: self.signal, token })
          return self.sleep(Infinity)
        },
      }
      const operation = noting(calls, ['a', 'b', 'c'], { b, c: { run: throwing('no') } })
      await manage(time, nodes, { operations: [operation] })
      const id = await operationsClient(nodes[0]).submit(operation, { text: 'x'.repeat(5000) })
      await until(time, () => first.node)
      isolate(first.node)
      const other = nodes.find((node) => node !== first.node)
      await assert.rejects(operationsClient(other).result(id), { message: 'no' })
      assert.ok(first.signal.aborted)
      assert.deepEqual(calls, ['a', 'b', 'b', 'c', 'undo b', 'undo a'])
      heal()
      await untilSplit(time, other, 3)
    }),
  )

  for (const [how, end] of Object.entries({
    'is shut down': (node, pid) => node.exit(pid, 'shutdown'),
    'is killed': (node, pid) => node.exit(pid, 'kill'),
    'stops with its node': (node) => node.stop(),
  })) {
    test(
      `a manager that ${how} gives its operations up at once`,
      onCluster(async ({ nodes, time }) => {
        const [client, leaving, staying] = nodes
        const calls = []
        const b = { run: (_data, { self }) => self.node === leaving && self.sleep(Infinity) }
        const operation = noting(calls, ['a', 'b'], { b })
        const [pid] = await manage(time, [leaving], { operations: [operation] })
        const { submit, result } = operationsClient(client)
        const ids = await Promise.all(Array.from({ length: 8 }, () => submit(operation, {})))
        await untilEqual(time, () => calls.length, 16)
        await staying.start(Manager, { operations: [operation] })
        await untilSplit(time, client, 2)
        await end(leaving, pid)
        await Promise.all(ids.map((id) => result(id, PROMPTLY)))
        assert.equal(calls.filter((call) => call === 'a').length, 8)
      }),
    )
  }

  test(
    'ended operations are found until their time is up, and then their once is free',
    onCluster(async ({ nodes, time }) => {
      const operation = noting([], ['a'])
      await manage(time, nodes, { operations: [operation], keep: 3000 })
      const client = operationsClient(nodes[0])
      const id = await client.submit(operation, {}, { once: 'key' })
      await client.result(id)
      assert.equal((await client.status(id)).state, 'succeeded')
      await until(time, async () => (await client.status(id)) === undefined, { every: 200 })
      assert.notEqual(await client.submit(operation, { other: true }, { once: 'key' }), id)
    }),
  )
}
