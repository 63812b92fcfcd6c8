// format-1.tar.gz has the three dataDirs of a cluster of the first release, and its KV export. One
// node was stopped and two were killed. format-1-writer.js says what they hold.

import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { registry, startNode } from 'rookery'
import { test } from 'uvu'
import { all, range } from '../support/apps/kv.js'
import { rookery, scratchFolder } from '../support/real/command.js'
import { freePorts } from '../support/real/free-ports.js'
import { realTime, until, untilEqual } from '../support/until.js'
import {
  defineOrder,
  kvClient,
  nextId,
  operationsClient,
  serve,
  VALUES,
} from './format-1-program.js'

const ARCHIVE = fileURLToPath(new URL('format-1.tar.gz', import.meta.url))
const ROWS = range(300).map((number) => [`row/${number}`, number])
const secret = 'the secret of a test cluster'
const patient = { timeout: 30_000 }

const folder = scratchFolder()
execFileSync('tar', ['-xzf', ARCHIVE, '-C', folder])
const answers = JSON.parse(readFileSync(join(folder, 'answers.json'), 'utf8'))
let nodes
let journals

async function startCluster() {
  const seeds = (await freePorts(3)).map((port) => `127.0.0.1:${port}`)
  const start = (listen, index) =>
    startNode({ dataDir: join(folder, `n${index + 1}`), listen, seeds, secret, logger: false })
  nodes = await Promise.all(seeds.map(start))
  await Promise.all(nodes.map((node) => node.ready(patient)))
  journals = await Promise.all(nodes.map((node) => serve(node, false)))
}

const stopCluster = () => Promise.all(nodes.map((node) => node.stop()))

test.before(startCluster)
test.after(stopCluster)

for (const opening of ['first', 'second']) {
  test(`at the ${opening} opening, shared keys and the leader's state are whole`, async () => {
    if (opening === 'second') await stopCluster().then(startCluster)
    for (const [index, node] of nodes.entries()) {
      await untilEqual(realTime, () => registry.getValue(node, ['a', 'g', 'visits']), 42)
      assert.deepEqual(registry.getValue(node, ['p', 'g', ['values', 1n]]), VALUES)
      assert.equal(registry.getValue(node, ['p', 'g', 'removed']), undefined)
      assert.deepEqual(await node.call(journals[index], 'entries', undefined, patient), VALUES)
    }
  })

  test(`at the ${opening} opening, the KV has every answered write and no deleted key`, async () => {
    const expected = new Map([...VALUES, ...ROWS, ['on two', 2], ['on one', 1]])
    const kv = kvClient(nodes[2])
    await until(realTime, () => kv.get('on one', patient))
    assert.deepEqual(new Map(await all(kv.scan('', patient))), expected)
    for (const [key, value] of [...expected, ['deleted', undefined]]) {
      assert.deepEqual(await kv.get(key, { level: 'ALL', ...patient }), value)
    }
  })

  test(`at the ${opening} opening, operations keep their results, and the open ones end`, async () => {
    const client = operationsClient(nodes[1])
    const result = (name) => client.result(BigInt(answers.operations[name]), patient)
    const trail = ['pay', 'ship']
    for (const number of range(250)) assert.deepEqual(await result(number), { number, trail })
    assert.deepEqual(await result('large'), { text: 'x'.repeat(5000), trail })
    for (const stay of ['submitted', 'running']) {
      assert.deepEqual(await result(stay), { stay, trail })
    }
    for (const name of ['failed', 'undoing']) {
      await assert.rejects(result(name), { name: 'RangeError', message: 'out of stock' })
    }
    await assert.rejects(result('cancelled'), { code: 'refused' })
    const again = await client.submit(defineOrder(false), { number: 7 }, { once: 'order 7' })
    assert.equal(again, BigInt(answers.operations[7]))
  })

  test(`at the ${opening} opening, ids and fencing tokens go on above the stored ones`, async () => {
    const [node] = nodes
    assert.ok((await nextId(node, 1, patient)) > BigInt(answers.lastIds[0]))
    assert.ok((await nextId(node, 7, patient)) > BigInt(answers.lastIds[1]))
    const token = await node.run(async (self) => {
      await registry.standby(self, ['n', 'g', 'holder'])
      return registry.tokenOf(self, ['n', 'g', 'holder'])
    })
    assert.ok(token > BigInt(answers.token))
  })
}

test('the export of that cluster imports whole into a new one', async () => {
  const node = await startNode({ dataDir: scratchFolder(), listen: 0, secret, logger: false })
  try {
    await serve(node, false)
    const command = ['kv', 'import', join(folder, 'export.jsonl'), '--seeds', node.address]
    const { code, stderr } = await rookery(command, '', { env: { ROOKERY_SECRET: secret } })
    assert.equal(code, 0, stderr)
    const exported = new Map([...VALUES, ...ROWS, ['deleted', 1]])
    assert.deepEqual(new Map(await all(kvClient(node).scan())), exported)
  } finally {
    await node.stop()
  }
})

test.run()
