import assert from 'node:assert/strict'
import { getEventListeners } from 'node:events'
import { defer, defineProcess, defineServer, fail, registry } from 'rookery'
import { test } from 'uvu'
import { endOf, flush, idle, onNode, rejection } from '../support/on-node.js'

const boom = new Error('boom')

/** A server that runs the function it is called with, and writes down what happens to it. */
function recorder(events, { trapExits = false } = {}) {
  return defineServer({
    name: 'recorder',
    init(_arg, self) {
      self.trapExits = trapExits
      return events
    },
    handlers: {
      run: (_state, action, self) => action(self),
      note: (state, text) => state.push(text),
      async slow(state, ms, self) {
        state.push('begin')
        await self.sleep(ms)
        state.push('end')
        return ms
      },
    },
    info: (state, message) => state.push(message),
    async terminate(state, reason, self) {
      await self.sleep(10)
      state.push(['terminate', reason])
    },
  })
}

test(
  'calls, casts and plain messages are handled in the order in which they were sent',
  onNode(async (self) => {
    const events = []
    const server = await self.start(recorder(events))
    self.cast(server, 'note', 'cast')
    self.send(server, 'plain')
    assert.equal(await self.call(server, 'note', 'call'), 3)
    assert.deepEqual(events, ['cast', 'plain', 'call'])
  }),
)

test(
  'async handlers run one at a time',
  onNode(async (self) => {
    const events = []
    const server = await self.start(recorder(events))
    const results = await Promise.all([30, 10].map((ms) => self.call(server, 'slow', ms)))
    assert.deepEqual(results, [30, 10])
    assert.deepEqual(events, ['begin', 'end', 'begin', 'end'])
  }),
)

test(
  'start resolves after init, and what is sent to the name meanwhile waits for it',
  onNode(async (self) => {
    const Slow = defineServer({
      init: (arg, server) => server.sleep(100).then(() => arg),
      handlers: { get: (state) => state },
    })
    const name = ['n', 'l', 'slow']
    const start = self.now()
    const starting = self.start(Slow, 'state', { name })
    const early = self.call(name, 'get')
    assert.equal(await starting, registry.where(self, name))
    assert.ok(self.now() - start >= 100)
    assert.equal(await early, 'state')
  }),
)

test(
  'a failed init rejects start with its error, frees the name and leaves the caller alone',
  onNode(async (self, { node }) => {
    const throws = () => {
      throw boom
    }
    for (const init of [throws, async () => throws()]) {
      const options = { link: true, name: ['n', 'l', 'name'] }
      const Broken = defineServer({ init, handlers: {}, terminate: assert.fail })
      assert.equal(await rejection(self.start(Broken, undefined, options)), boom)
    }
    await self.sleep(1)
    assert.deepEqual(
      node.processes().map(({ links }) => links),
      [[]],
    )
  }),
)

test(
  'a start with a taken name rejects before init runs',
  onNode(async (self) => {
    registry.reg(self, ['n', 'l', 'name'])
    const Never = defineServer({ init: assert.fail, handlers: {} })
    const options = { name: ['n', 'l', 'name'], link: true }
    await assert.rejects(self.start(Never, undefined, options), { code: 'taken' })
  }),
)

test(
  'a start that times out or is killed leaves no process',
  onNode(async (self, { node }) => {
    const Stuck = defineServer({ init: (_arg, server) => server.receive(), handlers: {} })
    await assert.rejects(self.start(Stuck, 0, { timeout: 50, link: true }), { code: 'timeout' })
    const starting = self.start(Stuck, 0, { link: true })
    self.exit(node.processes().at(-1).pid, 'kill')
    await assert.rejects(starting, { code: 'exited', cause: 'killed' })
    assert.equal(node.processes().length, 1)
  }),
)

test(
  'a throw gives its caller exited and those queued behind it noproc, after terminate',
  onNode(async (self, { problems }) => {
    const events = []
    const server = await self.start(recorder(events))
    const ended = endOf(self, server)
    const calls = [
      self.call(server, 'run', () => Promise.reject(boom)),
      self.call(server, 'note', 'unseen'),
    ]
    const [crashed, queued] = await Promise.all(calls.map(rejection))
    assert.deepEqual([crashed.code, crashed.cause, queued.code], ['exited', boom, 'noproc'])
    assert.deepEqual([await ended, events], [boom, [['terminate', boom]]])
    assert.deepEqual(
      problems().map(({ label, lastMessage }) => [label, lastMessage]),
      [['recorder', 'call run']],
    )
    await assert.rejects(self.call(server, 'note'), { code: 'noproc' })
  }),
)

