import assert from 'node:assert/strict'
import { RookeryError } from 'rookery'
import { defineOperation, Manager, operationsClient } from 'rookery/operations'
import { test } from 'uvu'
import { manage, noting, throwing, untilStatus } from '../../support/apps/operations.js'
import { overSeeds } from '../../support/embedded-store.js'
import { until } from '../../support/until.js'

/** `body` gets a list for calls, and `run(operation, data)`, which submits to a new manager. */
function onOneNode(body) {
  return overSeeds(1, async (sim) => {
    const [node] = await sim.cluster(1)
    const client = operationsClient(node)
    const run = async (operation, data = {}, options = {}) => {
      await node.start(Manager, { operations: [operation], ...options })
      return client.submit(operation, data)
    }
    await body({ sim, node, client, run, calls: [] })
  })
}

test(
  'steps run in order, and the result is the data that they left',
  onOneNode(async ({ client, run, calls }) => {
    const given = { when: new Date(5), amount: 7n }
    const id = await run(noting(calls, ['a', 'b', 'c']), given)
    assert.deepEqual(await client.result(id), { ...given, trail: ['a', 'b', 'c'] })
    assert.deepEqual(calls, ['a', 'b', 'c'])
    const { state, step, node, error } = await client.status(id)
    assert.deepEqual([state, step, node, error], ['succeeded', undefined, 'n1', undefined])
  }),
)

test(
  'a step that throws fails the operation with its error, and only earlier steps are undone',
  onOneNode(async ({ client, run, calls }) => {
    const run3 = () => Promise.reject(Object.assign(new RangeError('no room'), { code: 'E_ROOM' }))
    const seen = []
    const undo = (data) => seen.push(data.trail)
    const id = await run(noting(calls, ['a', 'b', 'c'], { b: { undo }, c: { run: run3 } }))
    await assert.rejects(client.result(id), { name: 'RangeError', code: 'E_ROOM' })
    assert.deepEqual(calls, ['a', 'b', 'c', 'undo b', 'undo a'])
    assert.deepEqual(seen, [['a', 'b']])
    const { state, step, attempts, error } = await client.status(id)
    assert.deepEqual([state, step, attempts, error.message], ['failed', 'c', 1, 'no room'])
  }),
)

test(
  'retry says when a step is tried again, from the data that it began with',
  onOneNode(async ({ sim, client, run, calls }) => {
    const attempts = []
    const a = {
      run(_data, { attempt }) {
        attempts.push([attempt, Math.floor(sim.elapsed() / 1000)])
        if (attempt < 3) throw new Error(`busy ${attempt}`)
      },
      retry: (_error, { attempt }) => attempt * 2000,
    }
    const id = await run(noting(calls, ['a'], { a }))
    const status = await untilStatus(sim, client, id, { attempts: 2, waiting: 'due in 4 s' })
    assert.equal(status.error.message, 'busy 2')
    assert.deepEqual(await client.result(id), { trail: ['a'] })
    const start = attempts[0][1]
    assert.deepEqual(attempts, [
      [1, start],
      [2, start + 2],
      [3, start + 6],
    ])
  }),
)

test(
  'a retry that gives up, throws or returns no time fails the operation with the error of the step',
  onOneNode(async ({ client, run, calls }) => {
    const retries = [
      (_error, op) => (op.attempt < 3 ? 0 : undefined),
      throwing('bug'),
      () => 'soon',
      () => Promise.reject(new Error('bug')),
    ]
    for (const [index, retry] of retries.entries()) {
      const operation = noting(calls, ['a'], { a: { run: throwing('no'), retry } }, `op${index}`)
      await assert.rejects(client.result(await run(operation)), { message: 'no' })
    }
    assert.equal(calls.length, 3 + 1 + 1 + 1)
  }),
)

test(
  'delay is called until it returns 0, and does not count against concurrency',
  onOneNode(async ({ node, client, run, calls }) => {
    let asked = 0
    const delay = ({ at }, { self }) => ++asked && Math.min(4000, at - self.now())
    const operation = noting(calls, ['a'], { a: { delay } })
    const at = node.now() + 10_000
    const late = await run(operation, { at }, { concurrency: 1 })
    await client.result(await client.submit(operation, { at: 0 }))
    assert.ok(node.now() < at - 9000)
    await client.result(late)
    assert.ok(node.now() >= at && node.now() < at + 100)
    assert.equal(asked, 1 + 4)
  }),
)

test(
  'a delay that returns no time fails the operation and says so',
  onOneNode(async ({ client, run, calls }) => {
    const id = await run(noting(calls, ['a', 'b'], { b: { delay() {} } }))
    await assert.rejects(client.result(id), /what delay returns must be a finite number/)
    assert.deepEqual(calls, ['a', 'undo a'])
  }),
)

