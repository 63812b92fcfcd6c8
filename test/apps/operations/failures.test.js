import assert from 'node:assert/strict'
import { leaderOf, RookeryError } from 'rookery'
import { defineOperation, Manager, operationsClient } from 'rookery/operations'
import { test } from 'uvu'
import {
  flow,
  manage,
  noting,
  throwing,
  untilSplit,
  untilStatus,
} from '../../support/apps/operations.js'
import { commonLeader, overSeeds, storeOf } from '../../support/embedded-store.js'
import { until } from '../../support/until.js'

const PRIMARY = 'rookery/operations'

test(
  'managers go from one to three to five to two while operations flow, with even shares',
  overSeeds(5, async (sim) => {
    const ranOn = new Set()
    const b = {
      run(_data, { self }) {
        ranOn.add(self.node.name)
        return self.sleep(100)
      },
    }
    const operation = noting([], ['a', 'b'], { b })
    const nodes = await sim.cluster(5)
    const end = flow(nodes[4], operation, 40)
    const pids = []
    for (const count of [1, 3, 5, 2]) {
      while (pids.length < count) {
        pids.push(await nodes[pids.length].start(Manager, { operations: [operation] }))
      }
      for (let left = pids.length - count; left > 0; left--) nodes[0].exit(pids.shift(), 'shutdown')
      const managers = await untilSplit(sim, nodes[4], count, 1000)
      const sizes = managers.map(({ range: [first, end] }) => end - first)
      assert.ok(Math.max(...sizes) - Math.min(...sizes) <= 1, `${sizes}`)
      assert.equal(managers.filter(({ primary }) => primary).length, 1)
      await sim.advance(100)
      ranOn.clear()
      await sim.advance(600)
      assert.deepEqual(
        [...ranOn].sort(),
        managers.map(({ node }) => node),
      )
    }
    const ids = await end()
    assert.equal(
      (await operationsClient(nodes[0]).list({ states: ['succeeded'] })).length,
      ids.length,
    )
  }),
)

test(
  'steps that only wait are done three times as fast by three managers',
  overSeeds(1, async (sim) => {
    const operation = noting([], ['a'], { a: { run: (_data, { self }) => self.sleep(500) } })
    const nodes = await sim.cluster(3)
    const { submit, result } = operationsClient(nodes[0])
    const timeWith = async (added, count) => {
      for (const node of added)
        await node.start(Manager, { operations: [operation], concurrency: 5 })
      await untilSplit(sim, nodes[0], count)
      const start = sim.elapsed()
      await Promise.all(Array.from({ length: 150 }, () => submit(operation, {}).then(result)))
      return sim.elapsed() - start
    }
    const ratio = (await timeWith(nodes.slice(0, 1), 1)) / (await timeWith(nodes.slice(1), 3))
    assert.ok(ratio > 2.7, `${ratio}`)
  }),
)

test(
  'no operation is lost or stuck, at whichever point of a repartition the primary dies',
  overSeeds(24, async (sim) => {
    const operation = noting([], ['a', 'b'])
    const nodes = await sim.cluster(4)
    const pids = await manage(sim, nodes.slice(0, 3), { operations: [operation] })
    const primary = nodes.find(({ name }) => name === leaderOf(nodes[3], PRIMARY))
    const end = flow(nodes[3], operation, 5)
    await sim.advance(50)
    const joins = sim.seed % 2 === 0
    if (joins) await nodes[3].start(Manager, { operations: [operation] })
    else nodes[3].exit(pids[(nodes.indexOf(primary) + 1) % 3], 'shutdown')
    // A repartition is about 25 ms of messages and commits.
    await sim.advance((sim.seed * 1.25) % 30)
    if (sim.random() < 0.5) sim.crash(primary)
    else sim.kill(primary)
    await sim.advance(50)
    assert.ok((await end()).length >= 20)
    await untilSplit(sim, nodes[3], joins ? 3 : 1)
  }),
)

test(
  'an operation in the range of a manager that has no room soon goes to another',
  overSeeds(2, async (sim) => {
    const nodes = await sim.cluster(2)
    const a = { run: (_data, { self }) => self.node === nodes[0] && self.sleep(Infinity) }
    const operation = noting([], ['a'], { a })
    await manage(sim, nodes, { operations: [operation], concurrency: 1 })
    const client = operationsClient(nodes[1])
    await Promise.all(Array.from({ length: 10 }, () => client.submit(operation, {})))
    const succeeded = async () => (await client.list({ states: ['succeeded'] })).length
    await sim.advance(300)
    assert.ok((await succeeded()) <= 6)
    await sim.advance(700)
    assert.equal(await succeeded(), 9)
  }),
)

