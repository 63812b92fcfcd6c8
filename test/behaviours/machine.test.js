import assert from 'node:assert/strict'
import { AsyncLocalStorage } from 'node:async_hooks'
import { child, defineSupervisor, fromMachine, processOf } from 'rookery'
import { test } from 'uvu'
import {
  assign,
  createMachine,
  enqueueActions,
  fromCallback,
  fromPromise,
  sendTo,
  spawnChild,
} from 'xstate'
import { endOf, flush, idle, onNode, rejection } from '../support/on-node.js'

const boom = new Error('boom')
const throws = () => {
  throw boom
}

const Door = fromMachine(
  createMachine({
    id: 'door',
    context: ({ input }) => ({ openings: input }),
    initial: 'locked',
    on: { BREAK: { actions: throws }, REMOVE: '.gone' },
    states: {
      locked: { on: { OPEN: 'open' } },
      open: {
        entry: assign({ openings: ({ context }) => context.openings + 1 }),
        after: { 60000: 'locked' },
        on: { HOLD: 'held' },
      },
      held: {},
      gone: { type: 'final' },
    },
  }),
)

test(
  "a machine takes messages as events, and its delays run on the node's clock",
  onNode(async (self) => {
    const door = await self.start(Door, 10)
    self.send(door, { type: 'OPEN' })
    await self.sleep(59_000)
    assert.deepEqual(await self.call(door, 'snapshot'), {
      value: 'open',
      context: { openings: 11 },
    })
    await self.sleep(2000)
    assert.equal((await self.call(door, 'snapshot')).value, 'locked')
    for (const type of ['OPEN', 'HOLD']) self.send(door, { type })
    await self.sleep(61_000)
    assert.equal((await self.call(door, 'snapshot')).value, 'held')
  }),
)

test(
  'a machine ends with normal in a final state',
  onNode(async (self) => {
    const door = await self.start(Door, 0)
    self.send(door, { type: 'REMOVE' })
    assert.equal(await endOf(self, door), 'normal')
  }),
)

test(
  'an action that throws is a crash, and the supervisor starts the machine afresh',
  onNode(async (self, { problems }) => {
    const name = ['n', 'l', 'door']
    await self.start(defineSupervisor({ children: [child(Door, 5, { name })] }))
    for (const type of ['OPEN', 'BREAK']) self.send(name, { type })
    await self.sleep(1)
    assert.deepEqual(await self.call(name, 'snapshot'), {
      value: 'locked',
      context: { openings: 5 },
    })
    assert.deepEqual(
      problems().map(({ label, lastMessage, err }) => [label, lastMessage, err]),
      [['door', 'BREAK', boom]],
    )
  }),
)

test(
  'a throw at the start rejects start, and an invoked promise that rejects is a crash',
  onNode(async (self) => {
    for (const config of [{ entry: throws }, { context: throws }]) {
      assert.equal(await rejection(self.start(fromMachine(createMachine(config)))), boom)
    }
    const invoke = { src: fromPromise(() => self.sleep(5).then(throws)) }
    assert.equal(await endOf(self, await self.start(fromMachine(createMachine({ invoke })))), boom)
  }),
)

test(
  'actions reach their process, signals are events, and invoked actors stop with the process',
  onNode(async (self) => {
    const watched = self.spawn(idle)
    const machine = createMachine({
      entry: ({ system }) => processOf(system).monitor(watched),
      invoke: { src: fromCallback(() => () => self.send(self.pid, 'cleaned up')) },
      on: {
        DOWN: { actions: ({ system, event }) => processOf(system).send(self.pid, event.reason) },
      },
    })
    const pid = await self.start(fromMachine(machine))
    self.exit(watched, 'gone')
    assert.deepEqual(await flush(self), ['gone'])
    self.exit(pid, 'kill')
    assert.deepEqual(await flush(self), ['cleaned up'])
  }),
)

test(
  'what is no event is dropped with a warning, and what is no machine is refused',
  onNode(async (self, { problems }) => {
    const door = await self.start(Door, 0)
    for (const message of ['OPEN', null]) self.send(door, message)
    assert.equal((await self.call(door, 'snapshot')).value, 'locked')
    assert.equal(problems().length, 2)
    assert.throws(() => fromMachine({ initial: 'a' }), { code: 'badArgument' })
  }),
)

test(
  'a machine finds its process while it works out its first state',
  onNode(async (self) => {
    const machine = createMachine({
      entry: assign({ pid: ({ system }) => processOf(system).pid }),
    })
    const pid = await self.start(fromMachine(machine))
    assert.equal((await self.call(pid, 'snapshot')).context.pid, pid)
  }),
)

const rejects = async () => throws()

/** Actor logic that is in `running`, under `name`, from its start until its cleanup. */
const tracked = (running, name) =>
  fromCallback(({ receive }) => {
    running.add(name)
    receive(throws)
    return () => running.delete(name)
  })

