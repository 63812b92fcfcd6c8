import assert from 'node:assert/strict'
import { defineServer } from 'rookery'
import { kvClient } from 'rookery/kv'
import { simulate } from 'rookery/testing'
import { test } from 'uvu'
import { keyOf } from '../../build/examples/transfer/accounts.js'
import { rangeOf, replicaOn } from '../support/apps/kv.js'
import { KvOperator } from '../support/apps/kv-operator.js'
import { until } from '../support/until.js'
import { Chaos } from './chaos.js'
import { runSeed } from './run-seed.js'
import { WORKLOADS } from './workloads.js'

const MIXED_SEEDS = 24

test('a fixed set of seeds passes, each with its own mix of workloads', async () => {
  for (let seed = 1; seed <= MIXED_SEEDS; seed++) await runSeed(seed)
})

/** Loses an account in the middle of a transfer, as forgetting its replicas by force may. */
const loser = {
  name: 'loser',
  create: (chaos) => ({
    started: (node) =>
      chaos.loop(node, 'loser', 20, async (self) => {
        const [kv, key] = [kvClient(self), keyOf('ann')]
        const { value } = await chaos.outcome(kv.get(key), 'noQuorum')
        if (Object.keys(value?.marks ?? {}).length === 0) return
        chaos.lossyRanges.add(rangeOf(key))
        await chaos.outcome(kv.delete(key), 'noQuorum', 'unknownOutcome', 'refused')
      }),
  }),
}

test('transfers end although an account was lost', async () => {
  // The faults of a seed may keep every transfer from beginning, and then no account is lost.
  for (let seed = 1, losses = 0; losses < 3; seed++) {
    assert.ok(seed <= 12, 'hardly any seed loses an account')
    const { counts } = await runSeed(seed, ['kv', 'transfer', 'loser'], [...WORKLOADS, loser])
    losses += counts['transfer: an account was given up by force'] ?? 0
  }
})

test('no workload concludes before all have settled', async () => {
  const calls = []
  const slow = ({ sim }) => ({ settle: () => sim.advance(1000).then(() => calls.push('settled')) })
  const quick = () => ({ conclude: () => calls.push('concluded') })
  const workloads = Object.entries({ slow, quick }).map(([name, create]) => ({ name, create }))
  await runSeed(1, ['slow', 'quick'], workloads)
  assert.deepEqual(calls, ['settled', 'concluded'])
})

test('a KV server that has left is not started again on a node that stops', () =>
  simulate({ seed: 1 }, async (sim) => {
    const [node] = await sim.cluster(2, { logger: false })
    const chaos = new Chaos(sim)
    // The operator picks the first of all choices, and decommissions at its first chance.
    chaos.pick = ([first]) => first
    chaos.chance = (probability) => probability < 0.5
    await new KvOperator(chaos).startOn(node)
    await node.start(defineServer({ init() {}, handlers: {}, terminate: () => sim.advance(3000) }))
    await until(sim, () => replicaOn(node) === undefined, { within: 120_000 })
    await Promise.race([node.stop(), chaos.failure])
  }))

for (const { name } of WORKLOADS.filter(({ create, always }) => create && !always)) {
  test(`the ${name} workload passes alone, and a seed of it replays exactly`, async () => {
    assert.deepEqual(await runSeed(100, [name]), await runSeed(100, [name]))
  })
}

const broken = () => assert.fail('broken on purpose')
const BREAKS = {
  'an invariant': () => ({ check: broken }),
  'the final agreement': () => ({ settle: async () => broken() }),
  'a last check': () => ({ conclude: async () => broken() }),
  'a start': () => ({ started: async () => broken() }),
  'a loop': (chaos) => ({ started: (node) => chaos.loop(node, 'loop', 10, broken) }),
  'a process': () => ({ started: (node) => node.spawn(broken) }),
}

for (const [what, create] of Object.entries(BREAKS)) {
  test(`a seed fails when ${what} of a workload does`, () =>
    assert.rejects(runSeed(1, ['broken'], [{ name: 'broken', create }]), /on purpose.*seed 1/s))
}

test.run()