test(
  'an undo that throws is tried again with backoff, and is shown meanwhile',
  onOneNode(async ({ sim, client, run, calls }) => {
    const times = []
    const undo = (_data, { attempt }) => {
      times.push(sim.elapsed())
      if (attempt < 6) throw new Error('bank closed')
    }
    const id = await run(noting(calls, ['a', 'b'], { a: { undo }, b: { run: throwing('no') } }))
    await untilStatus(sim, client, id, { state: 'undoing', attempts: 4 })
    const [{ step, error }] = await client.list()
    assert.deepEqual([step, error.message], ['a', 'bank closed'])
    await assert.rejects(client.result(id), { message: 'no' })
    const gaps = times.slice(1).map((time, index) => Math.round((time - times[index]) / 100))
    assert.deepEqual(gaps, [1, 2, 4, 8, 16])
  }),
)

test(
  'a step whose process is ended has failed, and the manager lives',
  onOneNode(async ({ client, run, calls }) => {
    const b = {
      run(_data, { self }) {
        self.spawn((helper) => helper.stop('worn out'), { link: true })
        return self.sleep(Infinity)
      },
    }
    const id = await run(noting(calls, ['a', 'b'], { b }))
    await assert.rejects(client.result(id), { code: 'exited', cause: 'worn out' })
    assert.deepEqual(calls, ['a', 'b', 'undo a'])
  }),
)

test(
  'whatever a step throws comes back as an Error',
  onOneNode(async ({ client, run, calls }) => {
    const huge = Object.assign(new Error('x'.repeat(2_000_000)), { code: 'E_HUGE' })
    const cases = [
      ['a string', { message: 'a string' }],
      [undefined, { message: 'undefined' }],
      [Object.assign(new Error('odd'), { hook() {} }), { message: 'odd' }],
      [new RookeryError('taken', 'mine'), RookeryError],
      [huge, { code: 'E_HUGE', message: 'x'.repeat(1000) }],
    ]
    for (const [index, [thrown, expected]] of cases.entries()) {
      const a = { run: () => Promise.reject(thrown) }
      await assert.rejects(
        client.result(await run(noting(calls, ['a'], { a }, `op${index}`))),
        expected,
      )
    }
  }),
)

test(
  'data may grow and shrink between steps, up to its limit',
  onOneNode(async ({ client, run, calls }) => {
    const resize = (from, to) => ({
      delay: (_data, { self }) => 100 - (self.now() % 100) - 50,
      run(data) {
        assert.equal(data.text.length, from)
        data.text = 'x'.repeat(to)
      },
    })
    const changes = { a: resize(5000, 1), b: resize(1, 260_000), c: resize(260_000, 260_000) }
    const id = await run(noting(calls, ['a', 'b', 'c'], changes), { text: 'x'.repeat(5000) })
    assert.equal((await client.result(id)).text.length, 260_000)
  }),
)

test(
  'a step that leaves data which cannot be stored fails the operation, and is undone too',
  onOneNode(async ({ client, run, calls }) => {
    const b = { run: (data) => Object.assign(data, { hook() {} }) }
    const id = await run(noting(calls, ['a', 'b', 'c'], { b }))
    await assert.rejects(client.result(id), { code: 'badArgument', message: /data\.hook/ })
    assert.deepEqual(calls, ['a', 'b', 'undo b', 'undo a'])
  }),
)

test(
  'a manager runs no more operations at once than its concurrency',
  onOneNode(async ({ sim, node, client }) => {
    let running = 0
    let most = 0
    const run = async (_data, { self }) => {
      most = Math.max(most, ++running)
      await self.sleep(1000)
      running--
    }
    const operation = defineOperation({ name: 'slow', steps: [{ name: 'a', run }] })
    await manage(sim, [node], { operations: [operation], concurrency: 3 })
    const ids = await Promise.all(Array.from({ length: 10 }, () => client.submit(operation, null)))
    await until(sim, async () => (await client.managers())[0].running === 3)
    await Promise.all(ids.map((id) => client.result(id)))
    assert.equal(most, 3)
  }),
)

test('a wrong definition is refused at once, with what is wrong', () => {
  const step = { name: 'a', run() {} }
  const refused = (steps, message) =>
    assert.throws(() => defineOperation({ name: 'op', steps }), { code: 'badArgument', message })
  refused([step, { ...step }], /two steps named 'a'/)
  refused([], /steps must be an array of 1 to 500/)
  refused([step, { name: 'b' }], /steps\[1\]\.run must be a function/)
  refused([{ ...step, name: '' }], /steps\[0\]\.name/)
  refused([{ ...step, retry: 100 }], /steps\[0\]\.retry must be a function/)
  refused([{ ...step, rollback() {} }], /'rollback' is unknown/)
})

test(
  "a manager's wrong options fail its start",
  onOneNode(async ({ node }) => {
    const refused = (options, message) =>
      assert.rejects(node.start(Manager, options), { code: 'badArgument', message })
    await refused(undefined, /a manager's options must be an object/)
    await refused({ operations: [{ name: 'op' }] }, /operations\[0\] must be an operation/)
    await refused({ operations: [], concurrency: 0 }, /concurrency/)
    await refused(
      { operations: [noting([], ['a']), noting([], ['b'])] },
      /two operations are named/,
    )
  }),
)

test.run()
