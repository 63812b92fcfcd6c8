import { deepStrictEqual } from 'node:assert'
import fc from 'fast-check'
import { defineLeader, fail, groups, leaderOf } from 'rookery'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { onCluster, overSeeds } from '../../support/on-cluster.js'
import { rejection } from '../../support/on-node.js'
import {
  assertTermsAlternate,
  leaderSuite,
  listLeader,
  startInstances,
} from '../../support/suites/leader.js'
import { until, untilEqual } from '../../support/until.js'

leaderSuite(test, onCluster)

for (const [how, ms] of [
  ['less than a lease', 2000],
  ['about a lease', 5000],
  ['far longer than a lease', 60_000],
]) {
  test(
    `terms alternate and one leader is left after the majority was lost for ${how}`,
    overSeeds(8, async (sim) => {
      const events = []
      const nodes = await sim.cluster(3, { logger: false })
      const { members } = await startInstances(sim, nodes, listLeader(events))
      for (let round = 0; round < 3; round++) {
        await sim.advance(sim.random() * 1000)
        sim.partition(...nodes.map((node) => [node]))
        const calls = members.map(({ call }) => call('add', round, { timeout: 100_000 }))
        await sim.advance(ms * (0.8 + 0.4 * sim.random()))
        sim.heal()
        await Promise.all(calls)
        await sim.advance(3000)
      }
      assertTermsAlternate(events)
      assert.equal(await members[0].call('all'), [0, 0, 0, 1, 1, 1, 2, 2, 2])
      for (const node of nodes) assert.is(leaderOf(node, 'list'), events.at(-1).node)
      assert.is(events.at(-1).type, 'elected')
      if (ms !== 5000) assert.is(events.length, ms < 5000 ? 1 : 7)
    }),
  )
}

test(
  'calls outlast the death of the leader, and the state that of every node',
  overSeeds(10, async (sim) => {
    const List = listLeader()
    const nodes = await sim.cluster(3)
    const { leader, others } = await startInstances(sim, nodes, List)
    const adding = others.map(async ({ call, node }) => {
      for (let count = 0; count < 60; count++) await call('add', `${node.name} ${count}`)
    })
    await sim.advance(sim.random() * 300)
    sim.crash(leader.node)
    await Promise.all(adding)
    for (const { node } of others) sim.crash(node)
    const [again] = await Promise.all(nodes.map((node) => sim.restart(node)))
    const items = await again.call(await again.start(List), 'all')
    assert.equal([items.length, new Set(items).size], [120, 120])
  }),
)

test(
  'a leader that wakes from a pause commits nothing of the handler that it was in',
  overSeeds(5, async (sim) => {
    const slow = async (draft, _, self) => {
      await self.node.sleep(100)
      groups.join(self, 'leaders')
      return draft.items.push(self.node.name)
    }
    const List = listLeader([], { leaderHandlers: { slow } })
    const nodes = await sim.cluster(3, { logger: false })
    const { leader, others } = await startInstances(sim, nodes, List)
    const call = others[0].call('slow')
    await sim.advance(50)
    sim.pause(leader.node, 10_000)
    assert.is(await call, 1)
    await sim.advance(10_000)
    assert.equal(await leader.call('all'), [leaderOf(others[0].node, 'list')])
    assert.equal(groups.localMembers(leader.node, 'leaders'), [])
  }),
)

test(
  "a term's signal is aborted as soon as it is read after a pause past the lease",
  overSeeds(1, async (sim) => {
    let term
    const note = (_draft, _, self) => {
      term = self.term
    }
    const List = listLeader([], { leaderHandlers: { note } })
    const nodes = await sim.cluster(3, { logger: false })
    const { leader } = await startInstances(sim, nodes, List)
    await leader.call('note')
    assert.not(term.signal.aborted)
    sim.pause(leader.node, 10_000)
    await sim.advance(9000)
    assert.ok(term.signal.aborted)
  }),
)

test(
  'of two clusters that meet, one leader surrenders and takes the state of the other',
  overSeeds(5, async (sim) => {
    const events = []
    const List = listLeader(events)
    const nodes = [await sim.startNode(), await sim.startNode()]
    const pids = await Promise.all(nodes.map((node) => node.start(List)))
    const call = (index, ...rest) => nodes[index].call(pids[index], ...rest)
    await Promise.all(nodes.map((node, index) => call(index, 'add', node.name)))
    await nodes[0].connect(nodes[1].address)
    await until(sim, () => events.length === 3)
    const stayer = nodes.find((node) => node.name !== events[2].node).name
    await Promise.all([call(0, 'add', 'both'), call(1, 'add', 'both')])
    for (const index of [0, 1]) {
      await untilEqual(sim, () => call(index, 'copy'), { items: [stayer, 'both', 'both'] })
    }
    assert.is(events.length, 3)
  }),
)

