import assert from 'node:assert/strict'
import { inspect } from 'node:util'
import fc from 'fast-check'
import { isPid, nodeOf } from 'rookery'
import { test } from 'uvu'
import { endOf, flush, idle, onNode, rejection } from '../support/on-node.js'

test(
  'messages from one process arrive in order, by reference',
  onNode(async (self) => {
    const sent = Array.from({ length: 5000 }, (_, index) => ({ index }))
    self.spawn((sender) => {
      for (const message of sent) sender.send(self.pid, message)
    })
    for (const message of sent) assert.equal(await self.receive(), message)
  }),
)

test(
  'falsy values are messages, and undefined is not',
  onNode(async (self) => {
    for (const message of [null, 0, '', false, Number.NaN]) self.send(self.pid, message)
    assert.throws(() => self.send(self.pid, undefined), { code: 'badArgument' })
    assert.deepEqual(await flush(self), [null, 0, '', false, Number.NaN])
  }),
)

test(
  'neither spawn nor send runs the other process, or its matcher, before it returns',
  onNode(async (self) => {
    const events = []
    const pid = self.spawn(async (other) => {
      events.push('began')
      await other.receive()
      events.push('received')
      await other.receive(() => events.push('matched'))
    })
    events.push('spawned')
    for (const message of ['first', 'second']) {
      await self.sleep(1)
      self.send(pid, message)
      events.push('sent')
    }
    await endOf(self, pid)
    assert.deepEqual(events, ['spawned', 'began', 'sent', 'received', 'sent', 'matched'])
  }),
)

test(
  'a receive gives undefined when its time is up, and takes no later message',
  onNode(async (self) => {
    const start = self.now()
    assert.equal(await self.receive(250), undefined)
    assert.ok(self.now() - start >= 250 && self.now() - start < 255)
    assert.equal(await self.receive(() => true, 10), undefined)
    self.send(self.pid, 'late')
    assert.equal(await self.receive(0), 'late')
  }),
)

test(
  'a selective receive takes the oldest match and keeps the rest in order',
  onNode(async (self) => {
    const steps = fc.array(fc.record({ send: fc.boolean(), kind: fc.nat(3) }), { maxLength: 60 })
    const property = fc.asyncProperty(steps, async (script) => {
      const model = []
      for (const [index, { send, kind }] of script.entries()) {
        if (send) {
          model.push({ index, kind })
          self.send(self.pid, model.at(-1))
          continue
        }
        const at = model.findIndex((message) => message.kind === kind)
        const expected = at < 0 ? undefined : model.splice(at, 1)[0]
        assert.equal(await self.receive((message) => message.kind === kind, 0), expected)
      }
      assert.deepEqual(await flush(self), model)
    })
    await fc.assert(property, { seed: 1 })
  }),
)

test(
  'a waiting selective receive looks at each message once',
  onNode(async (self) => {
    let looks = 0
    self.spawn(async (sender) => {
      for (let index = 0; index <= 1000; index++) {
        sender.send(self.pid, index)
        await sender.sleep(1)
      }
    })
    await self.receive((message) => looks++ >= 0 && message === 1000)
    assert.equal(looks, 1001)
  }),
)

test(
  'receives that wait at the same time each get a message of their own',
  onNode(async (self) => {
    const waiting = [self.receive((m) => m === 'c'), self.receive(), self.receive((m) => m === 'd')]
    for (const message of ['a', 'b']) self.send(self.pid, message)
    await self.sleep(1)
    for (const message of ['c', 'd']) self.send(self.pid, message)
    assert.deepEqual(await Promise.all(waiting), ['c', 'a', 'd'])
    assert.deepEqual(await flush(self), ['b'])
  }),
)

test(
  'a matcher that throws rejects its receive and loses no message',
  onNode(async (self) => {
    self.send(self.pid, null)
    await assert.rejects(
      self.receive((message) => message.type === 'x'),
      TypeError,
    )
    assert.deepEqual(await flush(self), [null])
  }),
)

test(
  'a process can iterate over its messages',
  onNode(async (self) => {
    const seen = []
    for (const message of [1, 2, 3, 4]) self.send(self.pid, message)
    for await (const message of self) if (seen.push(message) === 3) break
    assert.deepEqual([seen, await flush(self)], [[1, 2, 3], [4]])
  }),
)

