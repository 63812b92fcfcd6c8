import assert from 'node:assert/strict'
import { defineServer, nodeOf, registry } from 'rookery'
import { test } from 'uvu'
import { endOf, flush, idle, rejection } from '../../support/on-node.js'
import { betweenNodes, Probe, Sender } from '../../support/two-nodes.js'
import { until, untilEqual } from '../../support/until.js'

const MIB = 1024 * 1024
const labels = (node) => node.processes().map(({ label }) => label)

test(
  'messages of any size arrive in order, and before the EXIT and DOWN that follow them',
  betweenNodes(async (self) => {
    const messages = [1, 'x'.repeat(3 * MIB), ...Array.from({ length: 3000 }, (_, id) => ({ id }))]
    const pid = await self.start(Sender, { to: self.pid, messages }, { on: 'n2', link: true })
    const ref = self.monitor(pid)
    self.send(pid, 'go')
    for (const message of messages) assert.deepEqual(await self.receive(), message)
    assert.deepEqual(await self.receive(), { type: 'EXIT', pid, reason: 'normal' })
    assert.deepEqual(await self.receive(), { type: 'DOWN', ref, pid, reason: 'normal' })
  }),
)

test(
  'a pid is the same object after a trip over the wire',
  betweenNodes(async (self, { far }) => {
    const [own, other] = await self.call(far, 'echo', [self.pid, far])
    assert.ok(own === self.pid && other === far)
    assert.equal(nodeOf(far), 'n2')
  }),
)

test(
  'a send that throws leaves its batch intact, and a sent value may change',
  betweenNodes(async (self, { far }) => {
    const bytes = Buffer.from([1])
    self.cast(far, 'note', { bytes })
    bytes[0] = 2
    assert.throws(() => self.send(far, { pid: self.pid, run() {} }), {
      message: /^message\.run is/,
    })
    const meddler = {
      get field() {
        return self.send(far, 'from within')
      },
    }
    assert.throws(() => self.send(far, [meddler]), { message: /getter/ })
    self.send(far, { pid: self.pid, run: 1 })
    self.send(far, { pid: self.pid, run: 2 })
    assert.deepEqual(await self.call(far, 'seen'), [
      { bytes: Buffer.from([1]) },
      { pid: self.pid, run: 1 },
      { pid: self.pid, run: 2 },
    ])
  }),
)

test(
  'a call rejects with what went wrong at the other end',
  betweenNodes(async (self, { far }) => {
    await assert.rejects(self.call(far, 'decline'), { code: 'E_NO' })
    await assert.rejects(self.call(far, 'nothing'), { code: 'badArgument' })
    await assert.rejects(self.call(far, 'closure'), { message: /^the reply\.run is a function/ })
    const [crashed, queued] = await Promise.all(
      ['crash', 'seen'].map((method) => rejection(self.call(far, method))),
    )
    assert.deepEqual(
      [crashed.code, crashed.cause.name, queued.code],
      ['exited', 'TypeError', 'noproc'],
    )
    await assert.rejects(self.call(far, 'seen'), { code: 'noproc' })
    assert.equal(await endOf(self, far), 'noproc')
    self.link(far)
    assert.deepEqual(await self.receive(), { type: 'EXIT', pid: far, reason: 'noproc' })
  }),
)

test(
  'a late reply reaches no later call',
  betweenNodes(async (self, { far }) => {
    await assert.rejects(self.call(far, 'echo', 'late', { timeout: 1 }), { code: 'timeout' })
    const numbers = Array.from({ length: 5000 }, (_, index) => index)
    assert.deepEqual(await Promise.all(numbers.map((n) => self.call(far, 'echo', n))), numbers)
  }),
)

test(
  'a kill crosses the wire, and unlink and demonitor hold',
  betweenNodes(async (self, { far, b }) => {
    self.link(far)
    self.unlink(far)
    self.demonitor(self.monitor(far))
    await self.call(far, 'seen')
    assert.deepEqual(b.processes()[0].links, [])
    const end = endOf(self, far)
    self.exit(far, 'kill')
    assert.equal(await end, 'killed')
    assert.deepEqual(await flush(self), [])
  }),
)

