import assert from 'node:assert/strict'
import { operationsClient } from 'rookery/operations'
import { test } from 'uvu'
import { IdempotencyKey } from '../../../dist/apps/operations/storage/idempotency-keys.js'
import { encodeValue } from '../../../dist/codec/codec.js'
import { manage, noting, operationsCacheOf, throwing } from '../../support/apps/operations.js'
import { contents, limitOn, overSeeds, put, storeOf } from '../../support/embedded-store.js'
import { lostAnswer } from '../../support/held-writes.js'
import { until, untilEqual } from '../../support/until.js'

const HOUR = 3_600_000
const operation = noting([], ['a'], { a: { run: ({ fails }) => fails && throwing('no')() } })

async function keysOf(node) {
  const keys = Object.keys(await contents(node, 'ops/1/'))
  return keys.filter((key) => !/ranges|managers|swept/.test(key))
}

async function runMany(client, count, dataOf, optionsOf = () => undefined) {
  const submit = (_, index) => client.submit(operation, dataOf(index), optionsOf(index))
  const ids = await Promise.all(Array.from({ length: count }, submit))
  await Promise.allSettled(ids.map((id) => client.result(id)))
  return ids
}

test(
  'a day of ended operations is packed into few keys, and reads as it did before',
  overSeeds(1, async (sim) => {
    const [node] = await sim.cluster(1)
    await manage(sim, [node], { operations: [operation] })
    const client = operationsClient(node)
    const text = 'x'.repeat(2000)
    const dataOf = (index) => ({ index, fails: index === 3, text: index === 5 ? text : '' })
    const ids = await runMany(client, 1000, dataOf)
    const before = await client.list()
    // The newest two hundred stay unpacked, and a page has two keys.
    await until(sim, async () => (await keysOf(node)).length <= 200 + 2 * 10, { every: 500 })
    assert.deepEqual(await client.list(), before)
    assert.deepEqual(await client.list({ limit: 250 }), before.slice(-250))
    for (const end of [0, 150, 950]) {
      const page = await client.list({ limit: 100, before: ids[end] })
      assert.deepEqual(page, before.slice(0, end).slice(-100))
    }
    assert.deepEqual(await client.list({ states: ['failed'] }), [before[3]])
    assert.deepEqual(await client.status(ids[4]), before[4])
    assert.deepEqual(await client.result(ids[5]), { ...dataOf(5), trail: ['a'] })
    await assert.rejects(client.result(ids[3]), { message: 'no' })
    const { counts, bytes } = operationsCacheOf(node)
    assert.deepEqual([counts.succeeded, counts.failed], [999, 1])
    assert.ok(bytes < 200 * 500 + 800 * 30, `${bytes}`)
  }),
)

test(
  'an operation is kept for a day after it has ended, and then nothing is left of it',
  overSeeds(1, async (sim) => {
    const [node] = await sim.cluster(1)
    await manage(sim, [node], { operations: [operation] })
    const client = operationsClient(node)
    const large = () => ({ text: 'x'.repeat(2000) })
    const early = await runMany(client, 350, large, (index) => ({ once: `job ${index}` }))
    const unknown = await client.submit(noting([], ['a'], {}, 'unknown'), large())
    sim.skew(node, 12 * HOUR)
    const late = await runMany(client, 10, large)
    const kept = async () => (await client.list()).map(({ id }) => id)
    sim.skew(node, 12 * HOUR - 60_000)
    await sim.advance(10_000)
    assert.deepEqual(await kept(), [...early, unknown, ...late])
    await sim.advance(55_000)
    assert.deepEqual(await kept(), [unknown, ...late])
    await assert.rejects(client.result(early[0]), { code: 'notFound' })
    assert.ok(await client.cancel(unknown))
    sim.skew(node, 24 * HOUR)
    await untilEqual(sim, () => keysOf(node), [], { every: 500 })
    assert.equal(operationsCacheOf(node).bytes, 0)
  }),
)

test(
  'idempotency keys that share a bucket are told apart, cost little, and expire one by one',
  overSeeds(1, async (sim) => {
    const [node] = await sim.cluster(1)
    await manage(sim, [node], { operations: [operation], keep: HOUR })
    const client = operationsClient(node)
    const bucketOf = (text) => new IdempotencyKey(text, '', null).bucket
    const seen = new Map()
    let text = 'job 0'
    for (; !seen.has(bucketOf(text)); text = `job ${seen.size}`) seen.set(bucketOf(text), text)
    const texts = [seen.get(bucketOf(text)), text]
    const submit = (index, data = {}) => client.submit(operation, data, { once: texts[index] })
    const ids = await Promise.all([submit(0), submit(1), submit(0), submit(1)])
    assert.deepEqual([new Set(ids).size, ids.slice(0, 2)], [2, ids.slice(2)])
    await assert.rejects(submit(1, { other: true }), { code: 'mismatch' })
    const { entries } = await storeOf(node).list('ops/1/once', limitOn(node))
    assert.deepEqual(
      entries.map(({ value }) => value.length),
      [48],
    )

    await Promise.all(ids.map((id) => client.result(id)))
    sim.skew(node, HOUR)
    await sim.advance(2100)
    const early = await submit(0)
    await client.result(early)
    sim.skew(node, HOUR / 2)
    const late = await submit(1)
    await client.result(late)
    sim.skew(node, HOUR / 2)
    await sim.advance(2100)
    assert.equal(await submit(1), late)
    assert.ok((await submit(0)) > late)
  }),
)