test(
  'a call times out after five seconds or as told, and its late reply is dropped',
  onNode(async (self) => {
    const server = await self.start(recorder([]))
    const start = self.now()
    const message = /a call of 'slow' on <.*> timed out after 5000 ms/
    await assert.rejects(self.call(server, 'slow', 6000), { code: 'timeout', message })
    assert.ok(self.now() - start >= 5000 && self.now() - start < 5010)
    await assert.rejects(self.call(server, 'slow', 1, { timeout: 10 }), { code: 'timeout' })
    assert.equal(await self.call(server, 'slow', 9000, { timeout: Infinity }), 9000)
    assert.deepEqual(await flush(self), [])
  }),
)

test(
  'a signal aborts a call, and one that is aborted already keeps it from being sent',
  onNode(async (self) => {
    const events = []
    const server = await self.start(recorder(events))
    const controller = new AbortController()
    const { signal } = controller
    const call = self.call(server, 'slow', 100, { signal })
    controller.abort(boom)
    assert.equal(await rejection(call), boom)
    assert.equal(await rejection(self.call(server, 'note', 'unsent', { signal })), boom)
    await self.sleep(200)
    assert.deepEqual(events, ['begin', 'end'])
  }),
)

test(
  'an unknown method is refused, and leaves the server alone',
  onNode(async (self, { problems }) => {
    const server = await self.start(recorder([]))
    for (const method of ['nope', 'toString', '__proto__']) {
      await assert.rejects(self.call(server, method), { code: 'badArgument', message: /'note'/ })
    }
    await assert.rejects(self.call(self.spawn(idle), 'any'), { code: 'badArgument' })
    self.cast(server, 'nope')
    assert.equal(await self.call(server, 'note', 'alive'), 1)
    assert.match(problems()[0].message, /dropped a cast.*'nope'/)
  }),
)

test(
  'a server that calls itself is told so',
  onNode(async (self) => {
    const server = await self.start(recorder([]))
    const error = await self.call(server, 'run', (own) => rejection(own.call(own.pid, 'note')))
    assert.equal(error.code, 'callingSelf')
  }),
)

test(
  'defer lets the server move on, and fail rejects the caller alone',
  onNode(async (self) => {
    const server = await self.start(recorder([]))
    let answer
    const later = self.call(server, 'run', () =>
      defer(new Promise((resolve) => (answer = resolve))),
    )
    assert.equal(await rejection(self.call(server, 'run', () => fail(boom))), boom)
    assert.equal(await rejection(self.call(server, 'run', async () => fail(boom))), boom)
    assert.equal(await rejection(self.call(server, 'run', () => defer(Promise.reject(boom)))), boom)
    self.cast(server, 'run', () => defer(Promise.reject(boom)))
    answer(42)
    assert.deepEqual([await later, await self.call(server, 'note')], [42, 1])
  }),
)

test(
  'a deferred reply rejects with exited when the server ends first',
  onNode(async (self) => {
    const server = await self.start(recorder([]))
    const later = self.call(server, 'run', (own) => defer(own.sleep(1000)))
    await self.sleep(1)
    self.exit(server, 'kill')
    await assert.rejects(later, { code: 'exited', cause: 'killed' })
  }),
)

test(
  'stop lets the running handler reply, then runs terminate',
  onNode(async (self) => {
    const events = []
    const server = await self.start(recorder(events))
    const ended = endOf(self, server)
    const stopping = self.call(server, 'run', async (own) => {
      own.stop('done')
      await own.sleep(5)
      return 'bye'
    })
    const queued = rejection(self.call(server, 'note', 'unseen'))
    assert.deepEqual([await stopping, (await queued).code, await ended], ['bye', 'noproc', 'done'])
    assert.deepEqual(events, [['terminate', 'done']])
  }),
)

test(
  'stop from outside a handler ends an idle server',
  onNode(async (self) => {
    const events = []
    const server = await self.start(recorder(events))
    const own = await self.call(server, 'run', (process) => process)
    own.stop()
    assert.deepEqual([await endOf(self, server), events], ['normal', [['terminate', 'normal']]])
  }),
)

test(
  'a server that is shut down finishes its running handler and runs terminate',
  onNode(async (self) => {
    const events = []
    const server = await self.start(recorder(events))
    self.cast(server, 'note', 'sent before')
    const running = self.call(server, 'slow', 100)
    const queued = rejection(self.call(server, 'note', 'unseen'))
    self.exit(server, 'shutdown')
    const outcomes = [await endOf(self, server), await running, (await queued).code]
    assert.deepEqual(outcomes, ['shutdown', 100, 'noproc'])
    assert.deepEqual(events, ['sent before', 'begin', 'end', ['terminate', 'shutdown']])
  }),
)

test(
  'one that traps exits handles everything that came before the shutdown',
  onNode(async (self) => {
    const events = []
    const server = await self.start(recorder(events, { trapExits: true }))
    self.cast(server, 'slow', 100)
    self.cast(server, 'note', 'before')
    self.exit(server, 'shutdown')
    self.cast(server, 'note', 'after')
    await endOf(self, server)
    assert.deepEqual(events, ['begin', 'end', 'before', ['terminate', 'shutdown']])
  }),
)

