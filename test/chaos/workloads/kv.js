// Clients on every node work on a few keys at QUORUM and ALL, and every key's history must be
// linearizable. Others write keys of their own at ONE, which must all be there in the end, unless
// they deleted them. Members leave, are forgotten and return, and tombstones are collected. Then the
// replicas must agree, every key must be on just its replicas, and the tombstones must go.

import assert from 'node:assert/strict'
import { kvClient } from 'rookery/kv'
import {
  all,
  collectTombstones,
  holdersOf,
  kvStatus,
  rangeOf,
  replicaOn,
  untilSettled,
} from '../../support/apps/kv.js'
import { KvOperator } from '../../support/apps/kv-operator.js'
import { isLinearizable } from '../../support/apps/linearizability.js'
import { until, untilEqual } from '../../support/until.js'

const KEYS_AT_ONCE = 3
const OPERATIONS_PER_KEY = 40
const KINDS = ['get', 'get', 'get', 'put', 'insert', 'update', 'update', 'delete']
const REFUSALS = ['taken', 'notFound', 'mismatch']
const FAILURES = ['noQuorum', 'refused', 'unknownOutcome']
const TIME_LIMIT = { within: 120_000, every: 500 }

function create(chaos) {
  const { sim } = chaos
  const operator = new KvOperator(chaos)
  const collectEveryMs = chaos.pick([1000, 5000, 30_000])
  const histories = new Map()
  const lastSeen = new Map()
  const writtenAtOne = []
  const deletedSince = []
  let clock = 0

  const currentKey = () => {
    const index = chaos.between(1, KEYS_AT_ONCE)
    for (let round = 0; ; round++) {
      const key = `key ${index}.${round}`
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
    const { value, code } = await chaos.outcome(
      kv[kind](key, ...args, options),
      ...REFUSALS,
      ...FAILURES,
    )
    chaos.count(`kv: ${FAILURES.includes(code) ? code : 'answered'}`)
    if (code === 'unknownOutcome') return
    if (FAILURES.includes(code)) history.splice(history.indexOf(operation), 1)
    else Object.assign(operation, { ended: ++clock, result: code ?? value })
    if (code === undefined) lastSeen.set(key, kind === 'get' ? value : began)
  }

  async function writeAtOne(self) {
    const kv = kvClient(self)
    const key = `one ${++clock}`
    if ((await chaos.outcome(kv.put(key, key, { level: 'ONE' }), ...FAILURES)).code) return
    if (chaos.chance(0.6)) return writtenAtOne.push(key)
    await self.sleep(chaos.pick([10, 3000]))
    // There is none to pick while all nodes are stopping.
    const deletion = kvClient(chaos.pick(chaos.nodes()) ?? self.node).delete(key)
    const noted = chaos.outcome(deletion, ...FAILURES, 'stopped')
    noted.then(({ code }) => code ?? deletedSince.push(key), chaos.fail)
  }

  /** Forces a round of tombstone GC. The regular rounds are rare, and skip small counts. */
  function collect(node, self) {
    const replica = replicaOn(node)
    if (replica === undefined) return
    const round = chaos.outcome(collectTombstones(self, replica), 'stopped')
    // The server's own tombstone GC ends with its replica, whose last waits never settle.
    const ended = new Promise((release) => replica.actor.addExitHook({ onExit: release }))
    return Promise.race([round, ended])
  }

  const mayBeLost = (key) => chaos.lossyRanges.has(rangeOf(key))

  function checkHistories() {
    for (const [key, history] of histories) {
      if (mayBeLost(key) || isLinearizable(history)) continue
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
      chaos.loop(node, 'kv client at ONE', 2000, writeAtOne)
      chaos.loop(node, 'kv tombstone GC', collectEveryMs, (self) => collect(node, self))
      return operator.startOn(node)
    },

    async settle() {
      checkHistories()
      const nodes = chaos.nodes()
      const kv = kvClient(nodes[0])
      const { stranded } = await until(sim, () => kvStatus(nodes[0]), TIME_LIMIT)
      if (chaos.counts['fault: wipe'] && stranded.ranges > 0)
        await operator.forget(nodes[0], stranded.missing)
      await untilSettled(sim, nodes, TIME_LIMIT)
      for (const key of histories.keys()) await perform(kv, key, 'get')
      checkHistories()
    },

    async conclude() {
      const nodes = chaos.nodes()
      const kv = kvClient(nodes[0])
      const keys = (await all(kv.scan())).map(([key]) => key)
      // A disk that was wiped or given up may have been the only one with such a write.
      const lost = writtenAtOne.filter((key) => !keys.includes(key))
      if (!chaos.counts['fault: wipe'] && operator.forgotten.size === 0) assert.deepEqual(lost, [])
      // A write at ONE wins over a delete that is earlier by the clocks.
      const returned = deletedSince.filter((key) => keys.includes(key) && !mayBeLost(key))
      if (!chaos.counts['fault: skew']) assert.deepEqual(returned, [])
      const expected = async () =>
        new Map(
          await Promise.all(keys.map(async (key) => [key, (await kv.replicasOf(key)).sort()])),
        )
      await untilEqual(sim, () => holdersOf(nodes), await expected(), TIME_LIMIT)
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
