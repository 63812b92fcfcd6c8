import assert from 'node:assert/strict'
import { Manager, operationsClient } from 'rookery/operations'
import { test } from 'uvu'
import { noting, throwing, untilSplit, untilStatus } from '../../support/apps/operations.js'
import { overSeeds } from '../../support/embedded-store.js'

/** An operation of the steps `names` is stopped in `b`. `deploy` starts a manager in its place. */
function stoppedInB(names, body) {
  return overSeeds(1, async (sim) => {
    const [node] = await sim.cluster(1)
    const client = operationsClient(node)
    const calls = []
    const old = noting(calls, names, { b: { run: (_data, { self }) => self.sleep(Infinity) } })
    let pid = await node.start(Manager, { operations: [old] })
    const id = await client.submit(old, {})
    await untilStatus(sim, client, id, { step: 'b' })
    const deploy = async (names, changes) => {
      node.exit(pid, 'shutdown')
      pid = await node.start(Manager, { operations: [noting(calls, names, changes)] })
    }
    const waitsFor = (step) =>
      untilStatus(sim, client, id, { waiting: `no manager knows the step '${step}' of 'noting'` })
    await body({ deploy, waitsFor, calls, result: () => client.result(id) })
  })
}

test(
  'a new release repeats no step that has completed, wherever it has moved, and runs its new ones',
  stoppedInB(['a', 'b', 'c'], async ({ deploy, result }) => {
    await deploy(['new', 'b', 'a', 'c', 'last'])
    assert.deepEqual(await result(), { trail: ['a', 'b', 'new', 'c', 'last'] })
  }),
)

test(
  'an operation waits at a step that a new release lacks, and goes on once it is back',
  stoppedInB(['a', 'b', 'c', 'd'], async ({ deploy, waitsFor, result }) => {
    await deploy(['a', 'c', 'd'])
    await waitsFor('b')
    await deploy(['b', 'd'])
    await waitsFor('c')
    await deploy(['c', 'd'])
    assert.deepEqual(await result(), { trail: ['a', 'b', 'c', 'd'] })
  }),
)

test(
  'steps are undone in the reverse of the order in which they ran, and an unknown one is waited for',
  stoppedInB(['x', 'a', 'b', 'c'], async ({ deploy, waitsFor, calls, result }) => {
    await deploy(['b', 'a', 'c'], { c: { run: throwing('no') } })
    await waitsFor('x')
    await deploy(['x'])
    await assert.rejects(result(), { message: 'no' })
    assert.deepEqual(calls.slice(-3), ['undo b', 'undo a', 'undo x'])
  }),
)

test(
  'an operation goes at once to a manager that knows it, whoever has its range',
  overSeeds(2, async (sim) => {
    const [old, recent] = [noting([], ['a', 'c']), noting([], ['a', 'b', 'c'])]
    const nodes = await sim.cluster(3)
    await nodes[2].start(Manager, { operations: [recent] })
    await nodes[1].start(Manager, { operations: [old] })
    await nodes[0].start(Manager, { operations: [] })
    await untilSplit(sim, nodes[0], 3)
    const client = operationsClient(nodes[0])
    for (let count = 0; count < 12; count++) {
      const result = await client.result(await client.submit(recent, {}), { timeout: 500 })
      assert.deepEqual(result, { trail: ['a', 'b', 'c'] })
    }
  }),
)

test(
  'a step that has completed is not run again under its new name',
  stoppedInB(['a', 'b', 'c'], async ({ deploy, result }) => {
    await deploy(['renamed a', 'b', 'c'])
    assert.deepEqual(await result(), { trail: ['a', 'b', 'c'] })
  }),
)

test(
  'a step that is still to run is not run under both its names',
  stoppedInB(['b', 'c', 'd'], async ({ deploy, waitsFor, result }) => {
    await deploy(['b', 'renamed d', 'c'])
    await waitsFor('d')
    await deploy(['b', 'c', 'd'])
    assert.deepEqual(await result(), { trail: ['b', 'c', 'd'] })
  }),
)

test.run()