test(
  'a copy equals the state of the leader, whatever its handlers do to maps, sets and arrays',
  overSeeds(1, async (sim) => {
    const node = await sim.startNode()
    const keys = ['a', 'constructor', 1, 2n, node.spawn(() => {})]
    const edits = [
      ({ map }, key, n) => map.set(key, { n }),
      ({ map }, key) => map.has(key) && map.get(key).n++,
      ({ map }, key) => map.delete(key),
      ({ map }, key) =>
        map.has(key) && [map.get(key)].map((v) => map.delete(key) && map.set(key, v)),
      ({ set }, key) => set.delete(key) || set.add(key),
      ({ keys }, key) => keys.delete(key),
      ({ keys }, key) => keys.add(key),
      ({ set }, _, n) => set.add({ n }),
      ({ set }, _, n) => [...set].find((item) => item.n === n && ++item.n),
      ({ set }, _, n) => set.delete([...set].find((item) => item.n === n)),
      ({ list }, _, n) => list.splice(n, 0, { n }),
      ({ list }, _, n) => list.splice(n, 2),
      ({ list }) => list.reverse()[0] && list[0].n++,
      ({ object }, key, n) => Object.assign(object, { [key]: { n } }),
      ({ object }, key) => Object.hasOwn(object, key) && object[key].n++,
    ]
    const edit = (draft, steps) => {
      for (const [which, key, n] of steps) edits[which](draft, keys[key], n)
    }
    const initial = { map: new Map(), set: new Set(), keys: new Set(), list: [], object: {} }
    const leaderHandlers = { edit, own: (draft) => draft }
    const handlers = { copy: (state) => state }
    const Any = defineLeader({ name: 'any', initial, leaderHandlers, handlers })
    await node.start(Any)
    const pid = await node.start(Any, { role: 'worker' })
    const step = fc.tuple(fc.nat(edits.length - 1), fc.nat(keys.length - 1), fc.nat(3))
    for (const steps of fc.sample(fc.array(step, { maxLength: 3 }), { seed: 1, numRuns: 400 })) {
      await node.call(pid, 'edit', steps)
      const states = [await node.call(pid, 'copy'), await node.call(pid, 'own')]
      deepStrictEqual(...states.map((state) => [state, [...state.map], [...state.keys]]))
    }
  }),
)

test(
  'a key that is deleted and set again moves to the end, also with the value that it had',
  overSeeds(1, async (sim) => {
    const node = await sim.startNode()
    const initial = { items: new Map([1, 2, 3].map((key) => [key, 'used'])) }
    const touch = ({ items }, key) => items.delete(key) && items.set(key, 'used').size
    const Recent = listLeader([], { initial, leaderHandlers: { touch } })
    await node.start(Recent)
    const pid = await node.start(Recent, { role: 'worker' })
    for (const key of [1, 3]) await node.call(pid, 'touch', key)
    assert.equal([...(await node.call(pid, 'copy')).items.keys()], [2, 1, 3])
  }),
)

test(
  'a change within a Date or a binary array is refused, and leaves no trace',
  overSeeds(1, async (sim) => {
    const node = await sim.startNode()
    const leaderHandlers = {
      postpone: ({ items }) =>
        Promise.resolve()
          .then(() => items[0].at.setUTCHours(5))
          .catch(fail),
      flip: ({ items }) => ++items[1].get('bits')[0],
    }
    const pid = await node.start(listLeader([], { leaderHandlers }))
    const items = [{ at: new Date(0) }, new Map([['bits', new Uint16Array(2)]])]
    for (const item of items) await node.call(pid, 'add', item)
    assert.match((await rejection(node.call(pid, 'postpone'))).message, /Date .* assign a new/)
    assert.match((await rejection(node.call(pid, 'flip'))).message, /Uint16Array .* assign a new/)
    deepStrictEqual(await node.call(pid, 'all'), items)
  }),
)

test(
  'a wrong definition, role or method is refused by name',
  overSeeds(1, async (sim) => {
    const good = { name: 'any', initial: {}, leaderHandlers: { add() {} } }
    for (const [wrong, message] of [
      [{ name: undefined }, /name must be/],
      [{ initial: 0 }, /initial must be/],
      [{ initial: { text: 'x'.repeat(2 ** 20) } }, /state may have/],
      [{ leaderHandlers: { add: 1 } }, /leaderHandlers.add must be/],
      [{ handlers: { add() {} } }, /in both/],
      [{ elect() {} }, /'elect' is unknown/],
    ]) {
      assert.throws(() => defineLeader({ ...good, ...wrong }), message)
    }
    const node = await sim.startNode()
    const Leader = defineLeader(good)
    assert.match((await rejection(node.start(Leader, { role: 'boss' }))).message, 'role must be')
    assert.match((await rejection(node.call(await node.start(Leader), 'sub'))).message, "'add'")
  }),
)

test.run()
