import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { Msg } from '../../../../dist/raft/messages.js'
import { Driver } from '../../../../dist/store/embedded/driver.js'
import { limitOn, overSeeds, put, storeOf, untilLed } from '../../../support/embedded-store.js'
import { until } from '../../../support/until.js'

const LATE_TERM = 1000

/** By node name, the driver that was woken last. */
const drivers = new Map()
const { wake } = Driver.prototype
Driver.prototype.wake = function () {
  drivers.set(this.peerTable.own.peer.name, this)
  wake.call(this)
}

const identityOf = ({ name }) => drivers.get(name).identity

/** Has a tool show `statuses` to `node` and name a later term. Resolves with whether that counted. */
async function heeds(sim, node, statuses) {
  const tool = await sim.startNode({ hidden: true, logger: false })
  storeOf(tool).deferJoin()
  await tool.connect(node.address)
  const driver = drivers.get(tool.name)
  const { own, nodes } = driver.peerTable
  const peer = await until(sim, () => [...nodes.keys()].find(({ name }) => name === node.name))
  for (const status of statuses)
    driver.post(peer, { type: 'card', card: { ...own.status, ...status } })
  driver.post(peer, { type: Msg.StaleTerm, term: LATE_TERM })
  // A connection keeps its order, so the refusal shows that the messages before it were handled.
  const { code } = await storeOf(tool)
    .forget(['nobody'], false, limitOn(tool))
    .catch((error) => error)
  assert.is(code, 'refused')
  await tool.stop()
  return storeOf(node).progress().term >= LATE_TERM
}

test(
  'Raft messages count only from a node that is in the same cluster, under an identity of its own',
  overSeeds(1, async (sim) => {
    const nodes = await sim.cluster(3, { logger: false })
    const leader = await untilLed(sim, nodes)
    const { cluster } = drivers.get(leader.name).copy
    const { member } = identityOf(nodes.find((node) => node !== leader))
    const ours = { cluster, standing: 'joining' }
    const foreign = { ...ours, cluster: { ...cluster, id: 'another' } }
    assert.not.ok(await heeds(sim, leader, [foreign]), 'a node of another cluster')
    assert.not.ok(await heeds(sim, leader, [ours, foreign]), 'a node that has left')
    assert.not.ok(await heeds(sim, leader, [{ ...ours, member }]), 'a copy of a member')
    assert.ok(await heeds(sim, leader, [ours]))
  }),
)

test(
  'a node that starts without its log is a new member, also in the dataDir that had the log',
  overSeeds(1, async (sim) => {
    const [, , node] = await sim.cluster(3)
    const first = identityOf(node).member
    await node.decommission()
    await (await sim.restart(node)).ready()
    const second = identityOf(node).member
    await sim.restart(node.name, { wipe: true })
    assert.is(new Set([first, second, identityOf(node).member]).size, 3)
  }),
)

test(
  'a node that gives up a log with data is a new member, and does not declare the old one gone',
  overSeeds(1, async (sim) => {
    const [survivor, forgotten] = await sim.cluster(2, { logger: false })
    await put(forgotten, 'k', 'v')
    const { member } = identityOf(forgotten)
    sim.partition([survivor], [forgotten])
    await until(sim, () => survivor.nodes().length === 0)
    await storeOf(survivor).forget([forgotten.name], true, limitOn(survivor, 20_000))
    sim.heal()
    await untilLed(sim, [survivor, forgotten])
    assert.is.not(identityOf(forgotten).member, member)
    assert.equal(identityOf(forgotten).former, [])
  }),
)

test.run()
