import assert from 'node:assert/strict'
import { child, defineSupervisor, fromMachine, processOf } from 'rookery'
import { test } from 'uvu'
import { assign, createMachine, fromCallback, fromPromise } from 'xstate'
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

test.run()
