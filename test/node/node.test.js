import assert from 'node:assert/strict'
import { child, defineServer, defineSupervisor, registry, startNode } from 'rookery'
import { simulate } from 'rookery/testing'
import { test } from 'uvu'
import { idle, rejection } from '../support/on-node.js'

const boom = new Error('boom')
const withNode = (body) => () =>
  simulate({ seed: 1 }, async (sim) => body(await sim.startNode({ logger: false })))

const Noting = defineServer({
  init: (arg) => arg,
  handlers: { note: ({ events }, text) => events.push(text) },
  async terminate({ id, events }, reason, self) {
    await self.sleep(10)
    events.push(`${id} ${reason}`)
  },
})

test(
  'run resolves with the result, and rejects with what ended the process',
  withNode(async (node) => {
    assert.equal(await node.run(() => 42), 42)
    assert.equal(await node.run((self) => self.stop()), undefined)
    assert.equal(await rejection(node.run(() => Promise.reject(boom))), boom)
    const linked = node.run((self) => {
      self.spawn(() => Promise.reject(boom), { link: true })
      return idle(self)
    })
    assert.equal(await rejection(linked), boom)
    const killed = node.run((self) => {
      self.exit(self.pid, 'kill')
      return 'too late'
    })
    await assert.rejects(killed, { code: 'exited', cause: 'killed' })
    assert.deepEqual(node.processes(), [])
  }),
)

test(
  'processes lists what the program started, with mailboxes, links and keys',
  withNode(async (node) => {
    let linked
    const body = (self) => {
      registry.reg(self, ['n', 'l', 'name'])
      linked = self.spawn(idle, { link: true })
      return self.sleep(1000)
    }
    const pid = node.spawn(body, { label: 'sleeper' })
    node.send(pid, 'unread')
    await node.sleep(1)
    assert.deepEqual(node.processes(), [
      { pid, label: 'sleeper', mailbox: 1, links: [linked], keys: [['n', 'l', 'name']] },
      { pid: linked, label: undefined, mailbox: 0, links: [pid], keys: [] },
    ])
  }),
)

test(
  'stop shuts top-level processes down newest first, and then those they left behind',
  withNode(async (node) => {
    const events = []
    const first = await node.start(Noting, { id: 'first', events })
    await node.run((self) => self.start(Noting, { id: 'orphan', events }))
    const tree = await node.start(defineSupervisor({ children: [] }))
    await node.start(Noting, { id: 'last', events })
    await node.call(tree, 'startChild', child(Noting, { id: 'supervised', events }))
    node.cast(first, 'note', 'sent just before')
    await Promise.all([node.stop(), node.stop()])
    const stopped = ['last', 'supervised', 'first', 'orphan'].map((id) => `${id} shutdown`)
    assert.deepEqual([events, node.processes()], [['sent just before', ...stopped], []])
  }),
)

test(
  'a hundred processes that ignore the shutdown hold stop up for five seconds in all',
  withNode(async (node) => {
    for (let made = 0; made < 100; made++) {
      node.spawn((self) => {
        self.trapExits = true
        return new Promise(() => {})
      })
    }
    const start = node.now()
    await node.stop()
    assert.ok(node.now() - start >= 5000 && node.now() - start < 5500)
    assert.deepEqual(node.processes(), [])
  }),
)

test(
  'a node that has stopped rejects what waited, and starts nothing',
  withNode(async (node) => {
    const sleeping = node.sleep(60_000)
    const running = rejection(node.run(idle))
    await node[Symbol.asyncDispose]()
    assert.equal((await running).cause, 'shutdown')
    for (const promise of [sleeping, node.run(idle), node.start(Noting), node.sleep(1)]) {
      await assert.rejects(promise, { code: 'stopped' })
    }
    assert.throws(() => node.spawn(idle), { code: 'stopped' })
  }),
)

test('a wrong option is refused by name, and a secret is never quoted', async () => {
  const WRONG = [
    [{ seed: [] }, /'seed' is unknown in startNode's options; use .*seeds/],
    [{ name: 'two words' }, /name must be up to 255 letters/],
    [{ listen: true }, /listen must be a port/],
    [{ seeds: '127.0.0.1:7000' }, /seeds must be an array/],
    [{ secret: 'hunter2' }, /^secret must be a string of at least 16 characters(?!.*hunter2)/],
    [{ lease: '5s' }, /lease must be a number of milliseconds/],
    [{ exposes: [Noting] }, /exposes\[0\] needs a name/],
    [{ logger: {} }, /logger must be false, or an object/],
    [null, /options must be an object/],
  ]
  for (const [options, message] of WRONG) {
    await assert.rejects(startNode(options), { code: 'badArgument', message })
  }
})

test(
  'stop does not list the processes anew for each link of a chain',
  withNode(async (node) => {
    let left = 2000
    const extend = (self) => {
      if (--left > 0) self.spawn(extend, { link: true })
      return self.receive()
    }
    node.spawn(extend)
    await node.sleep(1)
    const { actors } = node.runtime
    const list = actors.items.bind(actors)
    let listed = 0
    actors.items = () => {
      listed++
      return list()
    }
    await node.stop()
    assert.ok(listed <= 5, `${listed} times`)
    assert.deepEqual(node.processes(), [])
  }),
)

test(
  "a process that does not trap exits gets 'shutdown', whatever time others have used up",
  withNode(async (node) => {
    const innocent = rejection(node.run(idle))
    node.spawn((self) => {
      self.trapExits = true
      return idle(self)
    })
    await node.stop()
    assert.equal((await innocent).cause, 'shutdown')
  }),
)

test.run()