test(
  'a list that would be too long is refused before it is read, and can be narrowed',
  overSeeds(1, async (sim) => {
    const [node] = await sim.cluster(1)
    const summary = { oldest: node.now(), bytes: 0, counts: { succeeded: 100_001 } }
    await put(node, 'ops/1/live/summary/1', encodeValue(summary))
    const client = operationsClient(node)
    const id = await client.submit(operation, {})
    await assert.rejects(client.list(), { code: 'tooLarge', message: /100000 .* limit/ })
    for (const options of [{ limit: 1 }, { states: ['submitted'] }]) {
      assert.deepEqual(
        (await client.list(options)).map(({ id }) => id),
        [id],
      )
    }
  }),
)

test(
  'over capacity new operations are refused, a known once is not, and nothing is dropped early',
  overSeeds(1, async (sim) => {
    const [node] = await sim.cluster(1)
    await manage(sim, [node], { operations: [operation], capacity: 100_000, keep: HOUR })
    const client = operationsClient(node)
    const data = { text: 'x'.repeat(60_000) }
    const ids = await runMany(
      client,
      2,
      () => data,
      (index) => ({ once: `job ${index}` }),
    )
    await sim.advance(1100)
    const refusal = { code: 'overloaded', message: /capacity of 100000 bytes/ }
    await assert.rejects(client.submit(operation, {}), refusal)
    assert.equal(await client.submit(operation, data, { once: 'job 1' }), ids[1])
    assert.equal((await client.list()).length, 2)
    sim.skew(node, HOUR)
    await sim.advance(2100)
    await client.result(await client.submit(operation, {}))
  }),
)

test(
  'without a manager the waiting operations are bounded too, until one comes',
  overSeeds(2, async (sim) => {
    const [node] = await sim.cluster(1)
    const [pid] = await manage(sim, [node], { operations: [operation], capacity: 1_000_000 })
    node.exit(pid, 'shutdown')
    const client = operationsClient(node)
    const ids = []
    const flood = async () => {
      while (ids.length < 200)
        ids.push(await client.submit(operation, { text: 'x'.repeat(250_000) }))
    }
    await assert.rejects(flood(), { code: 'overloaded', message: /start a manager/ })
    await manage(sim, [node], { operations: [operation] })
    await Promise.all(ids.map((id) => client.result(id)))
    await sim.advance(1100)
    await client.result(await client.submit(operation, {}))
  }),
)

test(
  'operations that wait write nothing and are asked nothing',
  overSeeds(1, async (sim) => {
    let asked = 0
    const waiting = noting([], ['a'], { a: { delay: () => ++asked && HOUR } })
    const nodes = await sim.cluster(3)
    await manage(sim, nodes, { operations: [waiting] })
    const client = operationsClient(nodes[0])
    await Promise.all(Array.from({ length: 200 }, () => client.submit(waiting, {})))
    await sim.advance(1000)
    const before = await contents(nodes[0], 'ops/')
    await sim.advance(30_000)
    assert.deepEqual([asked, await contents(nodes[0], 'ops/')], [200, before])
  }),
)

/** A client whose next write to `prefix` is lost, before or after it applies, while `meanwhile` runs. */
async function clientThatLoses(sim, prefix, applies, meanwhile) {
  const far = await sim.startNode({ hidden: true, seeds: ['n1:7000'] })
  await far.ready()
  const store = storeOf(far)
  const transact = store.transact.bind(store)
  store.transact = async (transaction, limit) => {
    if (!transaction.apply.some(({ type, key }) => type === 'put' && key.startsWith(prefix))) {
      return transact(transaction, limit)
    }
    delete store.transact
    if (applies) await transact(transaction, limit)
    await meanwhile()
    throw lostAnswer()
  }
  return operationsClient(far)
}

const untilExpired = (sim, node) => untilEqual(sim, () => keysOf(node), [], { every: 200 })

for (const laterKeep of [3000, HOUR]) {
  test(
    `a submission whose answer was lost is not sent again after its operation has expired, if the next manager's keep is ${laterKeep}`,
    overSeeds(1, async (sim) => {
      const [node] = await sim.cluster(1)
      const calls = []
      const counted = noting(calls, ['a'])
      const [first] = await manage(sim, [node], { operations: [counted], keep: 3000 })
      const client = await clientThatLoses(sim, 'ops/1/live/open/', true, async () => {
        await untilExpired(sim, node)
        node.exit(first, 'shutdown')
        await until(sim, () => !node.isAlive(first))
        await manage(sim, [node], { operations: [counted], keep: laterKeep })
        await sim.advance(1000)
      })
      const outcome = await client.submit(counted, {}).catch(({ code }) => code)
      await sim.advance(1000)
      assert.deepEqual([calls, outcome], [['a'], 'unknownOutcome'])
    }),
  )
}

test(
  'a submission that was lost is sent again, though earlier operations have expired',
  overSeeds(1, async (sim) => {
    const [node] = await sim.cluster(1)
    await manage(sim, [node], { operations: [operation], keep: 3000 })
    await operationsClient(node).submit(operation, {})
    const expired = () => untilExpired(sim, node)
    const client = await clientThatLoses(sim, 'ops/1/live/open/', false, expired)
    assert.deepEqual(await client.result(await client.submit(operation, {})), { trail: ['a'] })
  }),
)

test(
  'a cancellation whose answer was lost does not deny it after the operation has expired',
  overSeeds(1, async (sim) => {
    const [node] = await sim.cluster(1)
    await manage(sim, [node], { operations: [], keep: 3000 })
    const id = await operationsClient(node).submit(operation, {})
    const expired = () => untilExpired(sim, node)
    const client = await clientThatLoses(sim, 'ops/1/live/ended/', true, expired)
    await assert.rejects(client.cancel(id), { code: 'unknownOutcome' })
  }),
)

test.run()
