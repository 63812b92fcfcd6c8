import assert from 'node:assert/strict'
import { child, defineProcess, defineServer, defineSupervisor, registry } from 'rookery'
import { test } from 'uvu'
import { endOf, idle, onNode, rejection } from '../support/on-node.js'

const boom = new Error('boom')
const nameOf = (id) => ['n', 'l', id]

const Worker = defineServer({
  name: 'worker',
  async init({ id, events, fails }, self) {
    await self.sleep(1)
    if (fails?.()) throw boom
    events.push(`start ${id}`)
    return { id, events }
  },
  handlers: { stop: (_state, reason, self) => self.stop(reason) },
  async terminate({ id, events }, reason, self) {
    await self.sleep(1)
    events.push(`stop ${id} ${reason}`)
  },
})

function worker(id, events, { fails, ...options } = {}) {
  return child(Worker, { id, events, fails }, { id, name: nameOf(id), ...options })
}

function kill(self, id) {
  self.exit(registry.where(self, nameOf(id)), 'kill')
  return self.sleep(100)
}

async function listing(self, supervisor) {
  const children = await self.call(supervisor, 'whichChildren')
  return children.map(({ id, pid, restarts }) => `${id} ${pid ? 'up' : 'down'} ${restarts}`)
}

test(
  'children start in order and stop in reverse',
  onNode(async (self) => {
    const events = []
    const children = ['a', 'b', 'c'].map((id) => worker(id, events))
    const supervisor = await self.start(defineSupervisor({ children }))
    assert.deepEqual(events.splice(0), ['start a', 'start b', 'start c'])
    self.exit(supervisor, 'shutdown')
    assert.equal(await endOf(self, supervisor), 'shutdown')
    assert.deepEqual(events, ['stop c shutdown', 'stop b shutdown', 'stop a shutdown'])
  }),
)

const STRATEGIES = {
  oneForOne: ['start b'],
  oneForAll: ['stop c shutdown', 'stop a shutdown', 'start a', 'start b', 'start c'],
  restForOne: ['stop c shutdown', 'start b', 'start c'],
}

for (const [strategy, expected] of Object.entries(STRATEGIES)) {
  test(
    `${strategy} restarts the right children, in order`,
    onNode(async (self) => {
      const events = []
      const children = ['a', 'b', 'c'].map((id) => worker(id, events))
      await self.start(defineSupervisor({ strategy, children }))
      events.length = 0
      await kill(self, 'b')
      assert.deepEqual(events, expected)
    }),
  )
}

const throws = () => {
  throw boom
}
const asServer = (info) =>
  defineServer({ init: (_arg, self) => self.send(self.pid, 'go'), handlers: {}, info })
const STYLES = {
  'a function': (act) => defineProcess({ run: (_arg, self) => act(self) }),
  'an async function': (act) =>
    defineProcess({ run: (_arg, self) => self.sleep(5).then(() => act(self)) }),
  'a handler': (act) => asServer((_state, _message, self) => act(self)),
  'an async handler': (act) =>
    asServer((_state, _message, self) => self.sleep(5).then(() => act(self))),
}
// [how it ends, the policies under which it comes back]
const ENDINGS = [
  [throws, ['permanent', 'transient']],
  [(self) => self.stop('trouble'), ['permanent', 'transient']],
  [(self) => self.stop(), ['permanent']],
  [(self) => self.stop('shutdown'), ['permanent']],
]

for (const [style, define] of Object.entries(STYLES)) {
  for (const restart of ['permanent', 'transient', 'temporary']) {
    test(
      `${style} under the ${restart} policy comes back only when it should`,
      onNode(async (self) => {
        for (const [end, policies] of ENDINGS) {
          let runs = 0
          const behaviour = define((own) => (runs++ === 0 ? end(own) : own.sleep(Infinity)))
          const children = [child(behaviour, undefined, { id: 'x', restart })]
          const supervisor = await self.start(defineSupervisor({ children }))
          await self.sleep(100)
          const finished = restart === 'temporary' ? [] : ['x down 0']
          const expected = policies.includes(restart) ? ['x up 1'] : finished
          assert.deepEqual(await listing(self, supervisor), expected)
        }
      }),
    )
  }
}

