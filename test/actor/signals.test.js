import assert from 'node:assert/strict'
import { test } from 'uvu'
import { endOf, flush, idle, onNode } from '../support/on-node.js'

/** Spawns a process that passes on whatever it receives, and waits until it is set up. */
async function witness(self, setUp) {
  const pid = self.spawn(async (other) => {
    setUp(other)
    other.send(self.pid, 'ready')
    for await (const message of other) other.send(self.pid, message)
  })
  await self.receive((message) => message === 'ready')
  return pid
}

// [how the signal comes, its reason, whether exits are trapped, what happens]
const RULES = [
  ['link', 'normal', false, 'ignored'],
  ['link', 'normal', true, 'trapped'],
  ['link', 'boom', false, 'boom'],
  ['link', 'boom', true, 'trapped'],
  ['link', 'kill', false, 'kill'],
  ['link', 'kill', true, 'trapped'],
  ['exit', 'normal', false, 'ignored'],
  ['exit', 'normal', true, 'trapped'],
  ['exit', 'boom', false, 'boom'],
  ['exit', 'boom', true, 'trapped'],
  ['exit', 'shutdown', false, 'shutdown'],
  ['exit', 'shutdown', true, 'trapped'],
  ['exit', 'kill', false, 'killed'],
  ['exit', 'kill', true, 'killed'],
]

for (const [way, reason, trapping, outcome] of RULES) {
  const survives = outcome === 'ignored' || outcome === 'trapped'
  const result = survives ? `is ${outcome}` : `ends it with '${outcome}'`
  test(
    `'${reason}' by ${way}, to a process that ${trapping ? 'traps' : 'does not trap'}, ${result}`,
    onNode(async (self) => {
      const pid = await witness(self, (other) => {
        other.trapExits = trapping
      })
      const ref = self.monitor(pid)
      const sender = self.spawn((other) => {
        if (way === 'exit') return other.exit(pid, reason)
        other.link(pid)
        other.stop(reason)
      })
      const expected = {
        ignored: [],
        trapped: [{ type: 'EXIT', pid: sender, reason }],
      }[outcome] ?? [{ type: 'DOWN', ref, pid, reason: outcome }]
      assert.deepEqual(await flush(self), expected)
      assert.equal(self.isAlive(pid), survives)
    }),
  )
}

test(
  "a process that sends 'normal' to itself ends",
  onNode(async (self) => {
    const pid = self.spawn(async (other) => {
      other.exit(other.pid, 'normal')
      other.send(self.pid, 'still here')
    })
    assert.deepEqual([await endOf(self, pid), await flush(self)], ['normal', []])
  }),
)

test(
  'a body ends with normal when it returns, and with its error when it throws or rejects',
  onNode(async (self) => {
    const error = new Error('boom')
    const throws = () => {
      throw error
    }
    const bodies = [() => 5, async () => 5, throws, async () => throws()]
    const reasons = await Promise.all(bodies.map((body) => endOf(self, self.spawn(body))))
    assert.deepEqual(reasons, ['normal', 'normal', error, error])
  }),
)

test(
  'a link works in both directions, and linking twice makes one',
  onNode(async (self) => {
    self.trapExits = true
    const child = self.spawn(idle, { link: true })
    self.link(child)
    self.link(self.pid)
    self.exit(child, 'kill')
    assert.deepEqual(await flush(self), [{ type: 'EXIT', pid: child, reason: 'killed' }])

    let grandchild
    const parent = await witness(self, (other) => {
      grandchild = other.spawn(idle, { link: true })
    })
    self.exit(parent, 'boom')
    assert.equal(await endOf(self, grandchild), 'boom')
  }),
)

test(
  'after unlink, neither side hears of the other, even if it has just ended',
  onNode(async (self) => {
    self.trapExits = true
    const [early, late] = [self.spawn(idle, { link: true }), self.spawn(idle, { link: true })]
    self.unlink(early)
    self.exit(early, 'boom')
    self.exit(late, 'boom')
    self.unlink(late)
    assert.deepEqual(await flush(self), [])
  }),
)

