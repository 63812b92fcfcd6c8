// While the cluster has a majority, a request succeeds or says what it waited for.

import assert from 'node:assert/strict'
import { registry } from 'rookery'
import { nextId } from 'rookery/ids'
import { test } from 'uvu'
import { agents, outcome } from '../support/agents.js'
import { storeOf } from '../support/embedded-store.js'
import { coordinationOf, stallWatch } from '../support/internals.js'
import { overSeeds } from '../support/on-cluster.js'
import { listLeader, startInstances } from '../support/suites/leader.js'
import { everywhere, NAME, Service } from '../support/suites/names.js'
import { until } from '../support/until.js'

const { reg, whereOrStart } = registry

/** Three nodes with a long lease. The first does not lead the store, so its end costs no election. */
const scenario = (title, body) =>
  test(
    title,
    overSeeds(2, async (sim) => {
      const nodes = await sim.cluster(3, { lease: 30_000, logger: false })
      const leads = (node) => Number(node.status().leader === node.name)
      nodes.sort((one, other) => leads(one) - leads(other))
      await body(sim, await agents(...nodes), nodes)
    }),
  )

async function assertBlocked(self, message) {
  const error = { code: 'timeout', message }
  await assert.rejects(reg(self, NAME), error)
  await assert.rejects(self.start(Service, undefined, { name: NAME, timeout: 1000 }), error)
  await assert.rejects(whereOrStart(self, NAME, Service, undefined, { timeout: 6000 }), error)
  assert.equal((await whereOrStart(self, NAME, Service)).node, self.node.name)
}

scenario('a claim names the standby on a dead node that it waits for', async (sim, all) => {
  const [standby, holder, claimer] = all
  await reg(holder, NAME)
  void registry.standby(standby, NAME)
  await reg(standby, ['n', 'g', 'written after its ticket'])
  sim.kill(standby.node)
  await registry.unreg(holder, NAME)
  await assertBlocked(claimer, /reserved for a standby/)
})

scenario('a claim names the ended holder whose dead node has not freed it', async (sim, all) => {
  const [holder, claimer] = all
  await reg(holder, NAME)
  await everywhere(sim, [claimer.node], holder.pid)
  storeOf(holder.node).transact = () => new Promise(() => {})
  holder.exit(holder.pid, 'kill')
  await everywhere(sim, [claimer.node], undefined)
  sim.kill(holder.node)
  await assertBlocked(claimer, /holder has ended/)
})

scenario('each of thousands of claims on one node hears that the name is taken', async (_, all) => {
  const [claimer, holder] = all
  await reg(holder, NAME)
  const claims = Array.from({ length: 3000 }, () => outcome(() => reg(claimer, NAME)))
  assert.deepEqual(new Set(await Promise.all(claims)), new Set(['taken']))
})

scenario('a gift to a silent node, and a write behind it, name their causes', async (sim, all) => {
  const [heir, giver] = all
  await reg(giver, NAME)
  sim.pause(heir.node, 20_000)
  const gift = registry.giveAway(giver, NAME, heir.pid)
  const start = giver.start(Service, undefined, { name: NAME, timeout: 1000 })
  await assert.rejects(start, { code: 'timeout', message: /earlier writes/ })
  await assert.rejects(gift, { code: 'unknownOutcome', message: /has not taken it/ })
})

scenario('a shared update that loses every race says so', async (_, [loser, winner]) => {
  const counter = ['c', 'g', 'count']
  await registry.regShared(winner, counter)
  const { cache } = coordinationOf(loser).shared
  cache.compareAndSwap = () => loser.sleep(7).then(() => 'refused')
  const update = registry.updateSharedCounter(loser, counter, 1)
  await assert.rejects(update, { code: 'timeout', message: /other writes/ })
})

scenario(
  'a call to a leader, and a request for an id, name the dead leader',
  async (sim, _, nodes) => {
    const [dead, node] = nodes
    await startInstances(sim, [dead], listLeader())
    await nextId(dead)
    sim.kill(dead)
    await until(sim, () => !node.nodes().includes(dead.name))
    const pid = await node.start(listLeader())
    const message = new RegExp(`has a majority, but .*leader on ${dead.name} has not answered`)
    await assert.rejects(node.call(pid, 'add', 1, { timeout: 1000 }), { message })
    await assert.rejects(nextId(node, 1, { timeout: 1000 }), { message })
  },
)

scenario('ready says that the node is still loading keys', async (sim, _, [seed]) => {
  const node = await sim.startNode({ seeds: [seed.address], logger: false })
  stallWatch(node, 'shared')
  await until(sim, () => node.status().leader)
  await assert.rejects(node.ready(), { code: 'timeout', message: /still loading/ })
})

test.run()