test(
  'a temporary sibling goes down with the others, and does not come back',
  onNode(async (self) => {
    const children = [worker('a', []), worker('b', [], { restart: 'temporary' })]
    const supervisor = await self.start(defineSupervisor({ strategy: 'oneForAll', children }))
    await kill(self, 'a')
    assert.deepEqual(await listing(self, supervisor), ['a up 1'])
  }),
)

test(
  'children that die together under oneForAll count as one restart',
  onNode(async (self) => {
    const children = ['a', 'b', 'c'].map((id) => worker(id, []))
    const definition = { strategy: 'oneForAll', maxRestarts: 1, children }
    const supervisor = await self.start(defineSupervisor(definition))
    await Promise.all(['a', 'b', 'c'].map((id) => kill(self, id)))
    assert.deepEqual(await listing(self, supervisor), ['a up 1', 'b up 1', 'c up 1'])
  }),
)

test(
  'a fourth restart within five seconds ends the supervisor with shutdown',
  onNode(async (self, { problems }) => {
    const events = []
    const children = ['a', 'b'].map((id) => worker(id, events))
    const supervisor = await self.start(defineSupervisor({ children }))
    const ended = endOf(self, supervisor)
    for (let round = 0; round < 3; round++) await kill(self, 'a')
    await self.sleep(5000)
    for (let round = 0; round < 3; round++) await kill(self, 'a')
    assert.deepEqual(await listing(self, supervisor), ['a up 6', 'b up 0'])
    await kill(self, 'a')
    assert.deepEqual([await ended, events.at(-1)], ['shutdown', 'stop b shutdown'])
    assert.match(problems().at(-1).message, /gave up after more than 3 restarts within 5000 ms/)
  }),
)

test(
  'a failed start stops the children that had started, and rejects with the error',
  onNode(async (self, { node }) => {
    const events = []
    const children = ['a', 'b', 'c', 'd'].map((id) =>
      worker(id, events, { fails: () => id === 'c' }),
    )
    const options = { link: true }
    assert.equal(await rejection(self.start(defineSupervisor({ children }), 0, options)), boom)
    assert.deepEqual(events, ['start a', 'start b', 'stop b shutdown', 'stop a shutdown'])
    assert.equal(node.processes().length, 1)
  }),
)

test(
  'a restart that fails is tried again, and counts towards the limit',
  onNode(async (self) => {
    let failures = 0
    const children = [worker('a', [], { fails: () => failures-- > 0 }), worker('b', [])]
    const supervisor = await self.start(defineSupervisor({ strategy: 'restForOne', children }))
    failures = 2
    await kill(self, 'a')
    assert.deepEqual(await listing(self, supervisor), ['a up 3', 'b up 1'])
    await self.sleep(6000)
    failures = 3
    const ended = endOf(self, supervisor)
    await kill(self, 'a')
    assert.equal(await ended, 'shutdown')
  }),
)

test(
  'of five added children two fail in init: it lists three, stops them, and ends as it was told',
  onNode(async (self) => {
    const events = []
    const supervisor = await self.start(defineSupervisor({ children: [] }))
    const added = await Promise.allSettled(
      ['a', 'b', 'c', 'd', 'e'].map((id) =>
        self.call(supervisor, 'startChild', worker(id, events, { fails: () => 'bd'.includes(id) })),
      ),
    )
    assert.deepEqual(
      added.map(({ reason }) => reason),
      [undefined, boom, undefined, boom, undefined],
    )
    assert.deepEqual(await listing(self, supervisor), ['a up 0', 'c up 0', 'e up 0'])
    self.exit(supervisor, 'closing time')
    assert.equal(await endOf(self, supervisor), 'closing time')
    assert.deepEqual(events.slice(3), ['stop e shutdown', 'stop c shutdown', 'stop a shutdown'])
  }),
)

test(
  'a child can be terminated, restarted and deleted, each only when that makes sense',
  onNode(async (self) => {
    const supervisor = await self.start(defineSupervisor({ children: [worker('a', [])] }))
    const ask = (method, arg = 'a') => self.call(supervisor, method, arg)
    await assert.rejects(ask('startChild', worker('a', [])), { code: 'taken' })
    await assert.rejects(ask('startChild', Worker), { code: 'badArgument' })
    await assert.rejects(ask('restartChild'), { code: 'refused' })
    await assert.rejects(ask('deleteChild'), { code: 'refused' })
    await ask('terminateChild')
    await self.sleep(100)
    assert.deepEqual(await listing(self, supervisor), ['a down 0'])
    assert.equal(await ask('restartChild'), registry.where(self, nameOf('a')))
    await ask('terminateChild')
    await ask('deleteChild')
    for (const method of ['terminateChild', 'restartChild', 'deleteChild']) {
      await assert.rejects(ask(method), { code: 'notFound' })
    }
  }),
)

