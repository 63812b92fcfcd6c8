// The memory budget, on any store. `onHeaps(heaps, body)` runs `body` on nodes n1, n2, … with those
// heap limits, and gives it `{ nodes, time, join(heapBytes, options) }`.

import {
  child,
  defineLeader,
  defineServer,
  defineSupervisor,
  groups,
  leaderOf,
  registry,
} from 'rookery'
import { nextId } from 'rookery/ids'
import { defineOperation, Manager, operationsClient } from 'rookery/operations'
import * as assert from 'uvu/assert'
import { Budget } from '../../../dist/store/budget.js'
import { clusterStatusOf } from '../inspection.js'
import { idle, rejection } from '../on-node.js'
import { until, untilEqual } from '../until.js'

export const MIB = 1024 * 1024
export const LARGE = 4096 * MIB
/** Its budget is an eighth of it, 1 MiB. */
export const SMALL = 8 * MIB

export const usageOf = (node) => node.runtime.service(Budget).usage()
export const text = (length) => 'x'.repeat(length)
export const Idle = defineServer({ init() {}, handlers: {} })

const shared = (term) => ['p', 'g', term]

const Notes = defineLeader({
  name: 'notes',
  initial: { notes: [], count: 0, terms: [] },
  elected: (state, self) => void state.terms.push(self.node.name),
  leaderHandlers: {
    add: (state, note) => state.notes.push(note),
    drop: (state) => void state.notes.pop(),
    count: (state) => ++state.count,
    read: (state) => state,
  },
})

/** Repeats `grow` until it is refused, and resolves with the refusal and the number of successes. */
export async function untilRefused(grow, most = 1000) {
  for (let count = 0; count < most; count++) {
    try {
      await grow(count)
    } catch (error) {
      assert.is(error.code, 'overloaded', error.stack)
      assert.match(error.message, /memory budget/)
      return { error, count }
    }
  }
  assert.unreachable(`${most} writes were taken`)
}

/** Leaves no room for even the smallest key. */
export async function fill(node) {
  for (const size of [100_000, 5000, 0]) {
    await untilRefused((n) => registry.regShared(node, shared(['fill', size, n]), text(size)))
  }
}

async function budgetProblems(node) {
  const { problems } = await clusterStatusOf(node)
  return problems.filter(({ kind }) => kind === 'memoryBudget')
}

