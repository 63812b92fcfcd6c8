// What a peer that has the secret may send. The node is simulated, so it dials nothing real.

import assert from 'node:assert/strict'
import fc from 'fast-check'
import { groups, registry } from 'rookery'
import { simulate } from 'rookery/testing'
import { RecordWriter } from '../../../../dist/cluster/transport/record-writer.js'
import {
  FRAGMENT_BYTES,
  Frame,
  Kind,
  PROTOCOL_VERSION,
} from '../../../../dist/cluster/transport/wire.js'
import { encodeValue } from '../../../../dist/codec/codec.js'
import { peersOf } from '../../../support/internals.js'
import { recordingLogger } from '../../../support/on-node.js'
import { holdsFor } from '../../../support/real/capped.js'
import { Probe } from '../../../support/two-nodes.js'
import { anyValue, damagedBytes, damagedFields } from './damage.js'

const MIB = 1024 * 1024
const json = (value) => Buffer.from(JSON.stringify(value))
const hello = {
  type: 'hello',
  version: PROTOCOL_VERSION,
  name: 'zz',
  incarnation: 'one',
  hidden: false,
  address: 'zz:7000',
  sees: 'n1:7000',
}
const channels = [
  ['gossip', 1],
  ['directory', 2],
  ['options', 3],
]
const accept = { type: 'accept', connected: false, channels }

function frameOf(records, type = Frame.data) {
  const writer = new RecordWriter()
  for (const record of records) writer.record(...record, 'message')
  return Buffer.concat([Buffer.of(type), writer.take()])
}

/** The far end of a socket to the node. */
class FakePeer {
  open = true
  unsent = 0
  heard = []

  constructor(remote) {
    this.remote = remote
  }

  attach(handlers) {
    this.handlers = handlers
  }

  send(bytes) {
    this.heard.push(bytes)
  }

  end() {
    this.destroy()
  }

  destroy() {
    if (this.open) queueMicrotask(() => this.handlers.closed('it was closed'))
    this.open = false
  }

  say(...frames) {
    for (const frame of frames) if (this.open) this.handlers.message(frame)
  }

  greet() {
    this.say(json(hello), json(accept))
    return Object.fromEntries(JSON.parse(this.heard[1]).channels)
  }
}

/**
 * `visit(act)` resolves with the warning over which the node hung up, if it did. The node must then
 * have kept nothing of the peer, and in the end still serve another node.
 */
function onNode(body) {
  return () =>
    simulate({ seed: 1 }, async (sim) => {
      const lines = []
      const node = await sim.startNode({ exposes: [Probe], logger: recordingLogger(lines) })
      const probe = await node.start(Probe)
      let visits = 0
      const visit = async (act) => {
        const peer = new FakePeer(`host${++visits}:1`)
        lines.length = 0
        peersOf(node).mesh.accepted(peer)
        await act(peer)
        await sim.advance(1)
        const warning = lines.find(({ message }) => /^(refused|dropped) a conn/.test(message))
        const left = lines.some(({ message }) => /the node has stopped/.test(message))
        assert.equal(peer.open, warning === undefined && !left)
        peer.destroy()
        // Refusals are logged only so many times a minute.
        await sim.advance(warning?.remote === undefined ? 1 : 300)
        assert.deepEqual([node.nodes(), groups.which(node)], [[], []])
        assert.deepEqual(registry.lookupPids(node, ['c', 'g', 'key']), [])
        assert.doesNotMatch(warning?.message ?? '', /\p{Cc}/u)
        return warning?.message
      }
      await body({ sim, node, probe, visit })
      const other = await sim.startNode({ listen: undefined })
      const pid = await other.start(Probe, undefined, { on: await other.connect(node.address) })
      assert.equal(await other.call(pid, 'echo', 'alive'), 'alive')
      // The resident size counts Buffers too, of which a batch may take 256 MiB.
      assert.ok(process.resourceUsage().maxRSS < 450 * 1024)
      assert.deepEqual([node.runtime.restarts, Object.keys(Object.prototype)], [0, []])
    })
}

/** Also fails unless the node both took and refused some of the inputs, and named each cause. */
async function forAll(inputs, visit, act, cause) {
  const outcomes = new Set()
  await holdsFor(inputs, 400, async (input) => {
    const warning = await visit((peer) => act(peer, input))
    if (warning !== undefined) assert.match(warning, cause)
    outcomes.add(warning === undefined)
  })
  assert.equal(outcomes.size, 2)
}

export const greetings = onNode(async ({ visit }) => {
  const samples = [hello, accept, { type: 'refuse', reason: 'no' }]
  const greeting = fc.oneof(
    fc.constantFrom(...samples).map(json),
    damagedFields([...samples, hello], fc.jsonValue({ maxDepth: 2 })).map(json),
    damagedBytes(fc.constantFrom(...samples).map(json)),
    fc.constantFrom(json(null), json({ ...hello, padding: 'x'.repeat(MIB) })),
  )
  const inputs = fc.oneof(fc.tuple(greeting), fc.tuple(fc.constant(json(hello)), greeting))
  await forAll(inputs, visit, (peer, frames) => peer.say(...frames), /a connection/)
})

