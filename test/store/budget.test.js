import { child, defineLeader, defineSupervisor, groups, registry } from 'rookery'
import { KvServer, kvClient } from 'rookery/kv'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { decodeValue, encodeValue } from '../../dist/codec/codec.js'
import { heapBytesOf } from '../../dist/store/heap-size.js'
import { overSeeds, storeOf } from '../support/embedded-store.js'
import { idle, recordingLogger, rejection } from '../support/on-node.js'
import {
  budgetSuite,
  fill,
  Idle,
  LARGE,
  MIB,
  SMALL,
  text,
  untilRefused,
  usageOf,
} from '../support/suites/budget.js'
import { until, untilEqual } from '../support/until.js'

const many = (length, make) => Array.from({ length }, (_, index) => make(index))

const Value = defineLeader({
  name: 'value',
  initial: {},
  leaderHandlers: { set: (state, value) => void Object.assign(state, { value }) },
})

function onHeaps(heaps, body) {
  return overSeeds(1, async (sim) => {
    for (const [index, bytes] of heaps.entries()) sim.heap(`n${index + 1}`, bytes)
    const nodes = await sim.cluster(heaps.length, { logger: false })
    let started = nodes.length
    const join = async (heapBytes, options) => {
      sim.heap(`n${++started}`, heapBytes)
      const node = await sim.startNode({ seeds: [nodes[0].address], logger: false, ...options })
      await node.ready()
      return node
    }
    await body({ nodes, time: sim, join })
  })
}

budgetSuite(test, onHeaps)

test(
  'a refusal comes at once, also to whereOrStart',
  onHeaps([SMALL], async ({ nodes: [node], time }) => {
    await fill(node)
    const begun = time.elapsed()
    const error = await rejection(registry.whereOrStart(node, ['n', 'g', text(100)], Idle))
    assert.equal([error.code, time.elapsed()], ['overloaded', begun])
  }),
)

test(
  "a leader's state counts for what it takes decoded",
  onHeaps([SMALL], async ({ nodes: [node] }) => {
    const maps = many(10_000, () => new Map())
    assert.ok(encodeValue(maps).length < 21_000)
    const pid = await node.start(Value)
    assert.is((await rejection(node.call(pid, 'set', maps))).code, 'overloaded')
  }),
)

test(
  'singletons and leader instances are refused once they have used their reserve',
  onHeaps([SMALL], async ({ nodes: [node] }) => {
    await fill(node)
    const singletons = await untilRefused((n) =>
      node.start(defineSupervisor({ children: [child(Idle, undefined, { name: ['n', 'g', n] })] })),
    )
    const leaders = await untilRefused((n) =>
      node.start(defineLeader({ name: `leader ${n}`, initial: {}, leaderHandlers: {} })),
    )
    assert.ok(singletons.count > 10 && leaders.count > 1)
  }),
)

test(
  'a process that waits for names and frees them again uses up nothing',
  onHeaps([SMALL], ({ nodes: [node], time }) =>
    node.run(async (self) => {
      for (let n = 0; n < 20; n++) {
        await registry.standby(self, ['n', 'g', n])
        await registry.unreg(self, ['n', 'g', n])
      }
      await untilEqual(time, () => usageOf(node).usedBytes, 0)
    }),
  ),
)

test(
  'the KV starts and forms its ring in a cluster that group members have filled',
  onHeaps([SMALL, SMALL, SMALL], async ({ nodes, time }) => {
    await fill(nodes[0])
    for (const node of nodes) await untilRefused(() => groups.join(node, 'g', node.spawn(idle)))
    for (const node of nodes) await node.start(KvServer)
    const kv = kvClient(nodes[0])
    await untilEqual(time, async () => (await kv.replicasOf('key')).length, 3)
    await kv.put('key', 'value')
    assert.is(await kv.get('key'), 'value')
  }),
)

test(
  "overwrites do not grow a leader's log far past the budget",
  onHeaps([SMALL], async ({ nodes: [node] }) => {
    const pid = await node.start(Value)
    await node.call(pid, 'set', text(50_000))
    await fill(node)
    for (let n = 0; n < 50; n++) await node.call(pid, 'set', `${n}`.padEnd(50_000))
    assert.ok(usageOf(node).usedBytes < 1.5 * MIB)
  }),
)

test(
  'a node that joins with too small a heap logs that',
  onHeaps([LARGE], async ({ nodes: [node], time, join }) => {
    await registry.regShared(node, ['p', 'g', 'k'], text(1_000_000))
    const lines = []
    await join(SMALL, { logger: recordingLogger(lines) })
    const line = await until(time, () => lines.find(({ message }) => /memory budget/.test(message)))
    assert.match(line.usage, /the heap of n2/)
  }),
)

test(
  'the embedded store is full at 1.5 GiB, however large the heaps are',
  onHeaps([16 * LARGE], async ({ nodes: [node] }) => {
    const store = storeOf(node)
    const memoryBytes = store.memoryBytes.bind(store)
    store.memoryBytes = () => memoryBytes() + 1535 * MIB
    const { error } = await untilRefused((n) => registry.regShared(node, ['p', 'g', n], text(1e5)))
    assert.match(error.message, /of the 1536 MiB that the embedded store allows/)
  }),
)

test('the estimate of a decoded value is not far below what it takes', () => {
  const kinds = {
    numbers: (n) => (n % 2 ? n + 0.5 : null),
    text: (n) => `${'漢'.repeat(50)}${n}`,
    objects: () => ({}),
    arrays: () => [1],
    maps: () => new Map(many(5, (n) => [n, n])),
    sets: () => new Set(),
    dates: (n) => new Date(n),
    binaries: () => new Uint8Array(1),
    records: (id) => ({ id, name: `user ${id}`, tags: ['a', 'b'] }),
    shapes: (n) => ({ [`key ${n}`]: null }),
    indices: () => ({ 100: null }),
  }
  const heapUsed = () => {
    globalThis.gc()
    return process.memoryUsage().heapUsed
  }
  for (const [kind, make] of Object.entries(kinds)) {
    const bytes = encodeValue(many(20_000, make))
    const before = heapUsed()
    const value = decodeValue(bytes)
    const taken = heapUsed() - before
    // The margin is for whatever else the program allocates meanwhile.
    assert.ok(heapBytesOf(value) + MIB > taken, `${kind}: ${heapBytesOf(value)} for ${taken}`)
  }
})

test.run()