test(
  'a manager whose reservation the store refuses says so, lives, and tries again',
  overSeeds(1, async (sim) => {
    const warnings = []
    const logger = { debug() {}, info() {}, warn: ({ err }) => warnings.push(err), error() {} }
    const [node] = await sim.cluster(1, { logger })
    const operation = noting([], ['a'])
    const [pid] = await manage(sim, [node], { operations: [operation] })
    const store = storeOf(node)
    const refusal = new RookeryError('refused', 'no permission')
    store.transact = async (transaction, limit) => {
      if (!transaction.apply[0]?.key.startsWith('ops/1/reserved/')) {
        return Object.getPrototypeOf(store).transact.call(store, transaction, limit)
      }
      delete store.transact
      throw refusal
    }
    const client = operationsClient(node)
    await client.result(await client.submit(operation, {}), { timeout: 10_000 })
    assert.deepEqual([node.isAlive(pid), warnings.map(({ code }) => code)], [true, ['refused']])
  }),
)

test(
  'two clusters with idle managers merge, and both managers work',
  overSeeds(5, async (sim) => {
    const ranOn = new Set()
    const operation = noting([], ['a'], { a: { run: (_, { self }) => ranOn.add(self.node.name) } })
    const nodes = await Promise.all(
      ['a', 'b'].map((name) => sim.startNode({ name, dataDir: name })),
    )
    for (const node of nodes) await manage(sim, [node], { operations: [operation] })
    await sim.advance(2000)
    await nodes[0].connect(nodes[1].address)
    await untilSplit(sim, nodes[0], 2)
    const ends = nodes.map((node) => flow(node, operation, 20))
    await sim.advance(200)
    await Promise.all(ends.map((end) => end()))
    assert.deepEqual([...ranOn].sort(), ['a', 'b'])
  }),
)

/** The first manager to reach the second step is frozen there by `freeze`. */
function replacedManager(freeze) {
  return overSeeds(10, async (sim) => {
    const nodes = await sim.cluster(3)
    const calls = []
    let frozen
    const b = {
      async run(data, { self, attempt }) {
        data.by = self.node.name
        if (attempt > 1) return
        frozen = self.node
        await freeze(sim, self, nodes)
      },
    }
    const operation = noting(calls, ['a', 'b', 'c'], { b })
    await manage(sim, nodes, { operations: [operation] })
    const id = await operationsClient(nodes[0]).submit(operation, {})
    await until(sim, () => frozen)
    const client = operationsClient(nodes.find((node) => node !== frozen))
    const result = await client.result(id)
    const status = await client.status(id)
    assert.notEqual(result.by, frozen.name)
    await sim.advance(20_000)
    await untilSplit(sim, frozen, 3)
    assert.deepEqual([await client.result(id), await client.status(id)], [result, status])
    assert.deepEqual(calls, ['a', 'b', 'b', 'c'])
  })
}

test(
  'a manager that was paused in a step until another had finished commits nothing on waking',
  replacedManager(async (sim, self) => {
    sim.pause(self.node, 12_000)
    // Not through `self`, so the step returns although its process has ended.
    await self.node.sleep(1)
  }),
)

test(
  'a commit that is held up in the network until the manager has been replaced changes nothing',
  replacedManager(async (sim, self, nodes) => {
    sim.partition(
      [self.node],
      nodes.filter((node) => node !== self.node),
    )
    sim.advance(8000).then(() => sim.heal())
  }),
)

test(
  'a commit that arrives after its reservation has run out changes nothing, even with no successor',
  overSeeds(3, async (sim) => {
    const nodes = await sim.cluster(3, { lease: 1000 })
    const follower = nodes.find((node) => node !== commonLeader(nodes))
    const others = nodes.filter((node) => node !== follower)
    const calls = []
    const b = {
      run(_data, { attempt }) {
        if (attempt > 1) return
        sim.partition([follower], others)
        sim.advance(2500).then(() => sim.heal())
      },
    }
    const operation = noting(calls, ['a', 'b', 'c'], { b })
    await manage(sim, [follower], { operations: [operation] })
    const client = operationsClient(others[0])
    await client.result(await client.submit(operation, {}))
    assert.deepEqual(calls, ['a', 'b', 'b', 'c'])
  }),
)