test(
  'however a machine ends, what it invoked or spawned stops, and so do its delays',
  onNode(async (self) => {
    const events = ['THROW', 'REJECT', 'GUARD', 'CHILD', 'LATE', 'STOP', 'FINISH']
    const endings = [
      ...events.map((type) => (pid) => self.send(pid, { type })),
      ...['kill', 'shutdown', boom].map((reason) => (pid) => self.exit(pid, reason)),
    ]
    for (const [index, end] of endings.entries()) {
      const running = new Set()
      const after = { 1000: { actions: () => running.add('delay') } }
      const promise = fromPromise(({ signal }) => {
        running.add('promise')
        signal.onabort = () => running.delete('promise')
        return new Promise(() => {})
      })
      const machine = createMachine({
        context: ({ spawn }) => ({ spawned: spawn(tracked(running, 'spawned')) }),
        invoke: [
          { id: 'invoked', src: tracked(running, 'invoked') },
          { src: promise },
          { src: createMachine({ invoke: { src: tracked(running, 'nested') }, after }) },
        ],
        after,
        initial: 'on',
        states: { on: {}, off: { type: 'final' } },
        on: {
          THROW: { actions: throws },
          REJECT: { actions: rejects },
          GUARD: { guard: throws },
          CHILD: { actions: sendTo('invoked', { type: 'ANY' }) },
          LATE: {
            actions: [spawnChild(tracked(running, 'late')), spawnChild(fromCallback(throws))],
          },
          STOP: { actions: ({ system }) => processOf(system).stop('enough') },
          FINISH: '.off',
        },
      })
      const pid = await self.start(fromMachine(machine))
      assert.equal(running.size, 4)
      const ended = endOf(self, pid)
      end(pid)
      await ended
      await self.sleep(2000)
      assert.deepEqual([index, ...running], [index])
    }
  }),
)

test(
  'a machine that fails or is killed while it starts leaves nothing running',
  onNode(async (self) => {
    const running = new Set()
    const invoke = { src: tracked(running, 'invoked') }
    const context = ({ self: { system } }) => {
      processOf(system).exit(processOf(system).pid, 'kill')
      return {}
    }
    for (const config of [{ entry: throws }, { context }]) {
      await rejection(self.start(fromMachine(createMachine({ invoke, ...config }))))
      assert.deepEqual([...running], [])
    }
  }),
)

test(
  'an async action that rejects crashes its machine, wherever it is declared',
  onNode(async (self, { problems }) => {
    const later = (state) => ({
      initial: 'a',
      states: { a: { after: { 5: 'b' }, ...state }, b: {} },
    })
    const slow = async ({ system }) => processOf(system).sleep(5).then(throws)
    const configs = [
      { entry: slow },
      { entry: 'named' },
      later({ exit: rejects }),
      later({ exit: { type: 'named', params: {} } }),
      later({ exit: enqueueActions(({ enqueue }) => enqueue(rejects)) }),
      { invoke: { src: createMachine({ entry: slow }) } },
      { entry: spawnChild(createMachine({ invoke: { src: createMachine({ entry: slow }) } })) },
    ]
    for (const config of configs) {
      const machine = createMachine(config, { actions: { named: slow } })
      assert.equal(await endOf(self, await self.start(fromMachine(machine))), boom)
    }
    assert.deepEqual(
      problems().map(({ message, err }) => [message, err]),
      configs.map(() => ['a process crashed', boom]),
    )
  }),
)

test(
  "a parent may handle its child machine's rejection, and the child's own actors stop",
  onNode(async (self) => {
    const running = new Set()
    const src = createMachine({ entry: rejects, invoke: { src: tracked(running, 'nested') } })
    const states = { trying: { invoke: { src, onError: 'failed' } }, failed: {} }
    const pid = await self.start(fromMachine(createMachine({ initial: 'trying', states })))
    await self.sleep(1)
    assert.equal((await self.call(pid, 'snapshot')).value, 'failed')
    assert.deepEqual([...running], [])
  }),
)

test(
  'a rejection after the end of its machine is logged, unless the end caused it',
  onNode(async (self, { problems }) => {
    const fenced = ({ system }) => processOf(system).sleep(1000)
    const states = { done: { type: 'final', entry: [fenced, rejects] } }
    await self.start(fromMachine(createMachine({ initial: 'done', states })))
    await self.sleep(2000)
    assert.deepEqual(
      problems().map(({ message, err }) => [message, err]),
      [['an action failed after its machine had ended', boom]],
    )
  }),
)

test(
  "a machine never runs in the async context of an event's sender",
  onNode(async (self) => {
    const storage = new AsyncLocalStorage()
    const seen = []
    const note = (place) => () => seen.push([place, storage.getStore()])
    let emit
    const source = fromCallback(({ sendBack }) => {
      emit = sendBack
      return note('cleanup')
    })
    const invoke = [
      { src: fromPromise(async () => note('invoked')()) },
      { src: createMachine({ entry: note('child') }) },
    ]
    const machine = createMachine({
      invoke: { src: source },
      initial: 'a',
      states: {
        a: { on: { GO: { target: 'b', guard: note('guard'), actions: note('action') } } },
        b: { invoke, after: { 5: { actions: note('delay') } } },
      },
    })
    const pid = await self.start(fromMachine(machine))
    storage.run('request', () => emit({ type: 'GO' }))
    await self.sleep(10)
    storage.run('request', () => self.exit(pid, 'kill'))
    const places = ['guard', 'action', 'invoked', 'child', 'delay', 'cleanup']
    assert.deepEqual(
      seen,
      places.map((place) => [place, undefined]),
    )
  }),
)

test.run()
