import assert from 'node:assert/strict'
import {
  child,
  defineLeader,
  defineServer,
  defineSupervisor,
  fromMachine,
  groups,
  registry,
} from 'rookery'
import { simulate } from 'rookery/testing'
import { test } from 'uvu'
import { createMachine } from 'xstate'
import { inspectorOf } from '../support/inspection.js'
import { tapOf } from '../support/internals.js'
import { idle } from '../support/on-node.js'
import { until } from '../support/until.js'

const Counter = defineServer({
  name: 'counter',
  init: (more) => ({ count: 0, ...more }),
  handlers: {
    add: (state, by) => {
      state.count += by
    },
    nap: (_state, ms, self) => self.sleep(ms),
  },
})

/** `ask` and `open` send queries to `far` from another node. */
const fromAfar = (body) => () =>
  simulate({ seed: 1 }, async (sim) => {
    const [near, far] = await sim.cluster(2, { logger: false })
    const inspector = inspectorOf(near)
    const ask = (...query) => inspector.ask(far.name, ...query)
    const open = (...query) => inspector.open(far.name, ...query)
    await body({ sim, near, far, ask, open })
  })

test(
  'a stuck and flooded server tells its state, its next message and what it waits for',
  fromAfar(async ({ far, ask }) => {
    const more = { seen: new Map([[1n, new Date(0)]]), callback() {} }
    const pid = await far.start(Counter, more, { name: ['n', 'l', 'c'] })
    far.cast(pid, 'add', 2)
    far.cast(pid, 'nap', 60_000)
    for (let sent = 0; sent < 500; sent++) far.cast(pid, 'add', 1)
    const { label, kind, mailbox, next, waitsFor, keys } = await ask('info', pid)
    assert.deepEqual(
      [label, kind, mailbox, next, waitsFor, keys],
      ['counter', 'server', 500, 'cast add', ['the end of a sleep'], [['n', 'l', 'c']]],
    )
    const state = { count: 2, seen: more.seen, callback: '[Function: callback]' }
    assert.deepEqual(await ask('state', pid.id), state)
  }),
)

test(
  'the state of a machine, a leader and a supervisor is what their users think of as such',
  fromAfar(async ({ far, ask }) => {
    const machine = createMachine({ context: { n: 1 }, initial: 'on', states: { on: {} } })
    const Leader = defineLeader({ name: 'l', initial: { jobs: [] }, leaderHandlers: {} })
    const supervisor = await far.start(defineSupervisor({ children: [child(Counter)] }))
    const stateOf = async (behaviour) => ask('state', await far.start(behaviour))
    assert.deepEqual(await stateOf(fromMachine(machine)), { value: 'on', context: { n: 1 } })
    assert.deepEqual(await stateOf(Leader), { jobs: [] })
    assert.equal((await ask('state', supervisor))[0].id, 'counter')
  }),
)

test(
  'a huge state is cut, and a function or a dead process has none',
  fromAfar(async ({ far, ask }) => {
    const { list } = await ask('state', await far.start(Counter, { list: Array(1e6).fill(7) }))
    assert.ok(list.length < 50_000)
    assert.equal(list.at(-1), '…')
    const pid = far.spawn(idle)
    await assert.rejects(ask('state', pid), { code: 'badArgument', message: /no server/ })
    far.exit(pid, 'kill')
    await assert.rejects(ask('info', pid), { code: 'noproc' })
    await assert.rejects(ask('info', pid.id), { code: 'noproc' })
  }),
)

test(
  'a tree has supervisors first, restarts, stopped children, and says how many it left out',
  fromAfar(async ({ sim, far, ask }) => {
    for (let made = 0; made < 20; made++) far.spawn(idle)
    const children = ['one', 'two', 'three', 'four'].map((id) => child(Counter, undefined, { id }))
    const top = await far.start(defineSupervisor({ name: 'top', children }))
    await far.call(top, 'terminateChild', 'two')
    far.exit((await far.call(top, 'whichChildren'))[0].pid, 'kill')
    await until(sim, async () => (await far.call(top, 'whichChildren'))[0].restarts === 1)
    const { branches, more } = await ask('tree', { limit: 3 })
    assert.deepEqual(
      branches.map(({ process }) => process.label),
      ['top', undefined, 'rookery'],
    )
    assert.equal(more, 19)
    const below = branches[0].children
    assert.deepEqual(
      below.branches.map(({ child, process }) => [child.id, child.restarts, process?.kind]),
      [
        ['one', 1, 'server'],
        ['two', 0, undefined],
        ['three', 0, 'server'],
      ],
    )
    assert.equal(below.more, 1)
    assert.equal((await ask('tree', { under: top, limit: 9 })).branches.length, 4)
  }),
)

