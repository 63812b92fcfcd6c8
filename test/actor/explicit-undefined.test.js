// An `undefined` that says what to act on is a failed lookup, and is refused. Any other option that
// is `undefined` takes its default.

import assert from 'node:assert/strict'
import { child, defineServer, defineSupervisor, groups, registry } from 'rookery'
import { nextId } from 'rookery/ids'
import { KvServer, kvClient } from 'rookery/kv'
import { defineOperation, Manager, operationsClient } from 'rookery/operations'
import { simulate } from 'rookery/testing'
import { test } from 'uvu'
import { all } from '../support/apps/kv.js'
import { onNode } from '../support/on-node.js'

const Echo = defineServer({ init: () => null, handlers: { echo: (_state, value) => value } })
const refused = (attempt, message) =>
  assert.rejects(async () => attempt(), { code: 'badArgument', message })
const allUndefined = (...names) => Object.fromEntries(names.map((name) => [name, undefined]))

test(
  'an undefined pid makes nobody join or leave a group',
  onNode(async (self) => {
    groups.join(self, 'group')
    await refused(() => groups.join(self, 'group', undefined), /^pid /)
    await refused(() => groups.leave(self, 'group', undefined), /^pid /)
    assert.deepEqual(groups.members(self, 'group'), [self.pid])
  }),
)

test(
  'an undefined pid or pattern field reads no other key',
  onNode(async (self) => {
    const key = ['p', 'l', 'role']
    registry.reg(self, key, 'mine')
    assert.equal(registry.getValue(self, key), 'mine')
    await refused(() => registry.getValue(self, key, undefined), /^pid /)
    for (const field of ['term', 'pid']) {
      await refused(() => registry.select(self, { [field]: undefined }), RegExp(`^${field} `))
    }
    assert.equal(registry.select(self, allUndefined('type', 'scope')).length, 1)
  }),
)

test(
  'an undefined node or match starts nothing and takes no message',
  onNode(async (self, { node }) => {
    await refused(() => self.start(Echo, null, { on: undefined }), /^on /)
    assert.equal(node.processes().length, 1)
    self.send(self.pid, 'kept')
    await refused(() => self.receive(undefined, 10), /^match /)
    assert.equal(await self.receive(undefined), 'kept')
  }),
)

test('other options that are undefined take their defaults', () =>
  simulate({ seed: 1, timeLimit: undefined }, async (sim) => {
    const nodeOptions = allUndefined('name', 'secret', 'hidden', 'lease', 'logger', 'exposes')
    const [node] = await sim.cluster(2, { ...nodeOptions, seeds: undefined })
    const call = allUndefined('timeout', 'signal')
    const start = allUndefined('name', 'link', 'label', 'mailboxLimit', 'timeout')
    assert.equal(await node.call(await node.start(Echo, null, start), 'echo', 1, call), 1)
    const children = [child(Echo, null, allUndefined('id', 'name', 'restart', 'shutdown'))]
    const rules = allUndefined('name', 'strategy', 'maxRestarts', 'within', 'backoff')
    const supervisor = await node.start(defineSupervisor({ ...rules, children }))
    assert.equal((await node.call(supervisor, 'whichChildren')).length, 1)
    assert.equal((await nextId(node, undefined, call)) >> 51n, 1n)

    await node.start(KvServer, allUndefined('replicas', 'replaceAfter'))
    await kvClient(node).put('key', 1, { ...call, level: undefined })
    assert.deepEqual((await kvClient(node).scan().next()).value, ['key', 1])

    const Job = defineOperation({ name: 'job', steps: [{ name: 'step', run() {} }] })
    const limits = allUndefined('concurrency', 'keep', 'capacity')
    await node.start(Manager, { ...limits, operations: [Job] })
    const operations = operationsClient(node)
    const id = await operations.submit(Job, 1, { ...call, once: undefined })
    assert.equal(await operations.result(id, call), 1)
    assert.equal((await operations.list(allUndefined('limit', 'before', 'states'))).length, 1)
  }))

test('an undefined prefix scans every key, with the options that follow it', () =>
  simulate({ seed: 1 }, async (sim) => {
    const [node] = await sim.cluster(1)
    await node.start(KvServer)
    await kvClient(node).put('key', 1)
    assert.deepEqual(await all(kvClient(node).scan(undefined, { level: 'ALL' })), [['key', 1]])
  }))

test.run()
