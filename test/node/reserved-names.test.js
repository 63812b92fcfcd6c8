// A program's names and Rookery's own share namespaces. A name is refused, or disturbs nothing.

import assert from 'node:assert/strict'
import { defineLeader, defineServer, groups, leaderOf, registry } from 'rookery'
import { nextId } from 'rookery/ids'
import { KvServer, kvClient } from 'rookery/kv'
import { defineOperation, Manager, operationsClient } from 'rookery/operations'
import { simulate } from 'rookery/testing'
import { test } from 'uvu'

const Idle = defineServer({ init: () => null, handlers: {} })
const refused = (attempt) =>
  assert.rejects(async () => attempt(), { code: 'badArgument', message: /is reserved/ })
const counter = (name) =>
  defineLeader({ name, initial: { count: 0 }, leaderHandlers: { add: (draft) => ++draft.count } })

/** Starts the KV and a manager on each node, and checks that they and the ids work. */
async function useServices(nodes, names) {
  const steps = names.map((name) => ({ name, run: (data) => data.push(name) }))
  const operations = names.map((name) => defineOperation({ name, steps }))
  for (const node of nodes) await node.start(KvServer)
  for (const node of nodes) await node.start(Manager, { operations })
  for (const [index, name] of names.entries()) {
    const node = nodes[index % nodes.length]
    await kvClient(node).insert(name, index)
    assert.equal(await kvClient(nodes[0]).get(name), index)
    const client = operationsClient(node)
    assert.deepEqual(
      await client.result(await client.submit(operations[index], [], { once: name })),
      names,
    )
  }
  assert.notEqual(await nextId(nodes[0]), await nextId(nodes.at(-1)))
}

test("every leader, group and local name that Rookery's services use is refused to a program", () =>
  simulate({ seed: 1 }, async (sim) => {
    const [node] = await sim.cluster(1)
    await useServices([node], ['job'])
    const keys = registry.select(node, {}).map(({ key }) => key)
    const ownGroups = groups.which(node)
    assert.ok(keys.length > 0 && ownGroups.length > 0)
    for (const name of ['rookery/ids/1', 'rookery/ids/4095', 'rookery/operations', 'rookery.kv']) {
      assert.equal(leaderOf(node, name), node.name)
      await refused(() => counter(name))
    }
    const fresh = await sim.startNode()
    await fresh.run(async (self) => {
      for (const group of ownGroups) {
        await refused(() => groups.join(self, group))
        await refused(() => groups.leave(self, group))
      }
      for (const name of keys) {
        await refused(() => registry.reg(self, name))
        await refused(() => registry.ensureReg(self, name))
        await refused(() => registry.standby(self, name))
        await refused(() => registry.whereOrStart(self, name, Idle))
        await refused(() => self.start(Idle, null, { name }))
      }
    })
  }))

test('names that resemble store keys, labels or the fields of Object disturb nothing', () =>
  simulate({ seed: 1 }, async (sim) => {
    const problems = []
    const note = (_fields, message) => problems.push(message)
    const logger = { debug() {}, info() {}, warn() {}, error: note }
    const nodeNames = ['__proto__', 'constructor', 'rookery.kv']
    const seeds = nodeNames.map((name) => `${name}:7000`)
    const nodes = await Promise.all(
      nodeNames.map((name) => sim.startNode({ name, seeds, dataDir: '/data', logger })),
    )
    for (const node of nodes) await node.ready({ timeout: 60_000 })
    const names = [
      '__proto__',
      'kv',
      'operations',
      'a',
      'a/log/1',
      'a"/snapshot',
      '../queue/a',
      'ids/1',
      'rookery.scheduler',
      'rookery/ids',
    ]
    const leaders = []
    for (const name of names) {
      const group = name.replace(/^rookery/, '')
      await nodes[0].start(
        defineServer({ name, init: (_arg, self) => groups.join(self, group), handlers: {} }),
        null,
        { name: ['n', 'g', name] },
      )
      await registry.regShared(nodes[0], ['c', 'g', name])
      leaders.push(await Promise.all(nodes.map((node) => node.start(counter(name)))))
    }
    await useServices(nodes, names)
    for (const pids of leaders) {
      for (const [index, node] of nodes.entries())
        assert.equal(await node.call(pids[index], 'add'), index + 1)
    }
    for (const group of groups.which(nodes[0])) groups.publish(nodes[0], group, 'to everyone')
    await sim.advance(1000)
    assert.deepEqual(problems, [])
    for (const node of nodes)
      assert.equal(node.status().members.filter(({ voter }) => voter).length, 3)
  }))

test.run()
