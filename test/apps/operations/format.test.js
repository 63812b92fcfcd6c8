// format-1.json is what a release left in its store, with the values in base64. Never regenerate it.

import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { Manager, operationsClient } from 'rookery/operations'
import { test } from 'uvu'
import { noting } from '../../support/apps/operations.js'
import { contents, overSeeds, put } from '../../support/embedded-store.js'
import { until } from '../../support/until.js'

const STORED = JSON.parse(readFileSync(new URL('format-1.json', import.meta.url), 'utf8'))

async function restored(sim) {
  const [node] = await sim.cluster(1)
  for (const [key, value] of Object.entries(STORED)) {
    await put(node, key, Buffer.from(value, 'base64'))
  }
  return node
}

test(
  'operations that were stored in the first format are read and finished',
  overSeeds(1, async (sim) => {
    const node = await restored(sim)
    const client = operationsClient(node)
    const listed = await client.list()
    assert.deepEqual(
      listed.map(({ state, step, error }) => [state, step, error?.message].join(' ').trim()),
      [
        'succeeded',
        'failed c no',
        'succeeded',
        'succeeded',
        'running b',
        'undoing a closed',
        'cancelled',
        'submitted a',
      ],
    )
    const [packed, , large, , running, undoing, , submitted] = listed.map(({ id }) => id)
    const calls = []
    const operation = noting(calls, ['a', 'b', 'c'])
    const trail = ['a', 'b', 'c']
    assert.equal(await client.submit(operation, { n: 1, job: 'packed' }, { once: 'key' }), packed)
    assert.deepEqual(await client.result(large), { job: 'large', text: 'x'.repeat(1100), trail })

    await node.start(Manager, { operations: [operation], keep: Infinity })
    assert.deepEqual(await client.result(running), { job: 'running', trail })
    assert.deepEqual(await client.result(submitted), { job: 'submitted', trail })
    await assert.rejects(client.result(undoing), { message: 'no' })
    assert.deepEqual(calls.sort(), ['a', 'b', 'b', 'c', 'c', 'undo a'])
  }),
)

test(
  'what was stored in the first format expires whole',
  overSeeds(1, async (sim) => {
    const node = await restored(sim)
    await node.start(Manager, { operations: [noting([], ['a', 'b', 'c'])], keep: 1000 })
    sim.skew(node, 100 * 365 * 86_400_000)
    const left = async () => Object.keys(await contents(node, 'ops/1/'))
    await until(sim, async () => (await left()).every((key) => /ranges|managers|swept/.test(key)))
  }),
)

test.run()