export const records = onNode(async ({ node, probe, visit }) => {
  const value = [
    probe,
    new Error('x'),
    2n ** 70n,
    '\ud800',
    new Float64Array(1),
    { __proto__: null },
  ]
  node.runtime.origin.share(probe)
  const kind = fc.oneof(fc.nat(Kind.leave + 1), fc.constantFrom(Kind.send, Kind.request))
  const detail = fc.oneof(anyValue, fc.constantFrom('echo', [probe.id], { behaviour: 'probe' }))
  const target = fc.constantFrom(0, probe.id, probe.id, 1e9)
  const record = fc.tuple(kind, target, fc.nat(3), detail, fc.oneof(anyValue, fc.constant(value)))
  const frame = fc.array(record, { minLength: 1, maxLength: 3 }).map((list) => frameOf(list))
  const valid = fc.constant(frameOf([[Kind.send, 0, 0, undefined, value]]))
  const inputs = fc.oneof(frame, damagedBytes(valid), fc.uint8Array().map(Buffer.from))
  const act = (peer, bytes) => peer.greet() && peer.say(bytes)
  await forAll(inputs, visit, act, /is damaged: expected|must be/)
})

export const channelMessages = onNode(async ({ probe, visit }) => {
  const member = { name: 'n9', incarnation: 'nine', address: 'n9:7000' }
  const gossip = fc.oneof(
    anyValue,
    damagedFields([member]).map((one) => ({ type: 'members', cards: [one], reply: true })),
    anyValue.map((one) => ({ type: 'members', cards: [one], reply: true })),
    damagedFields([
      { type: 'members', cards: [member], reply: true },
      { type: 'digest', digest: '' },
      { type: 'suspect', names: ['zz'] },
      { type: 'forget', names: ['n9'] },
    ]),
  )
  const deltas = damagedFields([
    ['add', 1, 'group', '"key"', 1, 1],
    ['add', 2, 'c', '"key"', 1, 5],
    ['add', 3, 'p', '["key",{"pid":["zz","one",1]}]', 1, encodeValue({ a: 1 })],
    ['set', 1, 2],
    ['drop', 1],
    ['ended', 4, '"key"', 1],
    ['gift', 0, 'p', '"gift"', probe.id, 1],
  ])
  const inputs = fc.oneof(
    fc.tuple(fc.constant('gossip'), gossip),
    fc.tuple(fc.constant('options'), anyValue),
    fc.tuple(fc.constant('directory'), fc.oneof(anyValue, fc.array(deltas, { maxLength: 4 }))),
  )
  const act = (peer, [channel, message]) =>
    peer.say(frameOf([[Kind.channel, peer.greet()[channel], 0, undefined, message]]))
  await forAll(inputs, visit, act, /is damaged: expected|must be/)
})

/** A list that claims `count` tokens, and goes on with `fill` for `bytes`. Sent as credit allows. */
function flood(sim, count, fill, bytes) {
  return async (peer) => {
    peer.greet()
    for (let sent = 0; sent < bytes && peer.open; sent += FRAGMENT_BYTES) {
      const frame = Buffer.alloc(1 + FRAGMENT_BYTES, fill)
      frame[0] = sent + FRAGMENT_BYTES < bytes ? Frame.data + 1 : Frame.data
      if (sent === 0) frame.writeUInt32BE(count, frame.writeUInt8(0xdd, 1))
      peer.say(frame)
      await sim.advance(1)
    }
  }
}

export const amplifiers = onNode(async ({ sim, visit }) => {
  const bytes = 32 * MIB
  // Zeros, empty maps, empty arrays, nested arrays, extensions.
  for (const fill of [0, 0x80, 0x90, 0x91, 0xd4]) {
    assert.match(await visit(flood(sim, bytes - 5, fill, bytes)), /is damaged/)
  }
  assert.match(await visit(flood(sim, 2 ** 32 - 1, 0, FRAGMENT_BYTES)), /a smaller count/)
  const tell = (channel, message) =>
    visit((peer) =>
      peer.say(frameOf([[Kind.channel, peer.greet()[channel], 0, undefined, message]])),
    )
  const cards = Array(10_001).fill({ name: 'n9', incarnation: 'nine', address: 'n9:7000' })
  assert.match(await tell('gossip', { type: 'members', cards }), /a list of members/)
  assert.match(await tell('directory', [['add', 1, 'group', '1', 1, 2 ** 31 - 1]]), /joins/)
  for (const term of ['['.repeat(30_000) + ']'.repeat(30_000), `{"bigint":"${'9'.repeat(2e5)}"}`]) {
    assert.match(await tell('directory', [['add', 1, 'p', term, 1, 1]]), /a term/)
  }
})

export const endless = onNode(async ({ sim, visit }) => {
  assert.match(await visit(flood(sim, 1, 1, 1024 * MIB)), /a smaller batch/)
  const withoutCredit = (peer) =>
    peer.greet() && peer.say(...Array(99).fill(Buffer.alloc(1 + FRAGMENT_BYTES, Frame.data + 1)))
  assert.match(await visit(withoutCredit), /credit/)
  await visit((peer) => {
    peer.greet()
    peer.unsent = MIB
    peer.heard = []
    for (let count = 0; count < 100_000; count++) peer.say(Buffer.of(Frame.ping))
    peer.unsent = 0
    peer.handlers.drained()
    assert.equal(peer.heard.filter(([type]) => type === Frame.pong).length, 1)
  })
})
