import assert from 'node:assert/strict'
import { runInNewContext } from 'node:vm'
import { Manager, operationsClient } from 'rookery/operations'
import { test } from 'uvu'
import {
  manage,
  noting,
  operationsCacheOf,
  throwing,
  untilStatus,
} from '../../support/apps/operations.js'
import { overSeeds } from '../../support/embedded-store.js'
import { inspectorOf } from '../../support/inspection.js'
import { slowDown, tickCounter } from '../../support/ticks.js'
import { until } from '../../support/until.js'

test(
  'a hidden node without a manager submits, follows and lists',
  overSeeds(2, async (sim) => {
    const operation = noting([], ['a', 'b'])
    await manage(sim, await sim.cluster(3), { operations: [operation] })
    const client = operationsClient(await sim.startNode({ hidden: true, seeds: ['n1:7000'] }))
    const ids = [await client.submit(operation, {}), await client.submit(operation, {})]
    for (const id of ids) assert.deepEqual(await client.result(id), { trail: ['a', 'b'] })
    const listed = (await client.list()).map(({ id, name, state }) => [id, name, state])
    assert.deepEqual(
      listed,
      ids.map((id) => [id, 'noting', 'succeeded']),
    )
  }),
)

test(
  'the same once gives the same id, on any node and at any stage, and other data a mismatch',
  overSeeds(3, async (sim) => {
    const calls = []
    const operation = noting(calls, ['a'])
    const nodes = await sim.cluster(3)
    const clients = nodes.map(operationsClient)
    const once = { once: 'order 17' }
    const ids = await Promise.all(
      clients.map((each) => each.submit(operation, { x: 1, y: 2 }, once)),
    )
    assert.equal(new Set(ids).size, 1)
    await manage(sim, nodes, { operations: [operation] })
    const [client] = clients
    await client.result(ids[0])
    assert.equal(await client.submit(operation, { y: 2, x: 1 }, once), ids[0])
    await assert.rejects(client.submit(operation, { x: 1, y: 3 }, once), { code: 'mismatch' })
    const other = noting(calls, ['a'], {}, 'other')
    await assert.rejects(client.submit(other, { x: 1, y: 2 }, once), { code: 'mismatch' })
    assert.deepEqual(calls, ['a'])
  }),
)

test(
  'data that was made in another realm, as in the shell, is the same in any order of its keys',
  overSeeds(1, async (sim) => {
    const operation = noting([], ['a'])
    const [node] = await sim.cluster(1)
    const submit = (data) => operationsClient(node).submit(operation, data, { once: 'order 17' })
    const id = await submit({ x: new Set([{ a: 1, b: 2 }]), y: new Map([[1, { a: 1, b: 2 }]]) })
    const text = '({ y: new Map([[1, { b: 2, a: 1 }]]), x: new Set([{ b: 2, a: 1 }]) })'
    assert.equal(await submit(runInNewContext(text)), id)
  }),
)

test(
  'an operation can be cancelled during the delay of its first step, and not after that',
  overSeeds(1, async (sim) => {
    const calls = []
    const delay = ({ waitsAt }, _op) => (calls.length === waitsAt ? 60_000 : 0)
    const operation = noting(calls, ['a', 'b'], { a: { delay }, b: { delay } })
    const nodes = await sim.cluster(1)
    await manage(sim, nodes, { operations: [operation] })
    const client = operationsClient(nodes[0])
    const early = await client.submit(operation, { waitsAt: 0 })
    const result = assert.rejects(client.result(early), { code: 'refused', message: /cancelled/ })
    await untilStatus(sim, client, early, { state: 'submitted', waiting: 'due in 60 s' })
    assert.deepEqual([await client.cancel(early), await client.cancel(early)], [true, false])
    await result
    assert.equal((await client.status(early)).state, 'cancelled')
    const late = await client.submit(operation, { waitsAt: 1 })
    await untilStatus(sim, client, late, { state: 'running', step: 'b' })
    assert.equal(await client.cancel(late), false)
    assert.deepEqual(calls, ['a'])
  }),
)

test(
  'in a race with the first step, cancel says true exactly if no step ever runs',
  overSeeds(3, async (sim) => {
    const ran = new Set()
    const operation = noting([], ['a'], { a: { run: (_data, { id }) => ran.add(id) } })
    const nodes = await sim.cluster(3)
    await manage(sim, nodes, { operations: [operation] })
    const client = operationsClient(nodes[0])
    const verdicts = new Map()
    for (let count = 0; count < 40; count++) {
      const id = await client.submit(operation, {})
      if (count % 2) await sim.advance(sim.random() * 20)
      verdicts.set(id, await client.cancel(id))
    }
    await sim.advance(6000)
    for (const [id, cancelled] of verdicts) assert.equal(ran.has(id), !cancelled)
    assert.ok(ran.size > 0 && ran.size < 40)
  }),
)

test(
  'bad submissions are refused at once, also without a majority, and leave nothing behind',
  overSeeds(1, async (sim) => {
    const operation = noting([], ['a'])
    const nodes = await sim.cluster(3)
    const client = operationsClient(nodes[0])
    sim.partition([nodes[0]], nodes.slice(1))
    const start = sim.elapsed()
    const refused = (promise, message, code = 'badArgument') =>
      assert.rejects(promise, { code, message })
    await refused(client.submit(operation, 'x'.repeat(256 * 1024)), /256 KiB/, 'tooLarge')
    await refused(client.submit(operation, { a: [Promise.resolve()] }), /data\.a\[0\]/)
    await refused(client.submit('noting', {}), /operation must be an operation/)
    await refused(client.submit(operation, {}, { once: 17 }), /once must be a string/)
    await refused(client.submit(operation, {}, { onse: 'a' }), /'onse' is unknown/)
    await refused(client.list({ states: ['done'] }), /'succeeded'/)
    for (const method of ['result', 'status', 'cancel']) await refused(client[method](5), /bigint/)
    assert.equal(sim.elapsed(), start)
    sim.heal()
    assert.deepEqual(await client.list(), [])
  }),
)

