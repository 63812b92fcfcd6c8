// Each line under @ts-expect-error must fail to compile, and everything else must compile.

import {
  child,
  defer,
  defineProcess,
  defineServer,
  defineSupervisor,
  fail,
  fromMachine,
  type Group,
  groups,
  type Handlers,
  type KeyTo,
  leaderOf,
  type Pid,
  type RefTo,
  registry,
  type StartOptions,
  startNode,
} from 'rookery'
import { kvClient } from 'rookery/kv'
import { setup } from 'xstate'

const node = await startNode()

const Counter = defineServer({
  init: (total: number) => ({ total }),
  handlers: {
    add: (state, amount: number) => state.total + amount,
    read: async (state) => state.total,
    later: () => defer(Promise.resolve('text')),
    check: (state, limit: number) => (state.total > limit ? fail(new Error('over')) : true),
  },
})
const counter: RefTo<typeof Counter> = await node.start(Counter, 0)
;(await node.call(counter, 'add', 1)) satisfies number
;(await node.call(counter, 'read')) satisfies number
;(await node.call(counter, 'later')) satisfies string
;(await node.call(counter, 'check', 1, { timeout: 10 })) satisfies boolean
// @ts-expect-error: init needs its argument
node.start(Counter)
// @ts-expect-error: of the right type
node.start(Counter, 'zero')
// @ts-expect-error: there is no such method
node.call(counter, 'subtract', 1)
// @ts-expect-error: the argument is missing
node.call(counter, 'add')
// @ts-expect-error: the argument is of the wrong type
node.cast(counter, 'add', '1')
// @ts-expect-error: the reply is a number
;(await node.call(counter, 'add', 1)) satisfies string

const shared = { size: (state: string[]) => state.length } satisfies Handlers<string[]>
defineServer({ init: (): string[] => [], handlers: shared })

const Other = defineServer({ init() {}, handlers: { ping: () => 'pong' } })
const name: KeyTo<typeof Counter> = ['n', 'l', 'counter']
;(await node.call(name, 'read')) satisfies number
defineSupervisor({ children: [child(Counter, 0, { name }), child(Other)] })
// @ts-expect-error: a typed name knows its server's methods
node.call(name, 'ping')
// @ts-expect-error: the name is for another kind of server
node.start(Other, undefined, { name })
// @ts-expect-error: a property is no name
node.start(Other, undefined, { name: ['p', 'l', 'other'] })
// @ts-expect-error: a child needs its argument too
child(Counter)
// @ts-expect-error: a behaviour is no child
defineSupervisor({ children: [Other] })
// @ts-expect-error: there is no such strategy
defineSupervisor({ strategy: 'one_for_one', children: [] })

type Order = { type: 'order'; amount: number }
const clerk = node.spawn<Order>(async (self) => {
  const message = await self.receive()
  // @ts-expect-error: it may be a signal
  message.amount
  if (message.type === 'order')
    message.amount satisfies number
    // @ts-expect-error: with a timeout there may be no message
  ;(await self.receive(10)).type
  ;(await self.receive((m): m is Order => m.type === 'order')).amount satisfies number

  registry.updateCounter(self, ['c', 'l', 'orders'], 1) satisfies number
  registry.updateCounter(self, ['c', 'g', 'orders'], 1) satisfies Promise<number>
  // @ts-expect-error: a global write gives a promise
  registry.updateCounter(self, ['c', 'g', 'orders'], 1) satisfies number
  // @ts-expect-error: there is no such type of key
  registry.reg(self, ['x', 'l', 'orders'])
  // @ts-expect-error: a function is no term
  registry.reg(self, ['n', 'l', () => {}])
})
node.send(clerk, { type: 'order', amount: 1 })
// @ts-expect-error: it takes only orders
node.send(clerk, 'order')
// @ts-expect-error: a string is no pid
node.send('clerk', 1)
// @ts-expect-error: a plain process has no methods
node.call(await node.start(defineProcess({ run() {} })), 'add')
// @ts-expect-error: only a process can hold a key
registry.reg(node, ['n', 'l', 'name'])
// @ts-expect-error: only a process can receive
node.receive()

const clerks: Group<Pid<Order>> = 'clerks'
groups.publish(node, clerks, { type: 'order', amount: 1 })
// @ts-expect-error: its members take only orders
groups.publish(node, clerks, { type: 'refund' })

const found = registry.where(node, ['n', 'l', 'name'])
const leading = leaderOf(node, 'seats')
declare const startOptions: Omit<StartOptions, 'name'>
node.start(Counter, 1, startOptions)
node.start(Counter, 1, { on: leading ?? 'a', timeout: undefined })
// @ts-expect-error: there may be no leader
node.start(Counter, 1, { on: leading })
// @ts-expect-error: there is no such option
node.start(Counter, 1, { at: 'a' })
registry.select(node, { type: 'n', term: ['user', registry.ANY], pid: node.spawn(() => {}) })
// @ts-expect-error: the name may have no holder
registry.select(node, { pid: found })
// @ts-expect-error: a pattern has no such field
registry.select(node, { holder: node.spawn(() => {}) })
// @ts-expect-error: the name may have no holder
registry.getValue(node, ['p', 'l', 'role'], found)
// @ts-expect-error: the name may have no holder
groups.join(node, clerks, found)
// @ts-expect-error: the name may have no holder
groups.leave(node, clerks, found)
kvClient(node).scan()
kvClient(node).scan(undefined, { level: 'ONE' })

const machine = setup({
  types: { input: {} as { limit: number }, context: {} as { limit: number }, events: {} as Order },
}).createMachine({ context: ({ input }) => input, initial: 'idle', states: { idle: {} } })
// A library can export it: its type has a name.
export const Machine = fromMachine(machine)
const running = await node.start(Machine, { limit: 1 })
node.send(running, { type: 'order', amount: 1 })
;(await node.call(running, 'snapshot')).context.limit satisfies number
// @ts-expect-error: the machine needs its input
node.start(fromMachine(machine))
// @ts-expect-error: the machine has no such event
node.send(running, { type: 'refund' })

// @ts-expect-error: there is no such option
startNode({ seed: [] })
