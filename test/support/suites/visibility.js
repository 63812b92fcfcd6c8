// Whatever settles with a key held leaves the caller's node seeing the holder, on either store.

import assert from 'node:assert/strict'
import { child, defineServer, defineSupervisor, groups, registry } from 'rookery'
import { agents, outcome } from '../agents.js'
import { storeOf } from '../embedded-store.js'
import { noQuorum } from '../held-writes.js'
import { stallWatch } from '../internals.js'
import { until } from '../until.js'

const nameOf = (term) => ['n', 'g', term]
const PROPERTY = ['p', 'g', 'property']

/** Its `init` registers the keys that it is given, and joins a group. */
const Holder = defineServer({
  name: 'holder',
  async init(keys, self) {
    for (const key of keys) await registry.reg(self, key)
    groups.join(self, 'holders')
  },
  handlers: { who: (_state, _arg, self) => String(self.pid) },
})
const Parent = defineSupervisor({ name: 'parent', children: [child(Holder, [nameOf('child')])] })

/** A node that runs the behaviours above for others, and a caller whose watch of names has stalled. */
async function hostAndCaller(t, options) {
  const host = await t.join({ exposes: [Holder, Parent] })
  const caller = await t.join(options)
  await Promise.all([host.ready(), caller.ready()])
  await until(t.time, () => caller.nodes().includes(host.name))
  stallWatch(caller, 'names')
  return { host, caller, on: host.name }
}

/** `onCluster` is that of on-cluster.js or on-etcd.js. */
export function visibilitySuite(test, onCluster) {
  const promise = (title, body) => test(title, onCluster(body))

  for (const hidden of [false, true]) {
    const node = hidden ? 'a hidden node' : 'a node'

    promise(`${node} sees the keys of a process that it has started elsewhere`, async (t) => {
      const { caller, on } = await hostAndCaller(t, { hidden })
      const keys = [nameOf('by init'), PROPERTY]
      const pid = await caller.start(Holder, keys, { on, name: nameOf('by option') })
      const calls = [nameOf('by option'), ...keys].map((key) => caller.call(key, 'who'))
      assert.deepEqual(groups.members(caller, 'holders'), [pid])
      assert.deepEqual(await Promise.all(calls), Array(3).fill(String(pid)))

      await caller.start(Parent, undefined, { on })
      assert.equal(registry.where(caller, nameOf('child'))?.node, on)
    })

    promise(`${node} sees the holder of a name that it is refused or given`, async (t) => {
      const { caller, on } = await hostAndCaller(t, { hidden })
      const [holder, self] = await agents(t.nodes[0], caller)
      const ways = {
        start: (name) => caller.start(Holder, [], { name }),
        'remote start': (name) => caller.start(Holder, [], { name, on }),
        reg: (name) => registry.reg(self, name),
        ensureReg: (name) => registry.ensureReg(self, name),
        whereOrStart: (name) => registry.whereOrStart(self, name, Holder, []),
      }
      for (const [way, register] of Object.entries(ways)) {
        await registry.reg(holder, nameOf(way))
        const code = await outcome(() => register(nameOf(way)))
        assert.equal(code, way === 'whereOrStart' ? 'ok' : 'taken', way)
        assert.equal(String(registry.where(caller, nameOf(way))), String(holder.pid), way)
      }
    })
  }

  promise('a hidden node that has only just connected can call the name it starts', async (t) => {
    const host = await t.join({ exposes: [Holder] })
    await host.ready()
    const caller = await t.join({ hidden: true, seeds: [host.address] })
    await until(t.time, () => caller.nodes().includes(host.name), { every: 1 })
    const pid = await caller.start(Holder, [], { on: host.name, name: nameOf('early') })
    assert.equal(await caller.call(nameOf('early'), 'who'), String(pid))
  })

  promise('a remote start whose name the caller cannot confirm fails, and frees it', async (t) => {
    const { host, caller, on } = await hostAndCaller(t)
    storeOf(caller).transact = () => Promise.reject(noQuorum())
    const start = caller.start(Holder, [], { on, name: nameOf('unconfirmed') })
    await assert.rejects(start, { code: 'timeout', message: /no majority to confirm/ })
    await until(t.time, () => registry.where(host, nameOf('unconfirmed')) === undefined)
    assert.equal((await caller.start(Holder, [PROPERTY], { on })).node, on)
  })

  promise("the giver's node sees the successor of any global key", async (t) => {
    const [giver, successor] = await agents(...t.nodes)
    for (const type of ['n', 'p', 'c', 'r']) {
      const key = [type, 'g', 'transferred']
      await registry.reg(giver, key)
      await registry.giveAway(giver, key, successor.pid)
      assert.equal(String(registry.where(giver, key)), String(successor.pid), type)
    }
  })
}
