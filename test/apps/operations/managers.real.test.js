import assert from 'node:assert/strict'
import { test } from 'uvu'
import { withRealCluster } from '../../support/real/real-cluster.js'
import { until } from '../../support/until.js'

const module = new URL('../../support/apps/operations-program.js', import.meta.url)

test('managers in OS processes go from one to three to five to two while operations flow', () =>
  withRealCluster(async (real) => {
    const nodes = await real.cluster(5, { module, lease: 3000 })
    const [, , , fourth, client] = nodes
    const settled = async (members) => {
      const managers = await client.evaluate(({ node, split }, n) => split(node, n), members.length)
      assert.deepEqual(
        managers.map(({ node }) => node),
        members.map(({ name }) => name),
      )
      const sizes = managers.map(({ range: [first, end] }) => end - first)
      assert.ok(Math.max(...sizes) - Math.min(...sizes) <= 1, `${sizes}`)
      for (const member of members) {
        const before = await member.evaluate(({ calls }) => calls.length)
        await until(real, async () => (await member.evaluate(({ calls }) => calls.length)) > before)
      }
    }
    await client.evaluate(({ node, state, flow, operation }) => {
      state.end = flow(node, operation, 20)
    })
    for (const [from, to] of [
      [0, 1],
      [1, 3],
      [3, 5],
    ]) {
      for (const member of nodes.slice(from, to)) {
        await member.evaluate(async ({ node, state, Manager, operation }) => {
          state.manager = await node.start(Manager, { operations: [operation] })
        })
      }
      await settled(nodes.slice(0, to))
    }
    await nodes[0].kill()
    await nodes[1].stop()
    await nodes[2].evaluate(({ node, state }) => node.exit(state.manager, 'shutdown'))
    await settled([fourth, client])
    const ids = await client.evaluate(({ state }) => state.end())
    const listed = await fourth.evaluate(({ node, operationsClient }) =>
      operationsClient(node).list(),
    )
    assert.deepEqual(
      listed.map(({ id, state }) => [id, state]),
      ids.sort().map((id) => [id, 'succeeded']),
    )
  }))

test.run()
