// The processes that a node starts for itself come back after any end, and cope with a full connection.

import assert from 'node:assert/strict'
import { child, defer, defineLeader, defineSupervisor, groups, leaderOf, registry } from 'rookery'
import { nextId } from 'rookery/ids'
import { KvServer, kvClient } from 'rookery/kv'
import { defineOperation, Manager, operationsClient } from 'rookery/operations'
import { test } from 'uvu'
import { kvCluster, replicaOn, untilSettled } from '../support/apps/kv.js'
import { untilSplit } from '../support/apps/operations.js'
import { hold, overSeeds } from '../support/embedded-store.js'
import { inspectorOf } from '../support/inspection.js'
import { systemProcess, systemProcesses } from '../support/internals.js'
import { until, untilEqual } from '../support/until.js'

const COUNTER = ['n', 'l', 'counter']

const Counter = defineLeader({
  name: 'counter',
  initial: { count: 0 },
  leaderHandlers: {
    add: (draft) => ++draft.count,
    read: (draft) => draft.count,
    readLater: ({ count }) => defer(Promise.resolve(count)),
  },
})
const Echo = defineOperation({
  name: 'echo',
  steps: [{ name: 'wait', run: (_data, op) => op.self.sleep(100) }],
})
const MANAGERS = { operations: [Echo], keep: 1000 }

const Applications = defineSupervisor({
  name: 'applications',
  children: [
    child(KvServer),
    child(Counter, undefined, { name: COUNTER }),
    child(Manager, MANAGERS),
  ],
})

/** The first node starts alone, so it leads everything and has every kind of process. */
async function startCluster(sim) {
  const nodes = await sim.cluster(3, { logger: false })
  await nodes[0].start(Applications)
  await nextId(nodes[0])
  await untilSplit(sim, nodes[0], 1)
  await nodes[0].call(COUNTER, 'add')
  for (const node of nodes.slice(1)) await node.start(Applications)
  await untilSettled(sim, nodes)
  return nodes
}

let uses = 0

/** Uses each feature from `node`, and sees the effect on `other`. */
async function useEveryFeature(sim, node, other) {
  const term = `use ${++uses}`
  const holder = node.spawn(async (self) => {
    await registry.reg(self, ['n', 'g', term])
    groups.join(self, term)
    await self.receive()
  })
  const seen = () => [registry.where(other, ['n', 'g', term]), ...groups.members(other, term)]
  await untilEqual(sim, () => seen().map(String), [`${holder}`, `${holder}`])
  node.exit(holder, 'kill')

  await kvClient(node).put(term, uses, { level: 'ALL' })
  assert.equal(await kvClient(other).get(term, { level: 'ALL' }), uses)
  assert.ok((await nextId(node)) < (await nextId(other)))
  const count = await node.call(COUNTER, 'add')
  assert.equal(await other.call(COUNTER, 'read'), count)
  const members = await inspectorOf(other).ask(node.name, 'members')
  assert.deepEqual(
    members.map(({ state }) => state),
    ['up', 'up', 'up'],
  )

  const operations = operationsClient(node)
  const id = await operations.submit(Echo, term)
  assert.equal(await operations.result(id), term)
  await until(sim, async () => (await operations.status(id)) === undefined, { every: 500 })
}

/** A view that no longer follows the members is wrong only once one of them has changed. */
async function restartReplica(sim, node) {
  node.exit(replicaOn(node).actor.pid, 'kill')
  await until(sim, () => replicaOn(node))
}