test(
  'when the third step throws the others are undone in reverse, also if the manager dies meanwhile',
  overSeeds(20, async (sim) => {
    const nodes = await sim.cluster(4)
    const calls = []
    const fatal = ['c', 'undo b', 'undo a', 'never'][sim.seed % 4]
    let struck = false
    const work = async (_data, { self }) => {
      if (!struck && calls.at(-1) === fatal) {
        struck = true
        sim.advance(sim.random() * 20).then(() => sim.crash(self.node))
      }
      await self.sleep(10)
    }
    const run = (data, op) => work(data, op).then(throwing('no'))
    const operation = noting(calls, ['a', 'b', 'c'], {
      a: { undo: work },
      b: { undo: work },
      c: { run },
    })
    await manage(sim, nodes.slice(0, 3), { operations: [operation] })
    const client = operationsClient(nodes[3])
    await assert.rejects(client.result(await client.submit(operation, {})), { message: 'no' })
    const unrepeated = calls.filter((call, index) => call !== calls[index - 1])
    assert.deepEqual(unrepeated, ['a', 'b', 'c', 'undo b', 'undo a'])
    assert.ok(calls.length <= 6)
  }),
)

test(
  'submissions that are retried while leaders are killed run once, and refused ones never',
  overSeeds(8, async (sim) => {
    const idsByJob = new Map()
    const run = ({ job }, { id }) => idsByJob.set(job, (idsByJob.get(job) ?? new Set()).add(id))
    const operation = defineOperation({ name: 'job', steps: [{ name: 'a', run }] })
    const nodes = await sim.cluster(3)
    await manage(sim, nodes, { operations: [operation] })
    const client = operationsClient(
      await sim.startNode({ hidden: true, seeds: ['n1:7000', 'n2:7000'] }),
    )
    const accepted = new Map()
    const refused = []
    const submit = async (job) => {
      for (let doubted = false; !accepted.has(job); ) {
        try {
          const timeout = 5 + sim.random() * 300
          accepted.set(job, await client.submit(operation, { job }, { once: `${job}`, timeout }))
        } catch (error) {
          assert.match(error.code, /noQuorum|unknownOutcome/)
          doubted ||= error.code === 'unknownOutcome'
          if (!doubted && job % 2 === 0) return refused.push(job)
        }
      }
    }
    const submissions = []
    for (let round = 0; round < 4; round++) {
      const leader = await until(sim, () => commonLeader(nodes))
      const issuer = nodes.find(({ name }) => name === leaderOf(leader, 'rookery/ids/4095'))
      const victim = (round % 2 && issuer) || leader
      for (let count = 0; count < 20; count++) {
        if (count === 10) sim.kill(victim)
        submissions.push(submit(submissions.length))
        await sim.advance(3)
      }
      await sim.advance(1000)
      const restarted = await sim.restart(victim)
      nodes[nodes.indexOf(victim)] = restarted
      await restarted.start(Manager, { operations: [operation] })
      await Promise.all(submissions)
    }
    await Promise.all([...accepted.values()].map((id) => client.result(id)))
    await sim.advance(6000)
    assert.deepEqual(idsByJob, new Map([...accepted].map(([job, id]) => [job, new Set([id])])))
    assert.equal((await client.list()).length, accepted.size)
    assert.ok(refused.length > 0)
  }),
)

test(
  'operations outlast a power cut of every node',
  overSeeds(3, async (sim) => {
    const calls = []
    const b = { run: (_data, { self, attempt }) => attempt === 1 && self.sleep(Infinity) }
    const operation = noting(calls, ['a', 'b'], { b })
    const nodes = await sim.cluster(3)
    await manage(sim, nodes, { operations: [operation] })
    const id = await operationsClient(nodes[0]).submit(operation, {})
    await untilStatus(sim, operationsClient(nodes[0]), id, { step: 'b' })
    for (const node of nodes) sim.crash(node)
    const restarted = await Promise.all(nodes.map((node) => sim.restart(node)))
    await manage(sim, restarted, { operations: [operation] })
    assert.deepEqual(await operationsClient(restarted[1]).result(id), { trail: ['a', 'b'] })
    assert.equal(calls.filter((call) => call === 'a').length, 1)
  }),
)

test.run()
