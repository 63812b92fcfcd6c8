import assert from 'node:assert/strict'
import { child, defineProcess, defineServer, defineSupervisor } from 'rookery'
import { simulate } from 'rookery/testing'
import { test } from 'uvu'
import { idle, recordingLogger, rejection } from '../../support/on-node.js'

const fire = new Error('disk on fire')
const ABNORMAL = 'a process ended abnormally'
const LINKED = 'a process ended with a linked process'
const LEFT_OUT = 'left out lines that came too fast'

const Server = defineServer({
  init: (error) => (error ? Promise.reject(error) : {}),
  handlers: {
    stop: (_state, reason, self) => self.stop(reason),
    crash: (_state, error) => Promise.reject(error),
  },
  terminate: (_state, _reason, self) => self.sleep(1),
})

/** `linesOf(action)` gives what the node logs within `ms` of the action. */
function logging(body) {
  return () =>
    simulate({ seed: 1 }, async (sim) => {
      const lines = []
      const [node] = await sim.cluster(1, { logger: recordingLogger(lines) })
      async function linesOf(action, ms = 100) {
        await sim.advance(100)
        lines.length = 0
        await action()
        await sim.advance(ms)
        return lines.filter(({ level }) => level !== 'debug')
      }
      await body({ node, linesOf })
    })
}

const brief = (lines) =>
  lines.map(({ level, message, err, reason }) => [level, message, err ?? reason])

test(
  'an end without a throw is logged once, with its reason',
  logging(async ({ node, linesOf }) => {
    const endings = [
      (reason) => node.exit(node.spawn(idle), reason),
      (reason) => node.spawn((self) => self.stop(reason)),
      async (reason) => node.exit(await node.start(Server), reason),
      async (reason) => node.call(await node.start(Server), 'stop', reason),
    ]
    const expected = [
      [fire, [['error', ABNORMAL, fire]]],
      [{ disk: 'full' }, [['warn', ABNORMAL, { disk: 'full' }]]],
      ['shutdown', []],
      ['normal', []],
    ]
    for (const end of endings) {
      for (const [reason, lines] of expected) {
        assert.deepEqual(brief(await linesOf(() => end(reason))), lines)
      }
    }
    const victim = node.spawn(idle, { label: 'victim' })
    let killer
    const [line] = await linesOf(() => {
      killer = node.spawn((self) => self.exit(victim, 'kill'))
    })
    assert.deepEqual(
      [line.pid, line.label, line.from, line.reason],
      [victim, 'victim', killer, 'killed'],
    )
  }),
)

test(
  'a throw is logged once, and not at all if a caller gets it instead',
  logging(async ({ node, linesOf }) => {
    const crash = ['error', 'a process crashed', fire]
    const server = await node.start(Server)
    assert.deepEqual(brief(await linesOf(() => node.cast(server, 'crash', fire))), [crash])
    const linked = (self) => {
      self.spawn(idle, { link: true })
      throw fire
    }
    assert.deepEqual(brief(await linesOf(() => node.spawn(linked))), [
      crash,
      ['info', LINKED, 'disk on fire'],
    ])
    assert.deepEqual(await linesOf(() => rejection(node.start(Server, fire))), [])
    assert.deepEqual(await linesOf(() => rejection(node.run(() => Promise.reject(fire)))), [])
  }),
)

test(
  'a failed start is logged if its caller has ended',
  logging(async ({ node, linesOf }) => {
    const init = (_arg, self) => self.sleep(10).then(() => Promise.reject(fire))
    const Late = defineServer({ init, handlers: {} })
    for (const options of [{}, { timeout: 1000 }]) {
      const start = (self) => void self.start(Late, undefined, options)
      assert.deepEqual(brief(await linesOf(() => node.run(start))), [['error', ABNORMAL, fire]])
    }
  }),
)