test('a walk through many processes meets each survivor once, while others end around it', () =>
  simulate({ seed: 1 }, async (sim) => {
    const node = await sim.startNode()
    const pids = Array.from({ length: 30_000 }, (_, index) =>
      node.spawn(idle, { label: index % 10_000 === 9_999 ? 'Survivor' : 'doomed' }),
    )
    const selection = { by: 'mailbox', limit: 5, text: 'survivor' }
    const walks = [1, 2].map(() => inspectorOf(node).ask(node.name, 'processes', selection))
    assert.equal(node.processes().length, 30_000)
    for (const [index, pid] of pids.entries()) if (index % 10_000 !== 9_999) node.exit(pid, 'kill')
    for (const { rows, total } of await Promise.all(walks)) {
      assert.deepEqual(
        [total, rows.map(({ pid }) => pid)],
        [3, [9_999, 19_999, 29_999].map((at) => pids[at])],
      )
    }
  }))

test(
  'messages are counted only while a tool asks for rates',
  fromAfar(async ({ sim, far, ask }) => {
    const tap = tapOf(far)
    await far.start(Counter, undefined, { label: 'quiet' })
    const busy = await far.start(Counter, undefined, { label: 'busy' })
    far.spawn(async (self) => {
      for (;;) {
        for (let sent = 0; sent < 10; sent++) self.cast(busy, 'add', 1)
        await self.sleep(50)
      }
    })
    assert.equal((await ask('report', {})).rate, undefined)
    assert.equal(tapOf(far), tap)
    await ask('report', { rates: true })
    await sim.advance(2500)
    const { rows } = await ask('processes', { by: 'rate', limit: 1 })
    assert.equal(rows[0].label, 'busy')
    assert.ok(Math.abs(rows[0].rate - 200) <= 10, `${rows[0].rate} a second`)
    assert.notEqual(tapOf(far), tap)
    await sim.advance(4000)
    assert.equal(tapOf(far), tap)
  }),
)

test(
  'a trace has messages, calls, casts and the exit in order, and counts what does not fit',
  fromAfar(async ({ far, open }) => {
    const pid = await far.start(Counter)
    const trace = await open('trace', pid)
    far.send(pid, { type: 'hello' })
    await far.call(pid, 'add', 1)
    for (let sent = 0; sent < 100; sent++) far.cast(pid, 'add', 2)
    await far.call(pid, 'add', 0)
    far.exit(pid, 'kill')
    const { events, skipped, done } = await trace.next()
    const shown = events.map(({ kind, method, value }) => [kind, method, value])
    assert.deepEqual(shown.slice(0, 3), [
      ['message', undefined, { type: 'hello' }],
      ['call', 'add', 1],
      ['cast', 'add', 2],
    ])
    assert.deepEqual(shown.at(-1), ['exit', undefined, 'killed'])
    assert.deepEqual([events.length + skipped, done], [104, true])
  }),
)

test(
  'a trace of an idle process answers at its next message, or empty before the request times out',
  fromAfar(async ({ sim, far, open }) => {
    const pid = far.spawn(async (self) => {
      for (;;) await self.receive()
    })
    const trace = await open('trace', pid)
    assert.deepEqual(await trace.next(), { events: [], skipped: 0, done: false })
    const step = trace.next()
    await sim.advance(1000)
    far.send(pid, 'hello')
    assert.deepEqual(
      (await step).events.map(({ value }) => value),
      ['hello'],
    )
    const last = trace.next()
    trace.close()
    assert.equal((await last).done, true)
  }),
)

test(
  'traces are limited in number, and end with the connection of the one who asked',
  fromAfar(async ({ sim, near, far, open }) => {
    const tap = tapOf(far)
    const pid = far.spawn(idle)
    for (let opened = 0; opened < 16; opened++) await open('trace', pid)
    await assert.rejects(open('trace', pid), { code: 'overloaded' })
    sim.kill(near)
    await until(sim, () => tapOf(far) === tap)
  }),
)

test(
  'the registry is searched by the words in a term, in any letter case',
  fromAfar(async ({ sim, far, ask }) => {
    far.spawn((self) => {
      for (let id = 0; id < 30; id++) registry.reg(self, ['n', 'l', ['User', id]], { id })
      groups.join(self, { room: 'users' })
      return idle(self)
    })
    await sim.advance(1)
    const one = await ask('registry', { text: "['user', 17]", limit: 5 })
    assert.deepEqual(
      one.rows.map(({ type, term, first }) => [type, term, first[0].value]),
      [['n', "[ 'User', 17 ]", '{ id: 17 }']],
    )
    const many = await ask('registry', { text: 'USER', limit: 5 })
    assert.deepEqual([one.more, many.more, many.rows.length], [false, true, 5])
    assert.equal(many.rows[0].type, 'group')
  }),
)

test(
  'a node that is paused, or a query that is unknown, is an error that names it',
  fromAfar(async ({ sim, far, ask }) => {
    await assert.rejects(ask('toString'), { code: 'notFound', message: /'toString'/ })
    sim.pause(far, 2000)
    await assert.rejects(ask('report', {}, 1000), { code: 'timeout', message: 'n2 did not answer' })
  }),
)

test.run()
