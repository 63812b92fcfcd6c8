// Clients on every node work on a few keys at QUORUM and ALL, and every key's history must be
// linearizable. Others write keys of their own at ONE, which must all be there in the end. Then the
// replicas must agree, every key must be on just its replicas, and the tombstones must go.

import assert from 'node:assert/strict'
import { KvServer, kvClient } from 'rookery/kv'
import { kvStatus } from '../../../dist/kv/inspection.js'
import { View } from '../../../dist/kv/view.js'
import { all, holdersOf, untilSettled } from '../../support/kv.js'
import { isLinearizable } from '../../support/linearizability.js'
import { until, untilEqual } from '../../support/until.js'

const KEYS_AT_ONCE = 3
const OPERATIONS_PER_KEY = 40
const KINDS = ['get', 'get', 'get', 'put', 'insert', 'update', 'update', 'delete']
const VERDICTS = ['taken', 'notFound', 'mismatch']
const PATIENCE = { within: 120_000, every: 500 }

function create(chaos) {
  const { sim } = chaos
  const replaceAfter = chaos.pick([1000, 5000, 30_000])
  const histories = new Map()
  const lastSeen = new Map()
  const writtenAtOne = []
  let clock = 0

  const currentKey = () => {
    const slot = chaos.between(1, KEYS_AT_ONCE)
    for (let round = 0; ; round++) {
      const key = `key ${slot}.${round}`
      if (!histories.has(key)) histories.set(key, [])
      if (histories.get(key).length < OPERATIONS_PER_KEY) return key
    }
  }

  async function perform(kv, key, kind, options) {
    const history = histories.get(key)
    const began = ++clock
    const operation = { kind, value: began, expected: lastSeen.get(key) ?? 0, began }
    const args = { get: [], delete: [], update: [operation.expected, began] }[kind] ?? [began]
    history.push(operation)
    const failures = ['noQuorum', 'refused', 'unknownOutcome']
    const { value, code } = await chaos.outcome(
      kv[kind](key, ...args, options),
      ...VERDICTS,
      ...failures,
    )
    chaos.count(`kv: ${failures.includes(code) ? code : 'answered'}`)
    if (code === 'unknownOutcome') return
    if (failures.includes(code)) history.splice(history.indexOf(operation), 1)
    else Object.assign(operation, { ended: ++clock, result: code ?? value })
    if (code === undefined) lastSeen.set(key, kind === 'get' ? value : began)
  }

  async function writeAtOne(kv) {
    const key = `one ${++clock}`
    const put = kv.put(key, key, { level: 'ONE' })
    const { code } = await chaos.outcome(put, 'noQuorum', 'refused', 'unknownOutcome')
    if (code === undefined) writtenAtOne.push(key)
  }

  /** Begins to hand its ranges over, and thinks better of it: moves overlap, and are called off. */
  async function waver(node, self) {
    const replica = node.runtime.lookUp(View)?.own
    if (replica === undefined || !chaos.chance(0.3)) return
    chaos.count('kv: a member began to leave')
    for (const intent of ['leaving', 'staying']) {
      replica.intent = intent
      replica.announce()
      await self.sleep(chaos.pick([30, 100, 1000]))
    }
  }

  async function startServer(node) {
    while ((await chaos.outcome(node.start(KvServer, { replaceAfter }), 'refused')).code) {
      await node.sleep(1000)
    }
  }

  function checkHistories() {
    for (const [key, history] of histories) {
      if (isLinearizable(history)) continue
      const lines = history.map((operation) => JSON.stringify(operation)).join('\n')
      throw new Error(`the history of "${key}" is not linearizable:\n${lines}`)
    }
  }

  return {
    started(node) {
      chaos.loop(node, 'kv client', 150, (self) => {
        const options = {
          level: chaos.chance(0.1) ? 'ALL' : 'QUORUM',
          timeout: chaos.pick([300, 3000]),
        }
        return perform(kvClient(self), currentKey(), chaos.pick(KINDS), options)
      })
      chaos.loop(node, 'kv client at ONE', 2000, (self) => writeAtOne(kvClient(self)))
      chaos.loop(node, 'kv waverer', 5000, (self) => waver(node, self))
      return startServer(node)
    },

    async settle() {
      checkHistories()
      const nodes = chaos.nodes()
      const kv = kvClient(nodes[0])
      const wiped = chaos.counts['fault: wipe'] > 0
      const { stranded, ranges } = await until(sim, () => kvStatus(nodes[0]), PATIENCE)
      if (wiped && stranded.ranges > 0 && ranges.some(({ length }) => length === 1)) {
        return chaos.count('kv: the only disk of a young ring was wiped')
      }
      await untilSettled(sim, nodes, PATIENCE)
      for (const key of histories.keys()) await perform(kv, key, 'get')
      checkHistories()
      const keys = (await all(kv.scan())).map(([key]) => key)
      // The wiped disk may have been the only one with such a write.
      if (!wiped)
        assert.deepEqual(
          writtenAtOne.filter((key) => !keys.includes(key)),
          [],
        )
      const expected = async () =>
        new Map(
          await Promise.all(keys.map(async (key) => [key, (await kv.replicasOf(key)).sort()])),
        )
      await untilEqual(sim, () => holdersOf(nodes), await expected(), PATIENCE)
      if (!chaos.chance(0.2)) return
      const collected = async () => (await kvStatus(nodes[0])).members.every((m) => !m.tombstones)
      await until(sim, collected, { within: 180_000, every: 5000 })
      assert.deepEqual(
        (await all(kv.scan())).map(([key]) => key),
        keys,
      )
      chaos.count('kv: waited for the tombstones to go')
    },
  }
}

export default { needsDisk: true, create }
