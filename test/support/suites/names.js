// What global names and shared keys promise, on either store.

import assert from 'node:assert/strict'
import { defineServer, registry } from 'rookery'
import { agents, outcome } from '../agents.js'
import { endOf } from '../on-node.js'
import { until, untilEqual } from '../until.js'

const { getValue, giveAway, reg, tokenOf, where } = registry

export const NAME = ['n', 'g', 'x']

/** It notes its start in the list that it is given. */
export const Service = defineServer({
  name: 'service',
  init: (starts, self) => starts?.push(self.pid),
  handlers: { who: (_state, _arg, self) => String(self.pid) },
})

/** Resolves once every node shows this holder of `NAME`. */
export function everywhere(time, nodes, pid, options) {
  const views = () => nodes.map((node) => where(node, NAME)?.toString())
  return untilEqual(time, views, Array(nodes.length).fill(pid?.toString()), options)
}

/** `onCluster` is that of on-cluster.js or on-etcd.js. */
export function namesSuite(test, onCluster) {
  const promise = (title, body) => test(title, onCluster(body))

  promise('of fifty processes that register a name in one tick, one wins and lives', async (t) => {
    const all = await agents(...Array.from({ length: 50 }, (_, index) => t.nodes[index % 3]))
    const codes = await Promise.all(all.map((self) => outcome(() => reg(self, NAME))))
    assert.deepEqual(codes.toSorted(), ['ok', ...Array(49).fill('taken')])
    const winner = all[codes.indexOf('ok')]
    await everywhere(t.time, t.nodes, winner.pid, { within: 0 })
    assert.equal(winner.ended, undefined)
    assert.deepEqual(winner.node.processes().find(({ pid }) => pid === winner.pid).keys, [NAME])
  })

  promise('a name moves between nodes with its value, a higher token and no gap', async (t) => {
    const [giver, successor, watcher] = await agents(...t.nodes)
    registry.watch(watcher, NAME)
    await reg(giver, NAME, { port: 1 })
    const token = tokenOf(giver, NAME)
    assert.equal(await registry.ensureReg(giver, NAME, { port: 2 }), 'updated')
    assert.equal(tokenOf(giver, NAME), token)
    await everywhere(t.time, t.nodes, giver.pid)
    const given = giveAway(giver, NAME, successor.pid)
    await until(t.time, () => where(watcher, NAME).node === successor.node.name, { every: 1 })
    await given
    await everywhere(t.time, t.nodes, successor.pid)
    assert.deepEqual(getValue(watcher, NAME), { port: 2 })
    assert.ok(tokenOf(watcher, NAME) > token)
    assert.equal(await outcome(() => registry.setValue(giver, NAME, 3)), 'notFound')
    await until(t.time, () => watcher.inbox.length === 3)
    assert.deepEqual(
      watcher.inbox.map(({ type, pid }) => `${type} ${pid}`),
      [`REGISTERED ${giver.pid}`, `UNREGISTERED ${giver.pid}`, `REGISTERED ${successor.pid}`],
    )
  })

  promise("whoever gets a holder's DOWN finds the name free, and can register it", async (t) => {
    const [holder] = await agents(t.nodes[0])
    await reg(holder, NAME)
    await everywhere(t.time, t.nodes, holder.pid)
    await t.nodes[1].run(async (self) => {
      const ended = endOf(self, holder.pid)
      self.exit(holder.pid, 'kill')
      await ended
      assert.deepEqual([where(self, NAME), tokenOf(self, NAME)], [undefined, undefined])
      await reg(self, NAME)
    })
  })

  promise('callers of whereOrStart on every node get the one process that ran', async (t) => {
    const starts = []
    const callers = [...t.nodes, ...t.nodes]
    const start = (node) => registry.whereOrStart(node, NAME, Service, starts)
    const pids = await Promise.all(callers.map(start))
    assert.deepEqual(pids.map(String), Array(6).fill(String(starts)))
    await until(t.time, () => t.nodes.flatMap((node) => node.processes()).length === 1)
  })

  promise('an isolated holder ends before the oldest standby gets its name', async (t) => {
    const [holder, first, second] = await agents(...t.nodes)
    holder.trapExits = true
    await registry.standby(holder, NAME)
    const served = registry.standby(first, NAME)
    await reg(first, ['n', 'g', 'written after its ticket'])
    void registry.standby(second, NAME)
    t.isolate(holder.node)
    await served
    assert.equal(holder.ended, 'nameLost')
    t.heal()
    await everywhere(t.time, t.nodes, first.pid)
    first.stop()
    await everywhere(t.time, t.nodes, second.pid)
  })

  promise('a shared counter takes each step once, and outlives its maker', async (t) => {
    const counter = ['c', 'g', 'hits']
    await t.nodes[0].run((self) => registry.regShared(self, counter, 10))
    assert.equal(await outcome(() => registry.regShared(t.nodes[1], counter)), 'taken')
    const step = (index) => registry.updateSharedCounter(t.nodes[index % 3], counter, 1)
    const counts = await Promise.all(Array.from({ length: 30 }, (_, index) => step(index)))
    assert.deepEqual(new Set(counts), new Set(counts.map((_, index) => 11 + index)))
    const late = await t.join()
    await registry.regShared(late, ['a', 'g', 'hits'])
    const sums = () => [...t.nodes, late].map((node) => getValue(node, ['a', 'g', 'hits']))
    await untilEqual(t.time, sums, [40, 40, 40, 40])
    await registry.unregShared(late, counter)
    await untilEqual(t.time, sums, [0, 0, 0, 0])
    assert.equal(await outcome(() => step(0)), 'notFound')
  })
}
