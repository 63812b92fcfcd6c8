import assert from 'node:assert/strict'
import { defineServer, groups, registry } from 'rookery'
import { test } from 'uvu'
import { agent, agents, outcome } from '../support/agents.js'
import { endOf, flush, onNode } from '../support/on-node.js'

const { getValue, giveAway, lookupPids, reg, select, standby, unreg, waitFor, where } = registry
const NAME = ['n', 'l', 'boss']

const Echo = defineServer({ init: (setUp, self) => setUp?.(self), handlers: { echo: (_, x) => x } })

test(
  'a property lists each process that holds it, and a send to it reaches them all',
  onNode(async (self, { node }) => {
    const key = ['p', 'l', 'group']
    assert.equal(reg(self, key), undefined)
    assert.deepEqual(lookupPids(node, key), [self.pid])
    const other = await agent(node)
    reg(other, key, 'v')
    lookupPids(node, key).pop()
    assert.deepEqual(lookupPids(node, key), [self.pid, other.pid])
    node.send(key, 'hello')
    assert.deepEqual([await flush(self), other.inbox], [['hello'], ['hello']])
    assert.deepEqual(node.processes().at(-1).keys, [key])
  }),
)

test(
  'an aggregate counts the counters that were there before it, and falls as their holders end',
  onNode(async (self, { node }) => {
    const holders = await agents(node, node, node)
    for (const [index, holder] of holders.entries()) reg(holder, ['c', 'l', 'load'], 3 + index)
    reg(self, ['a', 'l', 'load'])
    assert.equal(getValue(node, ['a', 'l', 'load']), 12)
    holders[1].stop()
    assert.equal(getValue(node, ['a', 'l', 'load']), 8)
    for (const holder of holders) holder.stop()
    assert.equal(getValue(node, ['a', 'l', 'load']), 0)
  }),
)

const claims = {
  reg: (self) => reg(self, NAME),
  ensureReg: (self) => registry.ensureReg(self, NAME),
  standby: (self) => standby(self, NAME),
  start: (self) => self.start(Echo, undefined, { name: NAME }),
  whereOrStart: (self) => registry.whereOrStart(self, NAME, Echo),
}
for (const [way, claim] of Object.entries(claims)) {
  test(
    `${way} takes a name that has only waiters, also from a waiter, and tells each once`,
    onNode(async (self, { node }) => {
      const [waiter, claimer] = await agents(node, node)
      const ref = registry.watch(self, NAME)
      const waits = [waiter, claimer, node].map((ctx) => waitFor(ctx, NAME))
      await claim(claimer)
      const pid = where(node, NAME)
      assert.ok(pid)
      assert.deepEqual(await Promise.all(waits), [pid, pid, pid])
      assert.deepEqual(await flush(self), [{ type: 'REGISTERED', ref, key: NAME, pid }])
    }),
  )
}

test(
  'waitFor obeys its timeout and its signal',
  onNode(async (self) => {
    await assert.rejects(waitFor(self, NAME, { timeout: 10 }), { code: 'timeout' })
    await assert.rejects(
      waitFor(self, NAME, { signal: AbortSignal.abort('no') }),
      (e) => e === 'no',
    )
  }),
)

test(
  'standbys get a name oldest first, skipping those that ended, and a gift goes before them',
  onNode(async (_, { node, sim }) => {
    const [first, gone, second, third] = await agents(node, node, node, node)
    const served = []
    for (const self of [first, gone, second, third]) {
      standby(self, NAME).then(
        () => served.push(self.pid),
        () => {},
      )
    }
    gone.stop()
    giveAway(first, NAME, third.pid)
    assert.equal(where(node, NAME), third.pid)
    unreg(third, NAME)
    assert.equal(where(node, NAME), second.pid)
    second.stop()
    assert.equal(where(node, NAME), undefined)
    await sim.advance(1)
    assert.deepEqual(served, [first.pid, third.pid, second.pid])
  }),
)

test(
  'a process that holds, waits, watches and is a member has all of it gone before its DOWN',
  onNode(async (self, { node }) => {
    const busy = await agent(node)
    reg(self, ['n', 'l', 'other'])
    reg(busy, NAME)
    registry.watch(busy, NAME)
    groups.join(busy, 'team')
    groups.watch(busy, 'team')
    void standby(busy, ['n', 'l', 'other'])
    void waitFor(busy, ['n', 'l', 'never'])
    const ended = endOf(self, busy.pid)
    node.exit(busy.pid, 'kill')
    await ended
    unreg(self, ['n', 'l', 'other'])
    assert.deepEqual([select(node, {}), groups.which(node)], [[], []])
  }),
)