test(
  'both sides agree on a link, however links and unlinks cross',
  betweenNodes(async (self, { sim, a, b }) => {
    const toggle = async (process, other) => {
      for (let step = 0; step < 10; step++) {
        process[process.random() < 0.5 ? 'link' : 'unlink'](other)
        await process.sleep(process.random() * 3)
      }
    }
    const other = b.spawn((process) => toggle(process, self.pid).then(() => idle(process)))
    await toggle(self, other)
    await sim.advance(100)
    assert.equal(a.processes()[0].links.length, b.processes()[1].links.length)
  }, 40),
)

test(
  'a start that fails, times out, loses its parent or is cut off leaves nothing behind',
  betweenNodes(async (self, { sim, b }) => {
    const on = { on: 'n2', link: true }
    await assert.rejects(self.start(Probe, 'fail', on), RangeError)
    await assert.rejects(self.start(Probe, 'hang', { ...on, timeout: 1 }), { code: 'timeout' })
    await assert.rejects(self.start(Probe, 'hang', { ...on, timeout: 50 }), { code: 'timeout' })
    await assert.rejects(self.start(Probe, 1, { on: 'n9' }), { code: 'noconnection' })
    const Secret = defineServer({ name: 'secret', init() {}, handlers: {} })
    await assert.rejects(self.start(Secret, 1, on), { message: /does not expose 'secret'/ })
    const parent = self.spawn((process) => process.start(Probe, 'hang', on))
    await untilEqual(sim, () => labels(b), ['probe', 'probe'])
    self.exit(parent, 'gone')
    await untilEqual(sim, () => labels(b), ['probe'])
    const cutOff = [on, { on: 'n2' }].map((where) => rejection(self.start(Probe, 'hang', where)))
    await untilEqual(sim, () => labels(b), ['probe', 'probe', 'probe'])
    sim.reset('n1', 'n2')
    for (const start of cutOff) assert.equal((await start).code, 'noconnection')
    await untilEqual(sim, () => labels(b), ['probe'])
    assert.deepEqual(await flush(self), [])
  }),
)

test(
  'a pid of an earlier incarnation reaches no process of a later one',
  betweenNodes(async (self, { sim, a, b, far }) => {
    sim.kill(b)
    await untilEqual(sim, () => a.nodes(), [])
    await assert.rejects(self.call(far, 'seen'), { code: 'noconnection' })
    assert.throws(() => self.send(far, () => {}), { code: 'badArgument' })
    await sim.restart(b)
    await untilEqual(sim, () => a.nodes(), ['n2'])
    const successor = await self.start(Probe, undefined, { on: 'n2' })
    assert.equal(String(successor), String(far))
    self.send(far, 'for the old one')
    await assert.rejects(self.call(far, 'seen'), { code: 'noproc' })
    assert.deepEqual(await self.call(successor, 'seen'), [])
  }),
)

test(
  'a node with 256 MiB unsent is overloaded, and drain waits for it',
  betweenNodes(async (self, { sim, b }) => {
    const sink = b.spawn(idle)
    const block = Buffer.alloc(16 * MIB)
    let sent = 0
    const flood = () => {
      for (; sent < 20; sent++) self.send(sink, block)
    }
    sim.cut('n1', 'n2')
    assert.throws(flood, { code: 'overloaded' })
    assert.equal(sent, 17)
    const before = sim.elapsed()
    await self.drain(sink)
    assert.ok(sim.elapsed() - before > 2000)
  }, 1),
)

test(
  'what was sent before a stop arrives',
  betweenNodes(async (self, { b }) => {
    for (let count = 0; count < 8; count++) b.send(self.pid, Buffer.alloc(MIB, count))
    await b.stop()
    assert.deepEqual(
      (await flush(self)).map((bytes) => bytes[0]),
      [0, 1, 2, 3, 4, 5, 6, 7],
    )
  }),
)

for (const [title, cuts] of [
  ['on the way there', [['n1', 'n2']]],
  ['on the way back', [['n2', 'n1']]],
  [
    'both ways',
    [
      ['n1', 'n2'],
      ['n2', 'n1'],
    ],
  ],
]) {
  test(
    `traffic that is dropped ${title} ends each call, link and monitor once`,
    betweenNodes(async (self, { sim, b, far }) => {
      const ref = self.monitor(far)
      self.link(far)
      const call = rejection(self.call(far, 'hang', 1, { timeout: 60_000 }))
      await sim.advance(100 + sim.random() * 1000)
      for (const cut of cuts) sim.cut(...cut)
      const before = sim.elapsed()
      assert.equal((await call).code, 'noconnection')
      await untilEqual(sim, () => b.processes(), [])
      assert.ok(sim.elapsed() - before < 5000)
      sim.heal()
      await sim.advance(10_000)
      assert.deepEqual(await flush(self), [
        { type: 'EXIT', pid: far, reason: 'noconnection' },
        { type: 'DOWN', ref, pid: far, reason: 'noconnection' },
      ])
    }, 10),
  )
}

