import assert from 'node:assert/strict'
import { AsyncLocalStorage } from 'node:async_hooks'
import { defineLeader, defineServer } from 'rookery'
import { defineOperation, Manager, operationsClient } from 'rookery/operations'
import { simulate } from 'rookery/testing'
import { test } from 'uvu'
import { idle } from '../../support/on-node.js'
import { until } from '../../support/until.js'

const storage = new AsyncLocalStorage()
const asRequest = (action) => storage.run('request', action)

/** `note(place)` records the current store. `expect` waits for all places, and checks them. */
function observer(sim) {
  const seen = {}
  function note(place) {
    seen[place] ??= new Set()
    seen[place].add(storage.getStore())
  }
  async function expect(store, places) {
    await until(sim, () => places.every((place) => place in seen))
    for (const place of places) assert.deepEqual([place, ...seen[place]], [place, store])
  }
  return { note, expect }
}

function onNodeInContext(body) {
  return () =>
    simulate({ seed: 1 }, async (sim) => {
      const { note, expect } = observer(sim)
      const log = () => note('logger')
      const logger = { debug: log, info: log, warn: log, error: log }
      const [node] = await storage.run('node', () => sim.cluster(1, { logger }))
      await body({ sim, node, note, expect: (...places) => expect('node', places) })
    })
}

test(
  "a process that a request spawns, wakes and ends runs in the node's context",
  onNodeInContext(async ({ sim, node, note, expect }) => {
    const pid = asRequest(() =>
      node.spawn(async (self) => {
        note('body')
        self.signal.addEventListener('abort', () => note('abort'))
        await self.receive()
        note('receive')
        await self.receive(() => !note('predicate'))
        await self.sleep(5)
        note('sleep')
        await idle(self).finally(() => note('finally'))
      }),
    )
    for (const message of [1, 2]) {
      await sim.advance(10)
      asRequest(() => node.send(pid, message))
    }
    await expect('body', 'receive', 'predicate', 'sleep')
    asRequest(() => node.exit(pid, 'kill'))
    await sim.advance(10)
    await asRequest(() => node.run(() => note('run')))
    asRequest(() => node.log.info({}, 'a line'))
    await expect('abort', 'finally', 'run', 'logger')
  }),
)

test(
  "a server runs in the node's context, and its callers keep their own",
  onNodeInContext(async ({ sim, node, note, expect }) => {
    const Server = defineServer({
      init: () => note('init'),
      handlers: {
        async slow(_state, _arg, self) {
          note('handler')
          self.sendAfter(1, self.pid, 'tick')
          await self.sleep(5)
          note('handler')
        },
      },
      info: () => note('info'),
      terminate: () => note('terminate'),
    })
    const server = await asRequest(() => node.start(Server))
    await sim.advance(10)
    const call = async () => {
      await node.call(server, 'slow')
      return storage.getStore()
    }
    const callers = ['red', 'green', 'blue']
    assert.deepEqual(await Promise.all(callers.map((name) => storage.run(name, call))), callers)
    await sim.advance(10)
    await asRequest(() => node.stop())
    await expect('init', 'handler', 'info', 'terminate', 'logger')
  }),
)

test(
  "leaders and operations run in the node's context",
  onNodeInContext(async ({ sim, node, note, expect }) => {
    const Leader = defineLeader({
      name: 'leader',
      initial: {},
      elected(_draft, self) {
        note('elected')
        self.term.signal.addEventListener('abort', () => note('term'))
      },
      leaderHandlers: { touch: (_draft, _arg, self) => self.broadcast(!note('leaderHandler')) },
      fromLeader: () => note('fromLeader'),
    })
    const leader = await asRequest(() => node.start(Leader))
    await asRequest(() => node.call(leader, 'touch'))
    await expect('elected', 'leaderHandler', 'fromLeader')
    asRequest(() => node.exit(leader, 'kill'))
    await expect('term')

    const step = { name: 'only', run: () => note('step') }
    const operation = defineOperation({ name: 'operation', steps: [step] })
    await sim.advance(10)
    await asRequest(() => node.start(Manager, { operations: [operation] }))
    await asRequest(() => operationsClient(node).submit(operation, {}))
    await expect('step')
  }),
)

test(
  'a store that a process sets does not become that of the node',
  onNodeInContext(async ({ sim, node, note, expect }) => {
    const pid = node.spawn((self) => {
      storage.enterWith('body')
      self.signal.addEventListener('abort', () => {
        storage.enterWith('listener')
        node.spawn(() => note('spawned by a listener'))
      })
      return idle(self)
    })
    await sim.advance(10)
    node.exit(pid, 'kill')
    await sim.advance(10)
    node.spawn(() => note('spawned later'))
    await expect('spawned by a listener', 'spawned later')
  }),
)

test('each node of a program has its own context, also in a long run of messages', () =>
  simulate({ seed: 1 }, async (sim) => {
    const { note, expect } = observer(sim)
    const Server = defineServer({
      init: () => ({}),
      handlers: { note: (_state, _arg, self) => note(self.node.name) },
    })
    const a = await storage.run('a', () => sim.startNode({ name: 'a' }))
    const b = await storage.run('b', () => sim.startNode({ name: 'b', seeds: [a.address] }))
    await until(sim, () => a.nodes().length > 0)
    const [near, far] = [await a.start(Server), await b.start(Server)]
    await a.run(async (self) => {
      for (let sent = 0; sent < 5000; sent++) self.cast(near, 'note')
      await self.call(near, 'note')
      await self.call(far, 'note')
      await b.call(far, 'note')
    })
    await expect('a', ['a'])
    await expect('b', ['b'])
  }))

test.run()