test(
  'a pid prints as <node.number>, and equals only itself',
  onNode(async (self, { node }) => {
    const other = self.spawn(idle)
    assert.match(String(other), new RegExp(`^<${node.name}\\.\\d+>$`))
    assert.equal(inspect(other), String(other))
    assert.equal(JSON.stringify(other), `"${other}"`)
    assert.notDeepEqual(other, self.pid)
    assert.equal(nodeOf(other), node.name)
    assert.deepEqual([isPid(other), isPid({ ...other })], [true, false])
  }),
)

test(
  'a send to a process that has ended does nothing',
  onNode(async (self, { problems }) => {
    const pid = self.spawn(() => {})
    await endOf(self, pid)
    self.send(pid, 'anyone there?')
    self.cast(pid, 'method')
    assert.deepEqual([self.isAlive(pid), await flush(self), problems()], [false, [], []])
  }),
)

test(
  'a process ends with mailboxFull once it is past its limit',
  onNode(async (self) => {
    const pid = self.spawn((slow) => slow.sleep(1000), { mailboxLimit: 10 })
    const ended = endOf(self, pid)
    for (let sent = 0; sent < 10; sent++) self.send(pid, sent)
    assert.ok(self.isAlive(pid))
    self.send(pid, 'one too many')
    assert.equal(await ended, 'mailboxFull')
  }),
)

test(
  'a mailbox is logged once when it reaches 100,000 messages',
  onNode(async (self, { problems }) => {
    const pid = self.spawn((slow) => slow.sleep(1000), { label: 'slow' })
    for (let sent = 1; sent < 100_000; sent++) self.send(pid, sent)
    assert.equal(problems().length, 0)
    for (let sent = 0; sent < 10; sent++) self.send(pid, sent)
    assert.deepEqual(
      problems().map(({ label, mailbox }) => [label, mailbox]),
      [['slow', 100_000]],
    )
  }),
)

test(
  'drain holds a producer to the pace of its consumer',
  onNode(async (self, { node }) => {
    let longest = 0
    const consumer = self.spawn(
      async (slow) => {
        while ((await slow.receive()) !== 'end') await slow.sleep(1)
      },
      { mailboxLimit: 40 },
    )
    const ended = endOf(self, consumer)
    for (let sent = 0; sent < 300; sent++) {
      await self.drain(consumer)
      self.send(consumer, sent)
      longest = Math.max(longest, node.processes().at(-1).mailbox)
    }
    self.send(consumer, 'end')
    assert.deepEqual([await ended, longest], ['normal', 20])
  }),
)

test(
  'drain resolves when the process that it waits for ends',
  onNode(async (self) => {
    const pid = self.spawn((slow) => slow.sleep(100), { mailboxLimit: 4 })
    for (const message of [1, 2, 3]) self.send(pid, message)
    await self.drain(pid)
    assert.equal(self.isAlive(pid), false)
  }),
)

test(
  'a wrong argument is refused by name',
  onNode(async (self, { node }) => {
    const refused = (message) => ({ code: 'badArgument', message })
    assert.throws(() => self.spawn('body'), refused(/body must be a function, but is 'body'/))
    assert.throws(() => self.spawn(idle, { lnik: true }), refused(/'lnik' is unknown.*link/))
    assert.throws(() => self.spawn(idle, { mailboxLimit: 0 }), refused(/mailboxLimit must be/))
    assert.throws(() => node.spawn(idle, { link: true }), refused(/link needs a process/))
    assert.throws(() => self.send('somebody', 1), refused(/to must be a pid or a key/))
    assert.throws(() => self.send(['x', 'l', 1], 1), { code: 'badArgument' })
    assert.throws(() => self.link({}), refused(/pid must be a pid/))
    assert.throws(() => self.demonitor({}), refused(/ref must be a monitor/))
    assert.throws(() => self.sendAfter(-1, self.pid, 1), refused(/ms must be/))
    assert.match((await rejection(self.receive('soon'))).message, /timeout must be/)
    assert.match((await rejection(self.sleep(Number.NaN))).message, /ms must be/)
    assert.match((await rejection(self.start(idle))).message, /behaviour must be a behaviour/)
    assert.equal(node.processes().length, 1)
  }),
)

test.run()