for (const reason of ['kill', 'shutdown', new Error('a bug')]) {
  test(
    `every feature works after each of the node's own processes has ended with ${reason}`,
    overSeeds(1, async (sim) => {
      const nodes = await startCluster(sim)
      const labels = new Set(systemProcesses(nodes[0]).map(({ label }) => label))
      labels.delete('rookery')
      for (const label of ['kv view', 'ids client', 'store', 'rookery/operations primary']) {
        assert.ok(labels.has(label), `${label} is not among ${[...labels]}`)
      }
      for (const label of labels) {
        // Leaders move when their processes end, so the process may be on any node by now.
        const { node, pid } = nodes.flatMap(systemProcesses).find((actor) => actor.label === label)
        const other = nodes.find((one) => one !== node)
        node.exit(pid, reason)
        await until(sim, () => !node.isAlive(pid))
        await restartReplica(sim, other)
        await sim.advance(6000)
        await useEveryFeature(sim, node, other).catch((cause) => {
          throw new Error(`after the end of ${label}: ${cause.message}`, { cause })
        })
      }
    }),
  )
}

test(
  'an operation finishes though the process that reserves it is killed',
  overSeeds(1, async (sim) => {
    const node = await sim.startNode({ dataDir: 'data' })
    await node.start(Manager, MANAGERS)
    const operations = operationsClient(node)
    const id = await operations.submit(Echo, 'data')
    await until(sim, () => node.processes().some(({ label }) => label === `operation echo ${id}`))
    node.exit(systemProcess(node, 'operations reservation').pid, 'kill')
    assert.equal(await operations.result(id), 'data')
  }),
)

test(
  'a view forgets a member that ended while the view was being restarted',
  overSeeds(1, async (sim) => {
    const [a, b] = await kvCluster(sim, 3)
    a.exit(systemProcess(a, 'kv view').pid, 'kill')
    sim.kill(b)
    await until(sim, () => replicaOn(a).view.statuses.size === 2)
  }),
)

test(
  'a service that keeps ending is restarted each time, and the node goes on',
  overSeeds(1, async (sim) => {
    const node = await sim.startNode({ dataDir: 'data' })
    for (let kills = 0; kills < 30; kills++) {
      const id = nextId(node)
      node.exit((await until(sim, () => systemProcess(node, 'ids client'))).pid, 'kill')
      assert.equal(typeof (await id), 'bigint')
    }
  }),
)

test(
  'a node whose root supervisor is killed stops, and leaves the cluster',
  overSeeds(1, async (sim) => {
    const [a, b] = await sim.cluster(3)
    const holder = await hold(a, 'name')
    a.exit(systemProcess(a, 'rookery').pid, 'kill')
    await until(sim, () => holder.ended)
    await untilEqual(sim, () => b.nodes(), ['n3'], { within: 2000 })
    await a.stop()
    await hold(b, 'name')
  }),
)

test(
  'every feature works while and after a connection is full',
  overSeeds(1, async (sim) => {
    const [a, b] = await startCluster(sim)
    const sink = b.spawn(async (self) => {
      for (;;) await self.receive()
    })
    const count = await b.call(COUNTER, 'read')
    assert.equal(leaderOf(a, 'counter'), 'n1')
    sim.cut(a, b)
    for (const filler of [new Uint8Array(8 << 20), new Uint8Array(1 << 10)]) {
      assert.throws(
        () => {
          for (;;) a.send(sink, filler)
        },
        { code: 'overloaded' },
      )
    }
    const before = systemProcesses(a)
    // Each of these has n1 send something that the feature depends on to n2.
    const answers = [b.call(COUNTER, 'read'), b.call(COUNTER, 'readLater')]
    answers.push(b.start(Counter).then((newcomer) => b.call(newcomer, 'read')))
    await restartReplica(sim, b)
    await restartReplica(sim, a)
    const others = [nextId(b), kvClient(a).put('key', 1), kvClient(b).get('other key')]
    await sim.advance(300)
    assert.throws(() => a.send(sink, 1), { code: 'overloaded' })
    const ended = before.filter(({ pid }) => !a.isAlive(pid)).map(({ label }) => label)
    assert.deepEqual(
      ended.filter((label) => !label.startsWith('rookery.kv ')),
      [],
    )
    sim.heal()
    assert.deepEqual(await Promise.all(answers), [count, count, count])
    await Promise.all(others)
    await useEveryFeature(sim, a, b)
  }),
)

test.run()
