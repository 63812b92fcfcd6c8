import assert from 'node:assert/strict'
import { test } from 'uvu'
import { runSeed } from './run-seed.js'
import { WORKLOADS } from './workloads.js'

const MIXED_SEEDS = 24

test('a fixed set of seeds passes, each with its own mix of workloads', async () => {
  for (let seed = 1; seed <= MIXED_SEEDS; seed++) await runSeed(seed)
})

test('a node that dies while it retries the fetch of a KV ring leaves no unhandled rejection', () =>
  runSeed(2050))

const ALL = WORKLOADS.map(({ name }) => name)

test('transfers end although the only copies of their accounts were forgotten by force', async () => {
  const { counts } = await runSeed(101023, ALL)
  assert.equal(counts['transfer: an account was given up by force'], 1)
})

test("the KV's last checks wait for accounts that are opened again", () => runSeed(105895, ALL))

test('a KV server that has left is not started again on a node that stops', () =>
  runSeed(101551, ALL))

for (const { name } of WORKLOADS.filter(({ create, always }) => create && !always)) {
  test(`the ${name} workload passes alone, and a seed of it replays exactly`, async () => {
    assert.deepEqual(await runSeed(100, [name]), await runSeed(100, [name]))
  })
}

const broken = () => assert.fail('broken on purpose')
const BREAKS = {
  'an invariant': () => ({ check: broken }),
  'the final agreement': () => ({ settle: async () => broken() }),
  'a start': () => ({ started: async () => broken() }),
  'a loop': (chaos) => ({ started: (node) => chaos.loop(node, 'loop', 10, broken) }),
  'a process': () => ({ started: (node) => node.spawn(broken) }),
}

for (const [what, create] of Object.entries(BREAKS)) {
  test(`a seed fails when ${what} of a workload does`, () =>
    assert.rejects(runSeed(1, ['broken'], [{ name: 'broken', create }]), /on purpose.*seed 1/s))
}

test.run()