test(
  'nothing that an ended process does has effect, and none of its promises goes unhandled',
  onNode(async (self, { node, sim }) => {
    const ended = await agent(node)
    registry.regShared(node, ['c', 'l', 'hits'], 1)
    void reg(ended, ['n', 'g', 'pending'])
    void reg(ended, ['c', 'g', 'wrong'], 'text')
    ended.stop()
    const promises = [
      ...['p', 'n'].map((type) => reg(ended, [type, 'g', 'x'])),
      registry.regShared(ended, ['p', 'g', 'x']),
      registry.whereOrStart(ended, NAME, Echo),
      standby(ended, NAME),
    ]
    reg(ended, NAME)
    unreg(ended, NAME)
    registry.updateSharedCounter(ended, ['c', 'l', 'hits'], 1)
    groups.join(ended, 'team', self.pid)
    groups.join(self, 'team', ended.pid)
    await sim.advance(1000)
    for (const promise of promises) await assert.rejects(promise, { code: 'stopped' })
    assert.deepEqual(select(node, {}), [{ key: ['c', 'l', 'hits'], pid: undefined, value: 1 }])
    assert.deepEqual(groups.which(node), [])
  }),
)

test(
  'a wrong write throws for a local key, rejects for a global one, and changes nothing',
  onNode(async (self, { node }) => {
    for (const scope of ['l', 'g']) {
      const [counter, sum] = ['c', 'a'].map((type) => [type, scope, 'x'])
      await reg(self, counter, 1)
      await reg(self, sum)
      const wrong = [
        () => reg(self, ['x', scope, 'x']),
        () => reg(self, ['p', scope]),
        () => reg(node, ['p', scope, 'x']),
        () => reg(null, ['p', scope, 'x']),
        () => reg(self, ['c', scope, 'y'], '1'),
        () => reg(self, ['rc', scope, 'y'], 1),
        () => registry.setValue(self, sum, 2),
        () => registry.setValue(self, counter, undefined),
        () => registry.updateCounter(self, sum, 1),
        () => registry.updateCounter(self, ['n', scope, 'x'], 1),
        ...['1', 1n, Number.NaN, 1 / 0].map(
          (by) => () => registry.updateCounter(self, counter, by),
        ),
        () => registry.regShared(self, ['n', scope, 'y']),
        () => giveAway(self, counter, 'somebody'),
      ]
      for (const write of wrong) {
        if (scope === 'l') assert.throws(write, { code: 'badArgument' })
        else await assert.rejects(write(), { code: 'badArgument' })
      }
      assert.deepEqual(
        select(node, { scope }).map(({ value }) => value),
        [1, 1],
      )
    }
  }),
)

for (const scope of ['l', 'g']) {
  const name = ['n', scope, 'cart']

  test(
    `callers of whereOrStart in scope ${scope} share one start, and its failure`,
    onNode(async (self, { node }) => {
      let starts = 0
      const race = (init) => {
        const setUp = async (own) => {
          starts++
          await own.sleep(100)
          await init(own)
        }
        const start = () => registry.whereOrStart(self, name, Echo, setUp)
        return [start(), start(), self.sleep(50).then(start)]
      }
      const failing = race((own) => unreg(own, ['p', 'l', 'missing']))
      for (const code of await Promise.all(failing.map((start) => outcome(() => start)))) {
        assert.equal(code, 'notFound')
      }
      const pids = await Promise.all(race((own) => registry.whereOrStart(own, name, Echo)))
      assert.deepEqual([starts, new Set(pids)], [2, new Set([where(node, name)])])
      assert.equal(await node.call(name, 'echo', 7), 7)
    }),
  )

  test(
    `a loop of registry promises in scope ${scope} lets other processes run`,
    onNode(async (self, { node }) => {
      await registry.whereOrStart(self, name, Echo)
      let ran = false
      node.spawn(() => {
        ran = true
      })
      while (!ran) await registry.whereOrStart(self, name, Echo)
      assert.ok(ran)
    }),
  )
}

test.run()
