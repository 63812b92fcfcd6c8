import assert from 'node:assert/strict'
import { test } from 'uvu'
import { hold, overSeeds } from '../../support/embedded-store.js'
import { throughout, until, untilEqual } from '../../support/until.js'

const listen = '0.0.0.0:7000'
const voters = (node) => node.status().members.filter(({ voter }) => voter).length

/** Diskless nodes that all listen on every interface, at one port. The first leads. */
async function onEveryInterface(sim, size) {
  const nodes = [await sim.startNode({ listen })]
  await nodes[0].ready()
  while (nodes.length < size) nodes.push(await sim.startNode({ listen, seeds: ['n1:7000'] }))
  await until(sim, () => nodes.every((node) => voters(node) === size))
  await sim.advance(1000)
  return nodes
}

test(
  'a node that listens on every interface is known by the host that its peers see',
  overSeeds(2, async (sim) => {
    const nodes = await onEveryInterface(sim, 3)
    for (const node of nodes) {
      const addresses = node.status().members.map(({ address }) => address)
      assert.deepEqual(addresses, ['n1:7000', 'n2:7000', 'n3:7000'])
    }
  }),
)

test(
  'a node that is cut off does not take its own wildcard address for that of the leader',
  overSeeds(2, async (sim) => {
    const [a, b] = await onEveryInterface(sim, 2)
    const first = await hold(a, 'name')
    sim.partition([a], [b])
    await sim.advance(30_000)
    await assert.rejects(hold(b, 'name'))
    await throughout(sim, 1000, () => first.ended === undefined)
  }),
)

test(
  'a diskless leader that comes back on every interface is known to be gone',
  overSeeds(2, async (sim) => {
    const [a, b] = await onEveryInterface(sim, 2)
    const successor = await sim.restart(a)
    await untilEqual(sim, () => b.nodes(), [successor.name])
    await sim.advance(20_000)
    await hold(b, 'name')
    assert.equal(successor.status().cluster, b.status().cluster)
  }),
)

test.run()
