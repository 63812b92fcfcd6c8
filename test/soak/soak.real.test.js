import assert from 'node:assert/strict'
import { test } from 'uvu'
import { judgeLevels } from './levels.js'
import { soak } from './soak.js'

const brief = { store: 'embedded', seed: 1, nodeOptions: { lease: 2000 } }

test('a few seconds of faults lose nothing, and every workload is answered', async () => {
  const { failures, counts } = await soak({ ...brief, rounds: 1, roundMs: 4000 })
  assert.deepEqual(failures, [])
  const answered = Object.keys(counts).filter((label) => /checked|fault/.test(label))
  assert.deepEqual([...new Set(answered.map((label) => label.split(':')[0]))].sort(), [
    'carts',
    'chat',
    'fault',
    'ids',
    'jobs',
    'kv',
    'singleton',
    'transfers',
  ])
})

async function leak({ node, state }) {
  const { openSync } = await import('node:fs')
  state.leaked = [state.leaked, new Array(1_000_000).fill(0.5), Buffer.alloc(8_000_000)]
  for (let count = 0; count < 40; count++) {
    openSync(process.execPath)
    node.spawn((self) => self.sleep(1e6))
  }
}

async function plantViolations({ node, kvClient, recorded, registry }) {
  const kv = kvClient(node)
  for (const prefix of ['cart/', 'soak/kept/', 'soak/passing/']) {
    for await (const [key] of kv.scan(prefix)) await kv.delete(key)
  }
  const account = await kv.get('account/north ann')
  await kv.put('account/north ann', { ...account, balance: account.balance + 1 })
  const token = registry.tokenOf(node, ['n', 'g', 'singleton']) - 1n
  recorded.acted.push({ token, at: process.hrtime.bigint() })
  node.spawn(function planted() {
    throw new Error('a planted crash')
  })
}

test('planted leaks, lost writes, made money, a second singleton and a crash are found', async () => {
  const rounds = 3
  const { failures, samples } = await soak({
    ...brief,
    rounds,
    roundMs: 600,
    faults: false,
    async beforeAudit({ fleet, samples }) {
      await fleet.spared[0].evaluate(leak)
      if (samples.length === rounds - 1) await fleet.spared[1].evaluate(plantViolations)
    },
  })
  const found = failures.join('\n')
  assert.match(found, /audit of carts: user\d+ has 0 \w+, and was promised/)
  assert.match(found, /audit of kv: \S+ holds undefined/)
  assert.match(found, /audit of transfers: north ann has/)
  assert.match(found, /audit of singleton: .* acted out of order/)
  assert.match(found, /n2 logged: .*a planted crash/)
  const grown = judgeLevels(samples, ['n1', 'n2']).filter(({ ok }) => !ok)
  const of = (node) => grown.filter(({ name }) => name === node).map(({ measure }) => measure)
  for (const measure of ['heap', 'buffers', 'descriptors', 'processes', 'timers']) {
    assert.ok(of('n1').includes(measure), `the leak of ${measure} was not found`)
    assert.ok(!of('n2').includes(measure), `a leak of ${measure} was found where there is none`)
  }
})

test.run()
