import assert from 'node:assert/strict'
import { defineServer } from 'rookery'
import { simulate } from 'rookery/testing'
import { test } from 'uvu'

const DAY = 86_400_000
const withNode = (body) => simulate({}, async (sim) => body(sim, await sim.startNode()))

function ticker(node) {
  const ticks = []
  node.spawn(async (self) => {
    for (;;) {
      await self.sleep(100)
      ticks.push(self.now())
    }
  })
  return ticks
}

test('time jumps to whatever is due next, and is exact', () =>
  withNode(async (sim, node) => {
    const start = node.now()
    await node.sleep(1234)
    await node.run((self) => self.receive(766))
    await sim.advance(3000)
    assert.equal(node.now() - start, 5000)
  }))

test('what is due at the end of an advance has happened when it resolves', () =>
  withNode(async (sim, node) => {
    const ticks = ticker(node)
    await sim.advance(1000)
    assert.equal(ticks.length, 10)
  }))

test('a timer may be infinite, or far off', () =>
  withNode(async (sim, node) => {
    const sleeper = node.spawn((self) => self.sleep(Infinity))
    await node.sleep(DAY / 24)
    assert.ok(node.isAlive(sleeper))
    assert.ok(sim.elapsed() < DAY / 23)
  }))

const BUSY = {
  'messages itself': async (self) => {
    self.send(self.pid, 1)
    await self.receive()
  },
  'sleeps for no time': (self) => self.sleep(0),
  'polls its mailbox': (self) => self.receive(0),
}

for (const [what, step] of Object.entries(BUSY)) {
  test(`time passes while a process ${what} without end`, () =>
    withNode(async (sim, node) => {
      let steps = 0
      node.spawn(async (self) => {
        for (; ; steps++) await step(self)
      })
      await sim.advance(50)
      assert.ok(steps > 100)
    }))
}

test('time passes while the test polls with advance(0)', () =>
  withNode(async (sim, node) => {
    const ticks = ticker(node)
    while (ticks.length === 0) await sim.advance(0)
    assert.equal(ticks.length, 1)
  }))

test('a paused node runs nothing, not even what the test hands it, and its clock goes on', () =>
  withNode(async (sim, node) => {
    const ticks = ticker(node)
    const heard = []
    const listener = node.spawn(async (self) => heard.push(await self.receive()))
    await sim.advance(50)
    const start = node.now()
    sim.pause(node, 1000)
    node.send(listener, 'hello')
    const ranAt = node.run((self) => self.now())
    await sim.advance(999)
    assert.deepEqual([ticks, heard], [[], []])
    assert.ok((await ranAt) >= start + 1000)
    await sim.advance(10)
    assert.deepEqual([ticks.length, heard], [1, ['hello']])
  }))

test('skew moves one wall clock and no timer, and outlasts a restart', () =>
  withNode(async (sim, node) => {
    const other = await sim.startNode()
    const before = sim.elapsed()
    const sleep = node.sleep(1000)
    sim.skew(node, -DAY)
    await sleep
    assert.equal(sim.elapsed() - before, 1000)
    assert.equal((await sim.restart(node)).now() - other.now(), -DAY)
  }))

test('after a crash no handler, timer or terminate runs, and nobody is left waiting', () =>
  withNode(async (sim, node) => {
    const ran = []
    const server = await node.start(
      defineServer({
        init: () => ran,
        handlers: { hang: (_ran, _arg, self) => self.sleep(DAY), note: () => ran.push('handler') },
        terminate: () => ran.push('terminate'),
      }),
    )
    const ticks = ticker(node)
    const waits = [node.call(server, 'hang'), node.run((self) => self.receive()), node.sleep(DAY)]
    await sim.advance(50)
    node.cast(server, 'note')
    sim.crash(node)
    for (const wait of [...waits, node.sleep(1)]) await assert.rejects(wait, { code: 'stopped' })
    await node.stop()
    await sim.advance(1000)
    assert.deepEqual([ran, ticks, node.processes()], [[], [], []])
  }))

test('a crash ends a pause, a stop and a start that are under way', () =>
  withNode(async (sim, node) => {
    sim.pause(node, Infinity)
    const stopping = node.stop()
    sim.crash(node)
    await stopping
    const starting = sim.startNode({ name: 'slow', dataDir: '/data' })
    sim.crash('slow')
    await assert.rejects(starting, { code: 'stopped' })
    assert.equal((await sim.restart('slow')).name, 'slow')
  }))

test('wrong arguments are refused by name', () =>
  withNode(async (sim, node) => {
    const refused = (message) => ({ code: 'badArgument', message })
    assert.throws(() => sim.partition(node, node), refused(/arrays of nodes/))
    assert.throws(() => sim.crash('stranger'), refused(/a node of this simulation/))
    assert.throws(() => sim.network({ delay: [5, 1] }), refused(/delay/))
    assert.throws(() => sim.network({ loss: 1 }), refused(/'loss' is unknown/))
    assert.throws(() => sim.skew(node, Number.NaN), refused(/ms/))
    await assert.rejects(sim.advance(-1), refused(/ms/))
    await assert.rejects(sim.cluster(0), refused(/size/))
    await assert.rejects(sim.startNode({ name: node.name }), { code: 'taken' })
    await assert.rejects(
      simulate({ seed: 0.5 }, async () => {}),
      refused(/seed/),
    )
  }))

test.run()