test(
  'an id that was never submitted has no status, no result and nothing to cancel',
  overSeeds(1, async (sim) => {
    const client = operationsClient((await sim.cluster(1))[0])
    assert.deepEqual([await client.status(5n), await client.cancel(5n)], [undefined, false])
    await assert.rejects(client.result(5n), { code: 'notFound' })
  }),
)

test(
  'a cluster without disks refuses operations, and names dataDir',
  overSeeds(1, async (sim) => {
    const operation = noting([], ['a'])
    const [node] = await sim.cluster(1, { dataDir: undefined })
    await node.start(Manager, { operations: [operation] })
    const refusal = { code: 'refused', message: /^operations .* dataDir/ }
    await assert.rejects(operationsClient(node).submit(operation, {}), refusal)
  }),
)

test(
  'result has no timeout but the one that it is given, and outlasts a long partition',
  overSeeds(2, async (sim) => {
    const operation = noting([], ['a'])
    const [cut, ...others] = await sim.cluster(3)
    const client = operationsClient(cut)
    const id = await client.submit(operation, {})
    await assert.rejects(client.result(id, { timeout: 100 }), { code: 'timeout' })
    const result = client.result(id)
    sim.partition([cut], others)
    await manage(sim, others, { operations: [operation] })
    // Enough that the node has to catch up by a snapshot, which loses its watch.
    const filler = { text: 'x'.repeat(250_000) }
    for (let count = 0; count < 25; count++)
      await operationsClient(others[0]).submit(operation, filler)
    await sim.advance(60_000)
    sim.heal()
    assert.deepEqual(await result, { trail: ['a'] })
  }),
)

test(
  'an operation that no manager knows waits and says why, until one does',
  overSeeds(1, async (sim) => {
    const operation = noting([], ['a'])
    const nodes = await sim.cluster(2)
    const client = operationsClient(nodes[0])
    const id = await client.submit(operation, {})
    assert.equal((await client.status(id)).waiting, 'no manager is running')
    await manage(sim, [nodes[0]], { operations: [] })
    await sim.advance(20_000)
    const [{ state, waiting, error }] = await client.list()
    const why = "no manager knows the operation 'noting'"
    assert.deepEqual([state, waiting, error.message], ['submitted', why, why])
    await nodes[1].start(Manager, { operations: [operation] })
    await client.result(id, { timeout: 500 })
  }),
)

async function listingOf(node) {
  return (await inspectorOf(node).ask(node.name, 'listings', undefined)).operations
}

test(
  'a node with a manager has a report without a majority',
  overSeeds(1, async (sim) => {
    const a = { run: ({ fails }) => fails && throwing('no')() }
    const operation = noting([], ['a'], { a })
    const nodes = await sim.cluster(3)
    await manage(sim, nodes.slice(0, 2), { operations: [operation] })
    const client = operationsClient(nodes[0])
    for (const fails of [false, false, true]) await client.submit(operation, { fails })
    const last = await client.submit(noting([], ['a'], {}, 'unknown'), {})
    await until(sim, async () => (await client.list({ states: ['running'] })).length === 0)
    await sim.advance(100)
    sim.partition([nodes[0]], nodes.slice(1))
    const { managers, counts, latest } = await listingOf(nodes[0])
    assert.deepEqual(
      managers.map(({ range }) => range),
      [
        [0, 512],
        [512, 1024],
      ],
    )
    const none = { running: 0, undoing: 0, cancelled: 0 }
    assert.deepEqual(counts, { ...none, submitted: 1, succeeded: 2, failed: 1 })
    assert.deepEqual(
      latest.map(({ id }) => id),
      [last, last - 1n, last - 2n, last - 3n].map(String),
    )
    assert.equal(await listingOf(nodes[2]), undefined)
  }),
)

test(
  "the observer's listing scans the ids over many ticks, and has the newest fifty",
  overSeeds(1, async (sim) => {
    const [node] = await sim.cluster(1)
    await manage(sim, [node], { operations: [] })
    const operation = noting([], ['a'])
    const client = operationsClient(node)
    const ids = await Promise.all(Array.from({ length: 60 }, () => client.submit(operation, {})))
    const { open } = operationsCacheOf(node)
    await until(sim, () => open.size === ids.length)
    const scanned = tickCounter(node)
    // The cache seems to have many older operations too.
    const older = Array.from({ length: 200_000 }, (_, index) => String(index).padStart(19, '0'))
    const all = [...older, ...open.keys()]
    open.keys = function* () {
      for (const id of all) {
        scanned.count()
        yield id
      }
    }
    slowDown(node)
    const { latest } = await listingOf(node)
    assert.deepEqual(
      latest.map(({ id }) => id),
      ids.map(String).sort().reverse().slice(0, 50),
    )
    assert.equal(scanned.total, all.length)
    assert.ok(scanned.most < all.length / 4, `${scanned.most}`)
  }),
)

test.run()
