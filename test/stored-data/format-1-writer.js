// How format-1.tar.gz was written, at commit 6d5a143. The archive is never written anew: a later
// format gets an archive of its own, from a writer like this one.
//   node test/stored-data/format-1-writer.js ARCHIVE

import { execFileSync } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { rookery } from '../support/real/command.js'
import { withRealCluster } from '../support/real/real-cluster.js'
import { until } from '../support/until.js'

const module = new URL('format-1-program.js', import.meta.url)

async function fillStore({ node, state, registry, VALUES, nextId, ...program }) {
  for (const entry of [...VALUES, ['removed', 1]]) await node.call(state.journal, 'set', entry)
  await registry.regShared(node, ['p', 'g', ['values', 1n]], VALUES)
  await registry.regShared(node, ['c', 'g', 'visits'], 40)
  await registry.regShared(node, ['a', 'g', 'visits'])
  await registry.regShared(node, ['p', 'g', 'removed'], 1)
  const client = program.operationsClient(node)
  const Order = program.defineOrder(true)
  const ids = {}
  for (let number = 0; number < 250; number++) {
    ids[number] = await client.submit(Order, { number }, { once: `order ${number}` })
  }
  await Promise.all(Object.values(ids).map((id) => client.result(id)))
  // More than 8 MiB of log, so that all of the above is in a snapshot.
  await node.run(async (self) => {
    await registry.reg(self, ['n', 'g', 'filler'])
    for (let round = 0; round < 10; round++) {
      await registry.setValue(self, ['n', 'g', 'filler'], Buffer.alloc(1_000_000))
    }
  })
  await node.call(state.journal, 'remove', 'removed')
  await registry.unregShared(node, ['p', 'g', 'removed'])
  await registry.updateSharedCounter(node, ['c', 'g', 'visits'], 2)
  const orders = {
    large: { text: 'x'.repeat(5000) },
    failed: { fails: true },
    cancelled: { stay: 'submitted' },
    submitted: { stay: 'submitted' },
    running: { stay: 'running' },
    undoing: { stay: 'undoing', fails: true },
  }
  for (const [name, data] of Object.entries(orders)) ids[name] = await client.submit(Order, data)
  await client.cancel(ids.cancelled)
  for (const [name, { stay }] of Object.entries(orders)) {
    const state = { large: 'succeeded', failed: 'failed', cancelled: 'cancelled' }[name] ?? stay
    while ((await client.status(ids[name])).state !== state) await node.sleep(10)
  }
  await new Promise((held) =>
    node.spawn(async (self) => {
      await registry.reg(self, ['n', 'g', 'holder'], 'value')
      held()
      await self.receive()
    }),
  )
  const token = registry.tokenOf(node, ['n', 'g', 'holder'])
  return { operations: ids, lastIds: [await nextId(node), await nextId(node, 7)], token }
}

async function fillKv({ node, kvClient, VALUES }) {
  const kv = kvClient(node)
  const options = { level: 'ALL', timeout: 30_000 }
  for (const [key, value] of [...VALUES, ['deleted', 1]]) await kv.put(key, value, options)
  for (let number = 0; number < 300; number++) await kv.put(`row/${number}`, number, options)
}

await withRealCluster(async (real) => {
  const nodes = await real.cluster(3, { module })
  const [a, b, c] = nodes
  for (const node of nodes) {
    await node.evaluate(async ({ node, state, serve }) => {
      state.journal = await serve(node, true)
    })
  }
  const replicas = ({ node, kvClient }) => kvClient(node).replicasOf('')
  await until(real, async () => (await a.evaluate(replicas)).length === 3)
  await a.evaluate(fillKv)
  const answers = await b.evaluate(fillStore)
  const text = (_, value) => (typeof value === 'bigint' ? `${value}` : value)
  writeFileSync(join(real.folder, 'answers.json'), JSON.stringify(answers, text))
  const exportArgs = ['kv', 'export', join(real.folder, 'export.jsonl'), '--seeds', a.address]
  await rookery(exportArgs, '', { env: { ROOKERY_SECRET: real.secret } })

  // n3 misses a delete and a write, and has a write at ONE that the others lack.
  real.partition([a, b], [c])
  await until(real, () => c.evaluate(({ node }) => node.nodes().length === 0))
  await until(real, () => a.evaluate(({ node }) => node.nodes().length === 1))
  await a.evaluate(async ({ node, kvClient }) => {
    await kvClient(node).delete('deleted', { timeout: 30_000 })
    await kvClient(node).put('on two', 2, { timeout: 30_000 })
  })
  await c.evaluate(({ node, kvClient }) => kvClient(node).put('on one', 1, { level: 'ONE' }))
  await Promise.all([b.kill(), c.kill()])
  await a.stop()
  const files = ['n1', 'n2', 'n3', 'answers.json', 'export.jsonl']
  execFileSync('tar', ['-czf', resolve(process.argv[2]), '--owner=0', '--group=0', ...files], {
    cwd: real.folder,
  })
})
