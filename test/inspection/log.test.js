import assert from 'node:assert/strict'
import { child, defineServer, defineSupervisor, registry } from 'rookery'
import { simulate } from 'rookery/testing'
import { test } from 'uvu'
import { logOf, problemsOf } from '../support/inspection.js'
import { idle, recordingLogger } from '../support/on-node.js'
import { until, untilEqual } from '../support/until.js'

const onNode = (options, body) => () =>
  simulate({ seed: 1 }, async (sim) =>
    body(await sim.startNode({ logger: false, ...options }), sim),
  )

test(
  "an application's line has its level, the node's time and name, its fields and its message",
  onNode({ name: 'a' }, async (node) => {
    const pid = node.spawn(idle)
    node.log.warn({ pid, id: 2n ** 60n, seen: new Map([['k', new Set([1])]]), msg: 'own' }, 'hi %s')
    const time = new Date(node.now()).toISOString()
    node.log.debug({}, 'hi there')
    assert.deepEqual(await logOf(node, 'a', 'hi '), [
      {
        level: 'warn',
        time,
        node: 'a',
        pid: `${pid}`,
        id: '1152921504606846976',
        seen: [['k', [1]]],
        _msg: 'own',
        msg: 'hi %s',
      },
    ])
  }),
)

test('the logger option gets each line too, and a message may come without fields', () =>
  simulate({ seed: 1 }, async (sim) => {
    const lines = []
    const node = await sim.startNode({ name: 'a', logger: recordingLogger(lines) })
    node.log.info('alone')
    node.log.debug({ n: 1 }, 'fine print')
    assert.deepEqual(lines.slice(-2), [
      { node: 'a', level: 'info', message: 'alone' },
      { node: 'a', n: 1, level: 'debug', message: 'fine print' },
    ])
    assert.equal((await logOf(node, 'a', 'alone'))[0].msg, 'alone')
  }))

test(
  'a line is as it was when it was written, whatever its fields are',
  onNode({}, async (node) => {
    const order = { items: ['one'] }
    order.self = order
    const trap = Object.defineProperty({}, 'boom', { enumerable: true, get: assert.fail })
    node.log.info({ order, trap, huge: 'x'.repeat(1e7), many: Array(1e6).fill(1) }, 'odd')
    order.items.push('two')
    const [line] = await logOf(node, node.name, 'odd')
    assert.deepEqual(line.order, { items: ['one'], self: '[circular]' })
    assert.deepEqual(line.trap, { boom: '[getter]' })
    assert.ok(JSON.stringify(line).length < 20_000)
  }),
)

const SECRET = 'correct horse battery staple'

test(
  "secrets, messages' contents and the other fields of errors stay out",
  onNode({ secret: SECRET }, async (node, sim) => {
    node.log.info({ options: { password: 'hunter2', url: `x:${SECRET}@y` } }, `with ${SECRET}`)
    const pid = node.spawn(async (self) => {
      const { card } = await self.receive()
      throw Object.assign(new Error('declined'), { actual: card })
    })
    node.send(pid, { type: 'pay', card: '4111 1111' })
    await until(sim, () => !node.isAlive(pid))
    const log = await logOf(node)
    assert.doesNotMatch(JSON.stringify(log), /hunter2|horse|4111/)
    const { err, lastMessage } = log.at(-1)
    assert.deepEqual([err.message, lastMessage], ['declined', 'pay'])
    assert.match(err.stack, /log\.test\.js/)
  }),
)

test(
  'without a dataDir, the latest lines are kept and the oldest go',
  onNode({}, async (node) => {
    for (let n = 0; n < 20_000; n++) node.log.info({ n, padding: '.'.repeat(100) }, 'line')
    const kept = (await logOf(node)).map(({ n }) => n)
    assert.ok(kept.length > 2000 && kept.length < 10_000, `${kept.length} lines`)
    assert.deepEqual(
      kept,
      kept.map((_n, index) => 20_000 - kept.length + index),
    )
  }),
)

test(
  'empty lines take room too',
  onNode({}, async (node) => {
    for (let n = 0; n < 20_000; n++) node.log.info({}, '')
    assert.ok((await logOf(node)).length < 10_000)
  }),
)

test(
  'with a dataDir, the log outlasts a crash, and a full disk only delays its lines',
  onNode({ name: 'a', dataDir: '/data' }, async (node, sim) => {
    await node.ready()
    sim.disk(node, { free: 0 })
    node.log.info({}, 'while full')
    assert.deepEqual(await problemsOf(node), ['disk a'])
    assert.equal((await logOf(node, 'a', 'while full')).length, 1)
    sim.disk(node, { free: Number.POSITIVE_INFINITY })
    await untilEqual(sim, () => problemsOf(node), [])
    sim.crash(node)
    const messages = (await logOf(await sim.restart(node))).map(({ msg }) => msg)
    assert.deepEqual(
      messages.filter((message) => /started|full/.test(message)),
      ['the node has started', 'while full', 'the node has started'],
    )
  }),
)

test('starts, membership, elections, crashes, restarts and lost names are in it', () =>
  simulate({ seed: 1 }, async (sim) => {
    const nodes = await sim.cluster(3, { logger: false })
    const leader = nodes.find((node) => node.name === node.status().leader)
    const Fragile = defineServer({ init() {}, handlers: { boom: () => assert.fail('boom') } })
    const name = ['n', 'g', 'fragile']
    await leader.start(defineSupervisor({ children: [child(Fragile, undefined, { name })] }))
    const first = await registry.waitFor(leader, name)
    leader.cast(first, 'boom')
    await until(sim, () => ![first, undefined].includes(registry.where(leader, name)))
    sim.partition(
      [leader],
      nodes.filter((node) => node !== leader),
    )
    await sim.advance(10_000)
    const log = await logOf(leader)
    assert.deepEqual(
      log.flatMap(({ names }) => names ?? []),
      ['fragile'],
    )
    const text = log.map(({ msg }) => msg).join('\n')
    for (const expected of [
      /the node has started/,
      /connected to n\d/,
      /leads the store/,
      /a process crashed/,
      /restarting a child/,
      /lost the connection to n\d/,
    ]) {
      assert.match(text, expected)
    }
  }))

test(
  "a field named node does not replace the line's own",
  onNode({ name: 'a' }, async (node) => {
    node.log.info({ node: 'given' }, 'a request')
    const [line] = await logOf(node, 'a', 'a request')
    assert.deepEqual([line.node, line._node], ['a', 'given'])
  }),
)

test(
  'secrets stay out of a Map, of headers and of a URL too',
  onNode({}, async (node) => {
    const headers = new Headers({ Authorization: 'Bearer hunter2', accept: 'text/plain' })
    const url = new URL('postgres://ann:hunter2@db/orders?password=hunter2')
    const form = new URLSearchParams('user=ann&password=hunter2')
    const request = new Request('http://localhost/', { headers })
    const incoming = { rawHeaders: ['Cookie', 'id=hunter2', 'Accept', '*/*'] }
    const map = new Map([['password', 'hunter2']])
    node.log.info({ map, headers, url, form, request, incoming }, 'a request')
    const line = JSON.stringify(await logOf(node, node.name, 'a request'))
    assert.doesNotMatch(line, /hunter2/)
    assert.match(line, /text\/plain.*db\/orders/)
  }),
)

test.run()
