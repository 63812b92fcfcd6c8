import assert from 'node:assert/strict'
import { simulate } from 'rookery/testing'
import { test } from 'uvu'

const SECRET = 'a secret for these tests'
const address = (host) => ({ host, port: 7000 })
const never = () => new AbortController().signal

/** A socket, with a list of what it has been told. */
function record(socket) {
  const end = { socket, heard: [], drains: 0, say: (text) => socket.send(Buffer.from(text)) }
  socket.attach({
    message: (bytes) => end.heard.push(String(bytes)),
    drained: () => end.drains++,
    closed: () => end.heard.push('(closed)'),
  })
  return end
}

/** A machine whose network the test uses directly. */
async function host(sim, name) {
  const { network } = (await sim.startNode({ name, listen: undefined })).runtime.env
  const accepted = []
  const refused = []
  await network.listen(address(name), SECRET, {
    accepted: (socket) => accepted.push(record(socket)),
    refused: (_remote, cause) => refused.push(cause),
  })
  return { name, network, accepted, refused }
}

async function link(from, to) {
  const near = record(await from.network.dial(address(to.name), SECRET, never()))
  return [near, to.accepted.at(-1)]
}

const withLink = (body) =>
  simulate({}, async (sim) =>
    body(sim, ...(await link(await host(sim, 'a'), await host(sim, 'b')))),
  )

const numbers = (count) => Array.from({ length: count }, (_, index) => `${index}`)

test('messages arrive in order, after the delay, and the end comes last', () =>
  withLink(async (sim, a, b) => {
    sim.network({ delay: [50, 200] })
    numbers(100).forEach(a.say)
    a.socket.end()
    await sim.advance(49)
    assert.deepEqual(b.heard, [])
    await sim.advance(160)
    assert.deepEqual(b.heard, [...numbers(100), '(closed)'])
    assert.deepEqual(a.heard, ['(closed)'])
  }))

test('a partition holds traffic without a word, and a heal lets it go on', () =>
  withLink(async (sim, a, b) => {
    sim.partition(['a'], ['b'])
    a.say('to b')
    b.say('to a')
    await sim.advance(60_000)
    assert.deepEqual([a.heard, b.heard], [[], []])
    sim.heal()
    await sim.advance(300)
    assert.deepEqual([a.heard, b.heard], [['to a'], ['to b']])
  }))

test('a cut holds one direction', () =>
  withLink(async (sim, a, b) => {
    sim.cut('a', 'b')
    a.say('to b')
    b.say('to a')
    await sim.advance(1000)
    assert.deepEqual([a.heard, b.heard], [['to a'], []])
  }))

test('a node on two sides, or on none, reaches both', () =>
  simulate({}, async (sim) => {
    const [a, b, c, d] = await Promise.all([...'abcd'].map((name) => host(sim, name)))
    sim.partition(['a', 'b'], ['b', 'c'])
    for (const from of [b, d]) for (const to of [a, c]) await link(from, to)
    await assert.rejects(link(a, c), { code: 'noconnection', message: /timed out/ })
  }))

test('what a closed socket had not got across a cut is lost, and the close arrives later', () =>
  withLink(async (sim, a, b) => {
    sim.partition(['a'], ['b'])
    a.say('lost')
    a.socket.destroy()
    await sim.advance(1000)
    assert.deepEqual([a.heard, b.heard], [['(closed)'], []])
    sim.heal()
    await sim.advance(300)
    assert.deepEqual(b.heard, ['(closed)'])
  }))

test('a reset loses messages only from some point on', async () => {
  const counts = new Set()
  for (let round = 0; round < 20; round++) {
    await withLink(async (sim, a, b) => {
      numbers(10).forEach(a.say)
      sim.reset('a', 'b')
      await sim.advance(10)
      assert.deepEqual(b.heard, [...numbers(b.heard.length - 1), '(closed)'])
      counts.add(b.heard.length)
    })
  }
  assert.ok(counts.size > 1)
})

test('connections are reset at the rate that is asked for, and no longer', () =>
  simulate({ seed: 1 }, async (sim) => {
    const [a, b] = [await host(sim, 'a'), await host(sim, 'b')]
    for (let count = 0; count < 200; count++) await link(a, b)
    sim.network({ resetsPerMinute: 100 })
    await sim.advance(60_000)
    sim.network({ resetsPerMinute: 0 })
    await sim.advance(600_000)
    const closed = b.accepted.filter((end) => end.heard.length > 0).length
    assert.ok(closed > 70 && closed < 130, `${closed} were reset`)
  }))

test('a killed node closes its sockets', () =>
  withLink(async (sim, a, b) => {
    sim.kill('b')
    await sim.advance(3)
    assert.deepEqual([a.heard, b.heard], [['(closed)'], []])
  }))

test('a crashed node is silent, until its restarted machine resets the connection', () =>
  withLink(async (sim, a, b) => {
    sim.crash('b')
    a.say('anyone there?')
    b.say('a ghost')
    await sim.advance(60_000)
    assert.deepEqual(a.heard, [])
    await sim.restart('b')
    await sim.advance(300)
    assert.deepEqual([a.heard, b.heard], [['(closed)'], []])
  }))

test('a paused node reads nothing, so its sender backs up until it wakes', () =>
  withLink(async (sim, a, b) => {
    sim.pause('b', 1000)
    for (let count = 0; count < 30; count++) a.say('x'.repeat(100_000))
    await sim.advance(999)
    assert.ok(a.socket.unsent > 1_000_000)
    assert.deepEqual([a.drains, b.heard.length], [0, 0])
    await sim.advance(10)
    assert.deepEqual([a.socket.unsent, a.drains > 0, b.heard.length], [0, true, 30])
  }))

test('a dial fails for a wrong secret, for an empty address, and when it is aborted', () =>
  simulate({}, async (sim) => {
    const [{ network }, b] = [await host(sim, 'a'), await host(sim, 'b')]
    await assert.rejects(network.dial(address('b'), 'another', never()), { code: 'refused' })
    assert.match(b.refused.join(), /another secret/)
    await assert.rejects(network.dial(address('c'), SECRET, never()), { code: 'noconnection' })
    const controller = new AbortController()
    const dial = network.dial(address('b'), SECRET, controller.signal)
    controller.abort(new Error('enough'))
    await assert.rejects(dial, /enough/)
    await sim.advance(100)
    assert.deepEqual(b.accepted, [])
  }))

test.run()
