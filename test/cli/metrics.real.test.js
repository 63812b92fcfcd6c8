import assert from 'node:assert/strict'
import { Registry } from 'prom-client'
import { startNode } from 'rookery'
import { nodeMetrics, serveMetrics } from 'rookery/metrics'
import { operationsClient } from 'rookery/operations'
import { test } from 'uvu'
import { manage, noting } from '../support/apps/operations.js'
import { scratchFolder } from '../support/real/command.js'
import { realTime } from '../support/until.js'

/** By name and labels, without the prefix and the node. */
function valuesOf(text) {
  const samples = text.matchAll(/^rookery_(\w+)\{node="a",?(.*)\} (\S+)$/gm)
  const entries = Array.from(samples, ([, name, labels, value]) => [
    `${name} ${labels}`.trim(),
    +value,
  ])
  return Object.fromEntries(entries)
}

function assertHas(values, expected) {
  const actual = Object.fromEntries(Object.keys(expected).map((name) => [name, values[name]]))
  assert.deepEqual(actual, expected)
}

test("the metrics follow the node, and join a program's own registry", async () => {
  const node = await startNode({ name: 'a', logger: false })
  const registry = new Registry()
  nodeMetrics(node, registry)
  await node.ready()
  assertHas(valuesOf(await registry.metrics()), {
    processes: 0,
    crashes_total: 0,
    kv_keys: undefined,
  })
  const pid = node.spawn((self) => self.sleep(60_000))
  for (const message of [1, 2, 3]) node.send(pid, message)
  node.spawn(() => assert.fail('boom'))
  await node.sleep(1)
  await registry.metrics()
  assertHas(valuesOf(await registry.metrics()), {
    processes: 1,
    crashes_total: 1,
    longest_mailbox_messages: 3,
    'log_lines_total level="error"': 1,
    'members state="up"': 1,
    store_majority: 1,
    store_leader: 1,
    store_term: 1,
  })
  await node.stop()
})

test('they are served with those of the applications, until the node stops', async () => {
  const node = await startNode({ name: 'a', dataDir: scratchFolder() })
  const operation = noting([], ['only'])
  await manage(realTime, [node], { operations: [operation] })
  const client = operationsClient(node)
  await client.result(await client.submit(operation, {}))
  const { address } = await serveMetrics(node, 0)
  await assert.rejects(serveMetrics(node, address), { code: 'taken', message: /in use/ })
  await assert.rejects(serveMetrics(node, 'nowhere'), { code: 'badArgument' })
  const response = await fetch(`http://${address}/metrics`)
  const text = await response.text()
  assert.match(response.headers.get('content-type'), /^text\/plain; .*version=0\.0\.4/)
  assert.match(text, /^nodejs_eventloop_lag_seconds /m)
  assertHas(valuesOf(text), { 'operations state="succeeded"': 1, operation_managers: 1 })
  assert.equal((await fetch(`http://${address}/`)).status, 404)
  await node.stop()
  await assert.rejects(fetch(`http://${address}/metrics`))
})

test.run()
