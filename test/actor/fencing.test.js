import assert from 'node:assert/strict'
import { defer, defineServer, groups, registry } from 'rookery'
import { test } from 'uvu'
import { endOf, flush, idle, onNode, rejection } from '../support/on-node.js'

const Mute = defineServer({ init() {}, handlers: { ask: (_state, _arg, self) => self.receive() } })

const WAITS = {
  receive: (self) => self.receive(),
  'a selective receive': (self) => self.receive(() => false, 60_000),
  iteration: (self) => self[Symbol.asyncIterator]().next(),
  sleep: (self) => self.sleep(60_000),
  call: (self, mute) => self.call(mute, 'ask'),
  start: (self) =>
    self.start(defineServer({ init: (_arg, other) => other.receive(), handlers: {} })),
}

/** The `self` of a process that stays alive. */
function capture(self) {
  return new Promise((resolve) => {
    self.spawn((other) => {
      resolve(other)
      return new Promise(() => {})
    })
  })
}

for (const [name, wait] of Object.entries(WAITS)) {
  test(
    `${name} rejects with stopped when its process ends, and is no unhandled rejection`,
    onNode(async (self) => {
      const [victim, mute] = [await capture(self), await self.start(Mute)]
      const awaited = wait(victim, mute)
      wait(victim, mute)
      await self.sleep(1)
      self.exit(victim.pid, 'boom')
      wait(victim, mute)
      const errors = [await rejection(awaited), await rejection(wait(victim, mute))]
      for (const error of errors) assert.deepEqual([error.code, error.cause], ['stopped', 'boom'])
    }),
  )
}

test(
  'finally blocks run before anyone gets the DOWN, and are no crash',
  onNode(async (self, { problems }) => {
    let cleaned = false
    const pid = self.spawn(async (other) => {
      try {
        await other.receive()
      } finally {
        cleaned = true
      }
    })
    await self.sleep(1)
    const ended = endOf(self, pid)
    self.exit(pid, 'kill')
    assert.deepEqual([await ended, cleaned], ['killed', true])
    assert.deepEqual(
      problems().map(({ message, reason }) => [message, reason]),
      [['a process ended abnormally', 'killed']],
    )
  }),
)

test(
  'the signal aborts when the process ends, also if it is first read afterwards',
  onNode(async (self) => {
    const [early, late] = [await capture(self), await capture(self)]
    const { signal } = early
    assert.equal(signal.aborted, false)
    for (const { pid } of [early, late]) self.exit(pid, 'kill')
    assert.deepEqual([signal.reason.code, late.signal.reason.code], ['stopped', 'stopped'])
  }),
)

test(
  'nothing that an ended process does has any effect',
  onNode(async (self, { node }) => {
    const ghost = await capture(self)
    const bystander = self.spawn(idle)
    self.exit(ghost.pid, 'kill')
    ghost.send(self.pid, 'message')
    ghost.sendAfter(0, self.pid, 'timer')
    ghost.exit(bystander, 'kill')
    ghost.link(self.pid)
    ghost.monitor(self.pid)
    ghost.spawn((other) => other.send(self.pid, 'child'))
    registry.reg(ghost, ['n', 'l', 'name'])
    groups.join(ghost, 'group')
    assert.deepEqual(await flush(self), [])
    assert.deepEqual(
      node.processes().map(({ pid, links }) => [pid, links]),
      [
        [self.pid, []],
        [bystander, []],
      ],
    )
    assert.deepEqual(
      [registry.where(self, ['n', 'l', 'name']), groups.which(self)],
      [undefined, []],
    )
  }),
)

test(
  'its keys and groups are gone before anyone gets its DOWN',
  onNode(async (self) => {
    const holder = await capture(self)
    registry.reg(holder, ['n', 'l', 'name'])
    groups.join(holder, 'group')
    const ended = endOf(self, holder.pid)
    holder.stop()
    await ended
    assert.deepEqual(
      [registry.where(self, ['n', 'l', 'name']), groups.which(self)],
      [undefined, []],
    )
  }),
)

test(
  'timers fire in order of their time, and never early',
  onNode(async (self) => {
    const start = self.now()
    const delays = Array.from({ length: 500 }, () => 10 * Math.floor(self.random() * 50))
    const timers = delays.map((ms, index) => self.sendAfter(ms, self.pid, { ms, index }))
    for (const timer of timers.filter((_, index) => index % 3 === 0)) timer.cancel()
    const expected = delays
      .map((ms, index) => ({ ms, index }))
      .filter(({ index }) => index % 3 !== 0)
      .sort((a, b) => a.ms - b.ms)
    for (const message of expected) {
      assert.deepEqual(await self.receive(), message)
      assert.ok(self.now() - start >= message.ms)
    }
    assert.equal(await self.receive(1000), undefined)
  }),
)

test(
  'a cancelled message to itself is never received, even if it was queued',
  onNode(async (self) => {
    const timer = self.sendAfter(5, self.pid, 'tick')
    await self.sleep(10)
    timer.cancel()
    assert.deepEqual(await flush(self), [])
  }),
)

test(
  'a timer ends with its process, and looks a key up when it fires',
  onNode(async (self) => {
    self.spawn((other) => other.sendAfter(5, self.pid, 'orphan'))
    self.sendAfter(5, ['n', 'l', 'later'], 'found')
    registry.reg(self, ['n', 'l', 'later'])
    await self.sleep(10)
    assert.deepEqual(await flush(self), ['found'])
  }),
)

/** The rejections that nobody handled while `body` ran. */
async function unhandledDuring(body) {
  const errors = []
  const note = (error) => errors.push(error)
  const listeners = process.listeners('unhandledRejection')
  process.removeAllListeners('unhandledRejection').on('unhandledRejection', note)
  try {
    await body()
  } finally {
    process.off('unhandledRejection', note)
    for (const listener of listeners) process.on('unhandledRejection', listener)
  }
  return errors.map(({ code }) => code)
}

const Fragile = defineServer({
  init() {},
  handlers: {
    later: () => defer(new Promise(() => {})),
    async crash(_state, _arg, self) {
      await self.sleep(1)
      throw new Error('boom')
    },
  },
})

test(
  'a process that crashes on one failed call leaves no unhandled rejection of the next',
  onNode(async (self) => {
    const server = await self.start(Fragile)
    const caller = self.spawn(async (own) => {
      const calls = [own.call(server, 'crash'), own.call(server, 'crash')]
      for (const call of calls) await call
    })
    const ended = endOf(self, caller)
    assert.deepEqual(await unhandledDuring(() => self.sleep(10)), [])
    assert.equal((await ended).code, 'exited')
  }),
)

test(
  "a caller that is linked to a server ends with the server's crash before any call fails",
  onNode(async (self) => {
    const server = await self.start(Fragile)
    const codes = []
    const caller = self.spawn(async (own) => {
      own.link(server)
      for (const method of ['later', 'crash', 'crash']) {
        own.call(server, method).catch(({ code }) => codes.push(code))
      }
      await own.receive()
    })
    assert.equal((await endOf(self, caller)).message, 'boom')
    assert.deepEqual(codes, ['stopped', 'stopped', 'stopped'])
  }),
)

test(
  'a failed call that a living process has forgotten is still an unhandled rejection',
  onNode(async (self) => {
    self.call(['n', 'l', 'nobody'], 'ask')
    assert.deepEqual(await unhandledDuring(() => self.sleep(10)), ['noproc'])
  }),
)

test.run()