test(
  'children without an id get one, and an added one is forgotten when it is done',
  onNode(async (self) => {
    const unnamed = child(Worker, { events: [] }, { restart: 'transient' })
    const supervisor = await self.start(defineSupervisor({ children: [unnamed, unnamed] }))
    const pid = await self.call(supervisor, 'startChild', unnamed)
    const ids = ['worker up 0', 'worker-2 up 0', 'worker-3 up 0']
    assert.deepEqual(await listing(self, supervisor), ids)
    await self.call(pid, 'stop')
    await self.sleep(10)
    assert.deepEqual(await listing(self, supervisor), ids.slice(0, 2))
  }),
)

const Stubborn = defineProcess({
  run(_arg, self) {
    self.trapExits = true
    return idle(self)
  },
})

test(
  'a child that ignores its shutdown is killed when its time is up',
  onNode(async (self) => {
    for (const shutdown of [0, 300, undefined]) {
      const children = [child(Stubborn, undefined, { shutdown, name: nameOf('x') })]
      const supervisor = await self.start(defineSupervisor({ children }))
      const start = self.now()
      self.exit(supervisor, 'shutdown')
      assert.equal(await endOf(self, registry.where(self, nameOf('x'))), 'killed')
      assert.equal(Math.round((self.now() - start) / 10) * 10, shutdown ?? 5000)
    }
  }),
)

/** Holds a port, and takes `ms` to free it. */
const Listener = defineProcess({
  async run({ events, ms }, self) {
    events.push('open')
    try {
      await idle(self)
    } finally {
      await self.node.sleep(ms)
      events.push('closed')
    }
  },
})

test(
  'a child is restarted once its body has settled, or its shutdown time has passed',
  onNode(async (self) => {
    for (const [ms, expected] of [
      [500, ['open', 'closed', 'open']],
      [1500, ['open', 'open', 'closed']],
    ]) {
      const events = []
      const children = [child(Listener, { events, ms }, { name: nameOf(ms), shutdown: 1000 })]
      const supervisor = await self.start(defineSupervisor({ children }))
      await kill(self, ms)
      assert.deepEqual(await listing(self, supervisor), ['child down 0'])
      await self.sleep(2000)
      assert.deepEqual(events, expected)
    }
  }),
)

test(
  'a killed supervisor is restarted only after its children are gone, stubborn ones too',
  onNode(async (self, { node }) => {
    const events = []
    const Inner = defineSupervisor({
      children: [
        child(Listener, { events, ms: 500 }),
        child(Stubborn, undefined, { shutdown: 50 }),
      ],
    })
    const children = [child(Inner, undefined, { name: nameOf('inner') })]
    await self.start(defineSupervisor({ children }))
    await kill(self, 'inner')
    await self.sleep(1000)
    assert.deepEqual([events, node.processes().length], [['open', 'closed', 'open'], 5])
  }),
)

test(
  'a supervisor that gives up is restarted by its own supervisor',
  onNode(async (self) => {
    const Inner = defineSupervisor({ name: 'inner', maxRestarts: 0, children: [worker('a', [])] })
    const outer = await self.start(defineSupervisor({ children: [child(Inner)] }))
    await kill(self, 'a')
    assert.deepEqual(await listing(self, outer), ['inner up 1'])
    assert.ok(registry.where(self, nameOf('a')))
  }),
)

test(
  'a supervisor stops its children when the process that it is linked to ends',
  onNode(async (self, { node }) => {
    const events = []
    const Tree = defineSupervisor({ children: [worker('a', events)] })
    const supervisor = await node.run((parent) => parent.start(Tree, undefined, { link: true }))
    assert.equal(await endOf(self, supervisor), 'normal')
    assert.deepEqual(events, ['start a', 'stop a shutdown'])
  }),
)

