// Values that are small in memory and huge when expanded, given to every entry that takes a value.
// `oversized.real.test.js` runs each export in a process with a small heap.

import assert from 'node:assert/strict'
import { defineLeader, defineServer, fail, groups, registry } from 'rookery'
import { kvClient } from 'rookery/kv'
import { defineOperation, operationsClient } from 'rookery/operations'
import { simulate } from 'rookery/testing'
import { endOf, idle } from '../support/on-node.js'

const shared = (levels, leaf, wrap) => Array.from({ length: levels }).reduce(wrap, leaf)
const fields = (count, value) =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`field${index}`, value]))

export const OVERSIZED = {
  sparse: () => Object.assign([], { 1000000000: 'x' }),
  sharedArrays: () => shared(40, [], (inner) => [inner, inner]),
  sharedFields: () => shared(5, 0.5, (inner) => fields(1000, inner)),
  sharedBuffers: () => shared(3, Buffer.of(1), (inner) => Array(1000).fill(inner)),
  sharedText: () => Array(10_000).fill('x'.repeat(1e6)),
  concatenated: () => ({ text: 'x'.repeat(5e8) }),
}

const Far = defineServer({
  name: 'far',
  init: () => null,
  handlers: {
    make: (_state, name) => OVERSIZED[name](),
    stop: (_state, name, self) => self.stop(OVERSIZED[name]()),
  },
})
const Job = defineOperation({ name: 'job', steps: [{ name: 'step', run() {} }] })

const refused = (attempt, code = /^tooLarge$/) =>
  assert.rejects(async () => attempt(), { code, message: /^.{1,500}$/ })

function forEachValue(check) {
  return simulate({ seed: 1 }, async (sim) => {
    const [node] = await sim.cluster(2, { exposes: [Far], logger: false })
    for (const [name, make] of Object.entries(OVERSIZED)) {
      const far = await node.start(Far, undefined, { on: 'n2' })
      await node.run((self) => check(make(), { self, far, name }))
    }
  })
}

/** These entries pass a value to the one codec, so one slow refusal each would add nothing. */
export function everyEntry() {
  return forEachValue(async (value, { self, far, name }) => {
    await refused(() => self.send(far, value))
    if (name !== 'sparse' && name !== 'concatenated') return
    await refused(() => self.cast(far, 'make', value))
    await refused(() => self.call(far, 'make', value))
    await refused(() => self.call(far, 'make', name))
    await refused(() => self.start(Far, value, { on: 'n2' }))
    await refused(() => registry.reg(self, ['n', 'g', 'name'], value))
    await refused(() => registry.reg(self, ['p', 'g', 'property'], value))
    await refused(() => kvClient(self).put('key', value))
    await refused(() => kvClient(self).update('key', value, 1))
    await refused(() => kvClient(self).get('x'.repeat(5e8)))
    await refused(() => operationsClient(self).submit(Job, value, { once: 'once' }))
    const ended = endOf(self, far)
    self.cast(far, 'stop', name)
    assert.match(await ended, /^.{1,201}$/)
  })
}

export function leaders() {
  return forEachValue(async (value, { self, name }) => {
    const leaderHandlers = {
      assign: (draft) => void draft.list.push({ value }),
      alias(draft) {
        draft.nested.value = value
        draft.alias = draft.nested
        return draft.nested
      },
      index: (draft) => Reflect.set(draft.list, 1e9, 1),
      length: (draft) => Reflect.set(draft.list, 'length', 1e9),
      reply: () => value,
      broadcast: (_draft, _arg, leader) =>
        Promise.resolve(value)
          .then((message) => leader.broadcast(message))
          .catch(fail),
      read: (draft) => draft,
    }
    const initial = { list: [], nested: {} }
    const pid = await self.start(defineLeader({ name, initial, leaderHandlers }))
    await refused(() => self.call(pid, 'assign'))
    await refused(() => self.call(pid, 'reply'))
    if (name === 'sparse' || name === 'sharedArrays') {
      await refused(() => defineLeader({ name, initial: { value }, leaderHandlers }))
      await refused(() => self.call(pid, 'read', value))
      for (const method of ['alias', 'index', 'length', 'broadcast'])
        await refused(() => self.call(pid, method))
    }
    assert.deepEqual(await self.call(pid, 'read'), initial)
  })
}

export function terms() {
  const code = /^(tooLarge|badArgument)$/
  return forEachValue(async (value, { self }) => {
    for (const term of [value, ['user', value]]) {
      await refused(() => registry.reg(self, ['n', 'l', term]), code)
      await refused(() => registry.select(self, { term: [registry.ANY, term] }), code)
      await refused(() => groups.join(self, term), code)
    }
    for (const term of [Buffer.alloc(2e8), 'x'.repeat(5e8), 1n << 100_000_000n]) {
      await refused(() => registry.reg(self, ['n', 'g', term]))
      await refused(() => groups.pick(self, 'group', { hash: term }))
    }
  })
}

export function printing() {
  return forEachValue(async (value, { self }) => {
    await refused(() => self.sleep(value), /^badArgument$/)
    self.node.log.error({ value, err: new Error('failed', { cause: value }) }, 'a line')
    const pid = self.spawn(idle)
    self.send(pid, value)
    await self.sleep(1)
    const ended = endOf(self, pid)
    self.exit(pid, value)
    assert.ok((await ended) === value)
  })
}