export function budgetSuite(test, onHeaps) {
  test(
    'global names are refused at the budget of the smallest heap, until some are freed',
    onHeaps([LARGE, SMALL, LARGE], async ({ nodes: [a, , c], time }) => {
      const start = (n) => registry.whereOrStart(a, ['n', 'g', [text(2000), n]], Idle)
      const { error, count } = await untilRefused(start)
      assert.match(error.message, /of the 1 MiB that the heap of n2 \(8 MiB\) allows/)
      assert.ok(count > 50 && count < 130, `${count} names`)

      const holder = await start(0)
      const reg = (n) => c.run((self) => registry.reg(self, ['n', 'g', [text(2000), n]]))
      await registry.waitFor(c, ['n', 'g', [text(2000), count - 1]])
      assert.is((await rejection(reg(0))).code, 'taken')
      a.exit(holder, 'kill')
      await until(time, () => start(count).catch(() => false))
    }),
  )

  test(
    'writes that all nodes make at once do not pass the budget together',
    onHeaps([SMALL, SMALL, SMALL], async ({ nodes, time }) => {
      const writes = nodes.flatMap((node) =>
        Array.from({ length: 100 }, (_, n) =>
          registry.regShared(node, shared([node.name, n]), text(10_000)),
        ),
      )
      const taken = (await Promise.allSettled(writes)).filter(({ reason }) => !reason).length
      await untilEqual(time, () => [...registry.select(nodes[0], { type: 'p' })].length, taken)
      assert.ok(taken > 30 && usageOf(nodes[0]).usedBytes < 1.1 * MIB, `${taken} were taken`)
    }),
  )

  test(
    'a full cluster takes what does not grow, gives ids, and restarts and fails over singletons',
    onHeaps([LARGE, SMALL, LARGE], async ({ nodes: [a, b, c], time }) => {
      const singleton = ['n', 'g', 'singleton']
      const App = defineSupervisor({ children: [child(Idle, undefined, { name: singleton })] })
      const app = await a.start(App)
      await registry.waitFor(a, singleton)
      await registry.regShared(a, ['c', 'g', 'visits'], 0)
      await a.run(async (self) => {
        const name = ['n', 'g', 'document']
        await registry.reg(self, name, text(10_000))
        await fill(a)
        const longer = await rejection(registry.setValue(self, name, text(20_000)))
        assert.is(longer.code, 'overloaded')
        await registry.setValue(self, name, 'y'.repeat(10_000))
        assert.is(await registry.updateSharedCounter(a, ['c', 'g', 'visits'], 1e12), 1e12)
        assert.type(await nextId(a), 'bigint')
        groups.join(self, 'workers')

        await c.start(App)
        a.exit(app, 'shutdown')
        await until(time, () => registry.where(b, singleton)?.node === 'n3')
        const first = await registry.waitFor(c, singleton)
        c.exit(first, 'kill')
        await until(time, () => ![first, undefined].includes(registry.where(c, singleton)))
      })
      await registry.unregShared(a, shared(['fill', 100_000, 0]))
      await until(time, () =>
        registry.regShared(a, shared('new'), text(50_000)).then(
          () => true,
          () => false,
        ),
      )
    }),
  )

  test(
    'a leader is refused growth and lives on, and still overwrites, shrinks and fails over',
    onHeaps([LARGE, SMALL, LARGE], async ({ nodes, time }) => {
      // So that the budget comes before the limit of one state.
      await registry.regShared(nodes[0], shared('filler'), text(100_000))
      const pids = await Promise.all(nodes.map((node) => node.start(Notes)))
      const call = (...request) => nodes[1].call(pids[1], ...request)
      const { count } = await untilRefused(() => call('add', text(50_000)))
      assert.ok(count > 3)
      const before = await call('read')
      assert.is(before.notes.length, count)
      assert.is(before.terms.length, 1)

      await fill(nodes[0])
      assert.is(await call('count'), 1)
      const leader = nodes.findIndex(({ name }) => name === leaderOf(nodes[1], 'notes'))
      nodes[leader].exit(pids[leader], 'kill')
      pids[leader] = await nodes[leader].start(Notes)
      await untilEqual(time, async () => (await call('read')).terms.length, 2)
      for (let left = count; left > 0; left--) await call('drop')
      await until(time, () => call('add', text(50_000)).catch(() => false))
    }),
  )

  test(
    "a node that its own leader instance fills stops the others' growth",
    onHeaps([LARGE, SMALL, LARGE], async ({ nodes: [a, b], time }) => {
      const notes = await b.start(Notes)
      await b.call(
        notes,
        'add',
        Array.from({ length: 2000 }, () => new Map()),
      )
      const { count } = await untilRefused(async (n) => {
        await registry.regShared(a, shared(n), text(10_000))
        await time.advance(10)
      })
      assert.ok(count < 20, `${count} were taken`)
      b.exit(notes, 'kill')
      await until(time, () =>
        registry.regShared(a, shared('more')).then(
          () => true,
          () => false,
        ),
      )
    }),
  )

  test(
    'operations are refused in a full cluster, and those that run finish',
    onHeaps([LARGE, SMALL, LARGE], async ({ nodes: [a, b] }) => {
      let release
      const released = new Promise((resolve) => {
        release = resolve
      })
      const grow = async (data) => {
        await released
        data.result = text(20_000)
      }
      const Job = defineOperation({ name: 'job', steps: [{ name: 'grow', run: grow }] })
      const client = operationsClient(a)
      const id = await client.submit(Job, {}, { once: 'first' })
      await fill(a)
      assert.is((await rejection(client.submit(Job, {}))).code, 'overloaded')
      assert.is(await client.submit(Job, {}, { once: 'first' }), id)
      await b.start(Manager, { operations: [Job] })
      release()
      assert.is((await client.result(id)).result.length, 20_000)
    }),
  )

  test(
    'a small heap lowers the budget while its node is connected and visible, and status says so',
    onHeaps([LARGE], async ({ nodes: [a], time, join }) => {
      const add = (n) => registry.regShared(a, shared(n), text(100_000))
      await join(SMALL, { hidden: true })
      for (let n = 0; n < 4; n++) await add(n)
      assert.equal(await budgetProblems(a), [])

      const small = await join(SMALL)
      await untilEqual(time, () => usageOf(a).limitBytes, MIB)
      const [warning] = await budgetProblems(a)
      assert.equal([warning.severity, warning.nodes], ['warning', [small.name]])
      assert.match(warning.advice, /restart n3 .* --max-old-space-size/)
      await fill(a)
      assert.is((await budgetProblems(a))[0].severity, 'error')

      await small.stop()
      await until(time, () => usageOf(a).limitBytes > MIB)
      for (let n = 4; n < 8; n++) await add(n)
      const late = await join(SMALL)
      await untilEqual(time, () => registry.getValue(late, shared(7))?.length, 100_000)
      assert.match((await rejection(add(8))).message, /the heap of n4/)
    }),
  )

  test(
    'properties and group members are refused too, and what ends is refunded in full',
    onHeaps([LARGE, SMALL], async ({ nodes, time }) => {
      const [a] = nodes
      const used = () => nodes.map((node) => usageOf(node).usedBytes)
      await a.run((self) => registry.reg(self, ['n', 'g', 'first']))
      await until(time, () => nodes.every((node) => !registry.where(node, ['n', 'g', 'first'])))
      await until(time, () => used()[0] === used()[1] && used()[0] < 1000)
      const before = used()
      await a.run(async (self) => {
        await registry.reg(self, ['n', 'g', 'name'], [1])
        await registry.setValue(self, ['n', 'g', 'name'], text(1000))
        await registry.reg(self, ['p', 'g', 'value'], 1)
        await untilRefused((n) => registry.reg(self, ['p', 'g', n], text(10_000)))
        await untilRefused(() => groups.join(self, 'pool', self.spawn(idle)))
        const larger = registry.setValue(self, ['p', 'g', 'value'], text(1000))
        assert.is((await rejection(larger)).code, 'overloaded')
        for (const member of groups.members(self, 'pool')) groups.leave(self, 'pool', member)
      })
      await untilEqual(time, used, before)
    }),
  )
}