test(
  'stop does not wait for a dead socket',
  betweenNodes(async (_self, { sim, a }) => {
    const tool = await sim.startNode({ hidden: true, listen: undefined })
    await tool.connect(a.address)
    sim.partition([tool], ['n1', 'n2'])
    const before = sim.elapsed()
    await tool.stop()
    assert.ok(sim.elapsed() - before < 1500)
  }),
)

test(
  "a cast or a delayed send to a key reaches the other holders while one holder's node is overloaded",
  betweenNodes(async (self, { sim, b }) => {
    const key = ['p', 'g', 'listeners']
    const Listener = defineServer({
      init: (_arg, own) => registry.reg(own, key).then(() => []),
      handlers: { note: (seen, value) => void seen.push(value), seen: (seen) => seen },
      info: (seen, message) => void seen.push(message),
    })
    const first = await self.start(Listener)
    const far = await b.start(Listener)
    await untilEqual(sim, () => registry.lookupPids(self, key).length, 2)
    const last = await self.start(Listener)
    assert.throws(() => self.cast(key, 'note', () => {}), { code: 'badArgument' })
    sim.cut('n1', 'n2')
    const block = Buffer.alloc(16 * MIB)
    const flood = () => {
      for (let sent = 0; sent < 20; sent++) self.send(far, block)
    }
    assert.throws(flood, { code: 'overloaded' })
    assert.throws(() => self.cast(key, 'note', 'cast'), { code: 'overloaded' })
    self.sendAfter(1, key, 'delayed')
    await self.sleep(5)
    for (const pid of [first, last]) {
      assert.deepEqual(await self.call(pid, 'seen'), ['cast', 'delayed'])
    }
  }, 1),
)

test(
  'a delayed send over a full connection arrives, and its sender lives on',
  betweenNodes(async (self, { sim, b }) => {
    const name = ['n', 'g', 'listener']
    const Listener = defineServer({
      init: () => [],
      handlers: { seen: (seen) => seen },
      info: (seen, message) => void (typeof message === 'string' && seen.push(message)),
    })
    const far = await b.start(Listener, undefined, { name })
    await registry.waitFor(self, name)
    sim.cut('n1', 'n2')
    const block = Buffer.alloc(16 * MIB)
    const flood = () => {
      for (let sent = 0; sent < 20; sent++) self.send(far, block)
    }
    assert.throws(flood, { code: 'overloaded' })
    self.sendAfter(1, far, 'to the pid')
    self.sendAfter(2, name, 'to the name')
    await self.sleep(5)
    sim.heal()
    await untilEqual(sim, () => b.call(far, 'seen'), ['to the pid', 'to the name'])
  }, 1),
)

test(
  'what was sent before a stop arrives, also if the node stalls while it stops',
  betweenNodes(async (self, { sim, b }) => {
    for (let count = 0; count < 12; count++) b.send(self.pid, Buffer.alloc(MIB))
    const stopped = b.stop()
    await until(sim, () => self.node.processes()[0].mailbox >= 6, { every: 1 })
    sim.pause(b, 2000)
    await stopped
    assert.equal((await flush(self)).length, 12)
  }, 8),
)

test(
  'a great many links to a lost node end over several ticks, and before it is back',
  betweenNodes(async (self, { sim, a, b, far }) => {
    const count = 20_000
    let ended = 0
    const follow = async (process) => {
      process.trapExits = true
      process.link(far)
      await process.receive()
      ended++
      await idle(process)
    }
    for (let made = 0; made < count; made++) a.spawn(follow)
    await until(sim, () => b.processes()[0].links.length === count, { every: 200 })
    const linked = () => a.processes().filter(({ links }) => links.length > 0).length
    self.monitorNodes()
    await self.receive()
    sim.reset(a, b)
    assert.equal((await self.receive()).type, 'NODE_DOWN')
    assert.ok(linked() > count / 2)
    assert.equal((await self.receive()).type, 'NODE_UP')
    assert.equal(linked(), 0)
    await untilEqual(sim, () => ended, count)
  }, 1),
)

test.run()