test(
  'linking to or monitoring a dead process gives noproc',
  onNode(async (self) => {
    const dead = self.spawn(() => {})
    await endOf(self, dead)
    assert.equal(await endOf(self, dead), 'noproc')
    const linker = self.spawn((other) => other.link(dead))
    assert.equal(await endOf(self, linker), 'noproc')
    self.trapExits = true
    self.link(dead)
    assert.deepEqual(await flush(self), [{ type: 'EXIT', pid: dead, reason: 'noproc' }])
  }),
)

test(
  'each monitor fires once, and the watcher does not affect the watched',
  onNode(async (self) => {
    const pid = self.spawn(idle)
    const refs = [self.monitor(pid), self.monitor(pid)]
    self.exit(await witness(self, (other) => other.monitor(pid)), 'kill')
    assert.deepEqual([await flush(self), self.isAlive(pid)], [[], true])
    self.exit(pid, 'boom')
    assert.deepEqual(
      await flush(self),
      refs.map((ref) => ({ type: 'DOWN', ref, pid, reason: 'boom' })),
    )
  }),
)

test(
  'after demonitor the DOWN is never received, even if it was queued',
  onNode(async (self) => {
    const pid = self.spawn(idle)
    const [before, queued, kept] = [self.monitor(pid), self.monitor(pid), self.monitor(pid)]
    self.demonitor(before)
    self.exit(pid, 'kill')
    await self.sleep(1)
    self.demonitor(queued)
    assert.deepEqual(await flush(self), [{ type: 'DOWN', ref: kept, pid, reason: 'killed' }])
  }),
)

test(
  'EXIT and DOWN come after everything that the process sent',
  onNode(async (self) => {
    self.trapExits = true
    const body = (other) => {
      other.send(self.pid, 1)
      other.exit(self.pid, 'signal')
      other.send(self.pid, 2)
    }
    self.monitor(self.spawn(body, { link: true }))
    const seen = (await flush(self)).map((m) => (m.type ? `${m.type} ${m.reason}` : m))
    assert.deepEqual(seen, [1, 'EXIT signal', 2, 'EXIT normal', 'DOWN normal'])
  }),
)

test(
  'a process that is killed right after its spawn never runs',
  onNode(async (self) => {
    let ran = false
    const pid = self.spawn(() => {
      ran = true
    })
    self.exit(pid, 'kill')
    await self.sleep(1)
    assert.equal(ran, false)
  }),
)

test(
  "a crash is logged once, with the last message's type and none of its contents",
  onNode(async (self, { problems }) => {
    const error = new Error('boom')
    const body = async (other) => {
      other.spawn(idle, { link: true })
      await other.receive()
      throw error
    }
    const pid = self.spawn(body, { label: 'worker' })
    self.send(pid, { type: 'login', password: 'hunter2' })
    await flush(self)
    const [line, ...others] = problems()
    assert.deepEqual(
      [line.level, line.pid, line.label, line.lastMessage, line.stack, others],
      ['error', pid, 'worker', 'login', error.stack, []],
    )
    assert.doesNotMatch(JSON.stringify(line), /hunter2/)
  }),
)

test(
  'DOWNs that were taken back do not fill the mailbox of a process that never receives',
  onNode(async (self, { node }) => {
    const ended = self.spawn(() => {})
    await endOf(self, ended)
    for (const mailboxLimit of [10, 5_000_000]) {
      const watch = async (watcher) => {
        watcher.send(watcher.pid, 'first')
        const waiting = watcher.receive((message) => message === 'wanted')
        for (let round = 0; round < 5000; round++) {
          const ref = watcher.monitor(ended)
          if (round % 100 === 0) await watcher.sleep(0)
          watcher.demonitor(ref)
        }
        const { mailbox } = node.processes().find(({ pid }) => pid === watcher.pid)
        watcher.send(watcher.pid, 'wanted')
        watcher.stop([mailbox <= 1024, await waiting, await flush(watcher)])
      }
      const reason = await endOf(self, self.spawn(watch, { mailboxLimit }))
      assert.deepEqual(reason, [true, 'wanted', ['first']])
    }
  }),
)

test.run()