test(
  "terminate does not run after a kill or a link's crash",
  onNode(async (self) => {
    const events = []
    const [killed, linked] = [
      await self.start(recorder(events)),
      await self.start(recorder(events)),
    ]
    const ends = [endOf(self, killed), endOf(self, linked)]
    const interrupted = rejection(self.call(killed, 'slow', 100))
    await self.sleep(1)
    self.exit(killed, 'kill')
    self.spawn((other) => {
      other.link(linked)
      throw boom
    })
    assert.deepEqual(await Promise.all(ends), ['killed', boom])
    await self.sleep(200)
    assert.deepEqual([(await interrupted).code, events], ['exited', ['begin']])
  }),
)

test(
  'a server that traps exits gets them in info, but ends with its parent',
  onNode(async (self) => {
    const events = []
    const parent = self.spawn(async (other) => {
      const options = { link: true }
      other.send(self.pid, await other.start(recorder(events, { trapExits: true }), 0, options))
      await idle(other)
    })
    const server = await self.receive()
    const worker = await self.call(server, 'run', (own) => own.spawn(() => {}, { link: true }))
    await self.sleep(1)
    self.exit(parent, 'boom')
    assert.equal(await endOf(self, server), 'boom')
    assert.deepEqual(events, [
      { type: 'EXIT', pid: worker, reason: 'normal' },
      ['terminate', 'boom'],
    ])
  }),
)

test(
  'a terminate that throws ends the server with that error',
  onNode(async (self) => {
    const terminate = () => Promise.reject(boom)
    const server = await self.start(defineServer({ init() {}, handlers: {}, terminate }))
    self.exit(server, 'shutdown')
    assert.equal(await endOf(self, server), boom)
  }),
)

test(
  'a handler can receive plain messages, and calls keep their order',
  onNode(async (self) => {
    const events = []
    const server = await self.start(recorder(events))
    const waiting = self.call(server, 'run', (own) => own.receive())
    const queued = self.call(server, 'note', 'queued')
    for (const message of ['for the handler', 'for info']) self.send(server, message)
    assert.deepEqual([await waiting, await queued], ['for the handler', 1])
    await self.sleep(1)
    assert.deepEqual(events, ['queued', 'for info'])
  }),
)

test(
  'a cancelled timer never reaches info',
  onNode(async (self) => {
    const events = []
    const server = await self.start(recorder(events))
    await self.call(server, 'run', async (own) => {
      const [cancelled] = ['cancelled', 'kept'].map((text) => own.sendAfter(1, own.pid, text))
      await own.sleep(5)
      cancelled.cancel()
    })
    await self.sleep(1)
    assert.deepEqual(events, ['kept'])
  }),
)

test(
  'a plain process as a behaviour has run up to its first await when start resolves',
  onNode(async (self) => {
    const Greeter = defineProcess({
      async run(greeting, own) {
        registry.reg(own, ['p', 'l', 'greeters'])
        own.send(await own.receive(), greeting)
      },
    })
    const pid = await self.start(Greeter, 'hello')
    assert.deepEqual(registry.lookupPids(self, ['p', 'l', 'greeters']), [pid])
    self.send(pid, self.pid)
    assert.deepEqual(await flush(self), ['hello'])
  }),
)

test('a wrong definition is refused by name', () => {
  const refused = (message) => ({ code: 'badArgument', message })
  const init = () => {}
  assert.throws(() => defineServer({ handlers: {} }), refused(/init must be a function/))
  assert.throws(() => defineServer({ init }), refused(/handlers must be an object/))
  assert.throws(() => defineServer({ init, handlers: { a: 1 } }), refused(/handlers\.a must be/))
  assert.throws(() => defineServer({ init, handler: {} }), refused(/'handler' is unknown/))
  assert.throws(() => defineProcess({}), refused(/run must be a function/))
  assert.throws(() => defer(5), refused(/promise must be a promise/))
})

test(
  'any number of calls can share a signal, with one listener while any of them waits',
  onNode(async (self) => {
    const handlers = { quick: () => 1, never: () => defer(new Promise(() => {})) }
    const server = await self.start(defineServer({ init() {}, handlers }))
    const controller = new AbortController()
    const { signal } = controller
    const many = (method) =>
      Array.from({ length: 50 }, () => self.call(server, method, undefined, { signal }))
    await Promise.all(many('quick'))
    assert.equal(getEventListeners(signal, 'abort').length, 0)
    const errors = Promise.all(many('never').map(rejection))
    await Promise.all(many('quick'))
    assert.equal(getEventListeners(signal, 'abort').length, 1)
    controller.abort(boom)
    assert.deepEqual(await errors, Array(50).fill(boom))
  }),
)

test.run()