test(
  'the reason of each restart is logged once, and so is that of giving up',
  logging(async ({ node, linesOf }) => {
    const children = [child(Server)]
    const supervisor = await node.start(
      defineSupervisor({ maxRestarts: 2, within: 60_000, children }),
    )
    async function stopChild(reason) {
      const [{ pid }] = await node.call(supervisor, 'whichChildren')
      const lines = await linesOf(() => node.cast(pid, 'stop', reason))
      assert.equal(lines.at(-1).childPid, pid)
      return brief(lines)
    }
    assert.deepEqual(await stopChild(fire), [
      ['error', ABNORMAL, fire],
      ['info', 'restarting a child', undefined],
    ])
    assert.deepEqual(await stopChild('normal'), [['info', 'restarting a child', 'normal']])
    assert.deepEqual(await stopChild('shutdown'), [
      ['error', 'a supervisor gave up after more than 2 restarts within 60000 ms', 'shutdown'],
    ])
  }),
)

test(
  'of many ends at once, 100 of each kind are logged and the others are counted',
  logging(async ({ node, linesOf }) => {
    const Idle = defineProcess({ run: (_arg, self) => idle(self) })
    const children = Array.from({ length: 1000 }, () => child(Idle))
    const supervisor = await node.start(defineSupervisor({ maxRestarts: 1000, children }))
    const supervised = await node.call(supervisor, 'whichChildren')
    const lines = await linesOf(() => {
      for (const { pid } of supervised) node.exit(pid, 'kill')
      node.spawn((self) => {
        for (let count = 0; count < 1000; count++) {
          self.spawn(idle, { link: true })
          self.spawn(() => Promise.reject(fire))
        }
        throw fire
      })
    }, 1500)
    const totals = {
      [ABNORMAL]: 1000,
      [LINKED]: 1000,
      'restarting a child': 1000,
      'a process crashed': 1001,
    }
    for (const [kind, total] of Object.entries(totals)) {
      assert.equal(lines.filter(({ message }) => message === kind).length, 100)
      const counts = lines.filter(({ message, line }) => message === LEFT_OUT && line === kind)
      assert.deepEqual(
        counts.map(({ count }) => count),
        [total - 100],
      )
    }

    const last = await linesOf(() => {
      for (let count = 0; count < 105; count++) node.exit(node.spawn(idle), 'kill')
      return node.stop()
    }, 0)
    assert.equal(last.filter(({ message }) => message === ABNORMAL).length, 100)
    assert.equal(last.find(({ message }) => message === LEFT_OUT).count, 5)
  }),
)

test(
  "a huge reason is cut, also for the user's logger",
  logging(async ({ node, linesOf }) => {
    const text = `disk on fire ${'x'.repeat(1e6)}`
    const wrapped = new Error('failed', { cause: text })
    for (const reason of [text, new Error(text), wrapped, Array(1e5).fill('disk on fire')]) {
      const lines = await linesOf(() => {
        node.spawn((self) => self.stop(reason))
        node.spawn(() => Promise.reject(reason))
      })
      assert.equal(lines.length, 2)
      for (const line of lines.map((line) => JSON.stringify(line))) {
        assert.ok(
          line.includes('disk on fire') && line.length < 20_000,
          `${line.length} characters`,
        )
      }
    }
  }),
)

test(
  "a reason's secret field stays hidden when a caller crashes with the error that quotes it",
  logging(async ({ node, linesOf }) => {
    const reason = { user: 'ann', password: 'hunter2' }
    const quit = (self) => self.exit(self.pid, reason)
    const handlers = { quit: (_state, _arg, self) => quit(self) }
    const server = await node.start(defineServer({ init: () => null, handlers }))
    const lines = await linesOf(() => {
      node.spawn((self) => self.call(server, 'quit'))
      node.spawn((self) => self.start(defineServer({ init: (_, own) => quit(own), handlers })))
      node.spawn(() => node.run(quit))
    })
    const messages = lines.filter(({ err }) => err?.code === 'exited').map(({ err }) => err.message)
    assert.equal(messages.length, 3)
    for (const message of messages) assert.match(message, /user: 'ann', password: '\[hidden\]'/)
  }),
)

test.run()
