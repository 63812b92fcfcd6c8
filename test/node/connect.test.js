import { defineServer, registry } from 'rookery'
import { nextId } from 'rookery/ids'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { overSeeds } from '../support/embedded-store.js'

const Echo = defineServer({ init() {}, handlers: { echo: (_state, value) => value } })
const NAME = ['n', 'g', 'only']

const followerOf = (nodes) => nodes.find((node) => node.name !== node.status().leader)

for (const hidden of [false, true]) {
  test(
    `once connect resolves, a ${hidden ? 'hidden' : 'visible'} node reaches what the other reaches`,
    overSeeds(5, async (sim) => {
      const [first, , last] = await sim.cluster(3)
      const echo = await last.start(Echo)
      const newcomer = await sim.startNode({ name: 'newcomer', hidden })
      await newcomer.connect(first.address)
      assert.equal(newcomer.nodes(), ['n1', 'n2', 'n3'])
      assert.is(await newcomer.call(echo, 'echo', 1), 1)
    }),
  )
}

test(
  'a node that connects to a follower issues no id from the cluster that it had founded',
  overSeeds(5, async (sim) => {
    const nodes = await sim.cluster(3)
    const first = await nextId(nodes[0])
    const newcomer = await sim.startNode({ name: 'newcomer', dataDir: '/newcomer' })
    await newcomer.ready()
    sim.network({ delay: [20, 40] })
    await newcomer.connect(followerOf(nodes).address)
    assert.is(await nextId(newcomer), first + 1n)
  }),
)

for (const founded of [true, false]) {
  test(
    `nodes that connect ${founded ? 'after' : 'before'} they have founded give a name to one contender`,
    overSeeds(8, async (sim) => {
      const nodes = await Promise.all([...'abc'].map((name) => sim.startNode({ name })))
      if (founded) await Promise.all(nodes.map((node) => node.ready()))
      await nodes[0].connect(nodes[1].address)
      await nodes[2].connect(nodes[1].address)
      const holders = await Promise.all(
        nodes.map((node) => registry.whereOrStart(node, NAME, Echo)),
      )
      assert.is(new Set(holders.map(String)).size, 1)
    }),
  )
}

test(
  'a member that cannot be reached holds up connect for a second at most',
  overSeeds(3, async (sim) => {
    const [first, second, third] = await sim.cluster(3)
    const newcomer = await sim.startNode({ name: 'newcomer' })
    sim.partition([first, second, third], [first, second, newcomer])
    const start = newcomer.now()
    assert.is(await newcomer.connect(first.address), 'n1')
    assert.ok(newcomer.now() - start < 1100)
    assert.equal(newcomer.nodes(), ['n1', 'n2'])
  }),
)

test(
  'a node that is changing clusters does not take its new one for diskless',
  overSeeds(5, async (sim) => {
    const nodes = await sim.cluster(3)
    const first = await nextId(nodes[0])
    const newcomer = await sim.startNode({ name: 'newcomer', dataDir: '/newcomer' })
    await newcomer.ready()
    const connecting = newcomer.connect(followerOf(nodes).address)
    const id = await newcomer.run(async (self) => {
      self.monitorNodes()
      await self.receive()
      // The request and the news of the other cluster then reach the store in one turn.
      sim.pause(newcomer, 20)
      await self.sleep(10)
      return nextId(newcomer)
    })
    assert.is(id, first + 1n)
    await connecting
  }),
)

test.run()
