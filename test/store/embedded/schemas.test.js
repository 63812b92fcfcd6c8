import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { checkMessage } from '../../../dist/store/embedded/schemas.js'
import { SnapshotReader } from '../../../dist/store/embedded/wal/snapshot.js'
import { hold, overSeeds, put, untilLed } from '../../support/embedded-store.js'
import { append, SingleCore } from '../../support/raft-bench.js'
import { traceRaft } from '../../support/raft-tracer.js'

/** Copies of `value` in which one part is missing or of another type. */
function* spoilt(value) {
  yield* [Number.NaN, [[]], { length: 1 }]
  if (typeof value === 'number') yield* [`${value}`, null, Number.POSITIVE_INFINITY]
  if (value instanceof Uint8Array) yield value.subarray(0, -1)
  else if (typeof value === 'object' && value !== null) {
    for (const [key, part] of Object.entries(value)) {
      for (const bad of part === undefined ? [] : spoilt(part)) {
        yield Object.assign(structuredClone(value), { [key]: bad })
      }
    }
  }
}

test(
  'what real members send passes, and fails with any one part spoilt',
  overSeeds(1, async (sim) => {
    const sent = new Map()
    const tracer = {
      elected() {},
      applied() {},
      sent(_cluster, _from, _to, message) {
        const kinds = message.entries?.map(({ type }) => type) ?? message.question?.about ?? ''
        sent.set(`${message.type} ${kinds}`.trim(), structuredClone(message))
      },
    }
    const nodes = []
    for (const name of ['a', 'b', 'c', 'd']) {
      nodes.push(await sim.startNode({ name, seeds: ['a:7000'], logger: false }))
      traceRaft(nodes.at(-1), tracer)
      await put(nodes.at(-1), name, 'v')
      await hold(nodes.at(-1), name)
      await nodes.at(-1).ready()
    }
    await nodes.shift().stop()
    sim.crash(await untilLed(sim, nodes))
    await sim.advance(10_000)

    const expected = 'append batch,append expire,ask lease,canvass,piece,propose,succeed,vote'
    assert.equal(
      expected.split(',').filter((kind) => !sent.has(kind)),
      [],
    )
    const receive = (message) => {
      checkMessage(message)
      if (message.type === 'piece') new SnapshotReader(sent.get('snapshot').head).add(message.piece)
    }
    for (const [kind, message] of sent) {
      receive(message)
      for (const bad of spoilt(message))
        assert.throws(() => receive(bad), /malformed|damaged/, kind)
    }
  }),
)

test('an AppendEntries without heartbeatMs, as the first release sends it, sets the election timeout', () => {
  const message = append({ term: 1, beatMs: 200 })
  checkMessage(message)
  const a = new SingleCore()
  a.receive('b', message)
  assert.is(a.core.deadline, a.now + 3 * 200)
})

test.run()