test(
  'a child whose init hangs does not keep its supervisor from stopping',
  onNode(async (self) => {
    const Stuck = defineServer({ init: (_arg, own) => own.receive(), handlers: {} })
    const supervisor = await self.start(defineSupervisor({ children: [] }))
    const adding = rejection(
      self.call(supervisor, 'startChild', child(Stuck, 0, { shutdown: 100 })),
    )
    await self.sleep(1)
    self.exit(supervisor, 'shutdown')
    assert.deepEqual([await endOf(self, supervisor), (await adding).code], ['shutdown', 'exited'])
  }),
)

test(
  'a child that is added just ahead of a shutdown is refused as safe to retry',
  onNode(async (self) => {
    const supervisor = await self.start(defineSupervisor({ children: [] }))
    const Idle = defineProcess({ run: (_arg, own) => idle(own) })
    const adding = rejection(self.call(supervisor, 'startChild', child(Idle)))
    self.exit(supervisor, 'shutdown')
    assert.deepEqual([await endOf(self, supervisor), (await adding).code], ['shutdown', 'noproc'])
  }),
)

test(
  'backoff doubles from min to max with jitter, and starts again after a healthy run',
  onNode(async (self) => {
    const starts = []
    const Flaky = defineProcess({
      async run(_arg, own) {
        if (starts.push(own.now()) === 7) await own.sleep(10_000)
        if (starts.length < 8) throw boom
        await idle(own)
      },
    })
    const backoff = { min: 100, max: 1000 }
    await self.start(defineSupervisor({ backoff, maxRestarts: 100, children: [child(Flaky)] }))
    await self.sleep(20_000)
    const waits = starts.slice(1).map((time, index) => time - starts[index])
    const least = [100, 200, 400, 800, 750, 750, 10_100]
    const most = [126, 251, 501, 1001, 1001, 1001, 10_126]
    assert.equal(waits.length, 7)
    assert.ok(
      waits.every((wait, index) => wait >= least[index] && wait <= most[index]),
      String(waits),
    )
    assert.notEqual(waits[4], waits[5])
  }),
)

test(
  'during a backoff the supervisor answers, and terminateChild calls the restart off',
  onNode(async (self) => {
    const backoff = { min: 1000, max: 1000 }
    const supervisor = await self.start(defineSupervisor({ backoff, children: [worker('a', [])] }))
    await kill(self, 'a')
    await self.call(supervisor, 'terminateChild', 'a', { timeout: 10 })
    await self.sleep(2000)
    assert.deepEqual(await listing(self, supervisor), ['a down 0'])
  }),
)

test('a wrong supervisor or child is refused by name', () => {
  const refuses = (definition, message) =>
    assert.throws(() => defineSupervisor({ children: [], ...definition }), {
      code: 'badArgument',
      message,
    })
  refuses({ children: undefined }, /children must be an array/)
  refuses({ children: [Worker] }, /children\[0\] must be a child/)
  refuses({ children: [worker('a'), worker('a')] }, /the id 'a' twice/)
  refuses({ strategy: 'one_for_one' }, /strategy must be one of 'oneForOne'/)
  refuses({ maxRestarts: -1 }, /maxRestarts must be/)
  refuses({ backoff: { min: 5, max: 1 } }, /backoff must be/)
  assert.throws(() => child(idle), /behaviour must be a behaviour/)
  assert.throws(() => child(Worker, 0, { restart: 'always' }), /restart must be one of/)
  assert.throws(() => child(Worker, 0, { name: ['p', 'l', 1] }), /name must be a name/)
})

test(
  'a child that is being added does not outlive a supervisor that is killed',
  onNode(async (self) => {
    const Stuck = defineServer({
      init(_arg, own) {
        own.trapExits = true
        return own.sleep(Infinity)
      },
      handlers: {},
    })
    const supervisor = await self.start(defineSupervisor({ children: [] }))
    self.cast(
      supervisor,
      'startChild',
      child(Stuck, undefined, { name: nameOf('a'), shutdown: 50 }),
    )
    const stuck = await registry.waitFor(self, nameOf('a'))
    await self.sleep(1)
    self.exit(supervisor, 'kill')
    await self.sleep(100)
    assert.equal(self.isAlive(stuck), false)
  }),
)

test.run()
