import assert from 'node:assert/strict'
import { child, defineServer, defineSupervisor, nodeOf, registry } from 'rookery'
import { test } from 'uvu'
import { overSeeds } from '../support/on-cluster.js'
import { everywhere, NAME } from '../support/suites/names.js'
import { until } from '../support/until.js'

/** Supervises a child for each name on every node. Returns the lives of their instances. */
async function supervise(sim, nodes, names, terminateMs = 0) {
  const lives = []
  const Singleton = defineServer({
    init(name, self) {
      const earlier = lives.filter((life) => life.name === name && !life.over)
      const life = { name, pid: self.pid, over: false, overlaps: earlier.length > 0 }
      lives.push(life)
      self.signal.addEventListener('abort', () => {
        life.over = true
      })
      return life
    },
    handlers: {},
    async terminate(life, _reason, self) {
      await self.sleep(terminateMs)
      life.terminatedAt = sim.elapsed()
    },
  })
  const children = names.map((name) => child(Singleton, name, { name }))
  for (const node of nodes) await node.start(defineSupervisor({ children }))
  await until(sim, () => lives.length === names.length)
  return lives
}

const living = (lives) => lives.filter(({ over }) => !over)
const overlapping = (lives) => lives.filter(({ overlaps }) => overlaps)

/** The node that the latest instance runs on, and then the others. */
function hostFirst(nodes, lives) {
  const isHost = ({ name }) => name === nodeOf(lives.at(-1).pid)
  return [nodes.find(isHost), ...nodes.filter((node) => !isHost(node))]
}

test(
  'a singleton whose node is isolated fifty times never has two lives at once',
  overSeeds(2, async (sim) => {
    const nodes = await sim.cluster(3)
    const lives = await supervise(sim, nodes, [NAME])
    for (let round = 1; round <= 50; round++) {
      const [host, ...others] = hostFirst(nodes, lives)
      sim.partition([host], others)
      await until(sim, () => lives.length > round, { every: 100 })
      sim.heal()
      await sim.advance(sim.random() * 4000)
    }
    await sim.advance(10_000)
    assert.deepEqual([overlapping(lives), living(lives).length], [[], 1])
    await everywhere(sim, nodes, living(lives)[0].pid)
  }),
)

test(
  'when its node and another leave together, the next singleton starts after a slow terminate',
  overSeeds(5, async (sim) => {
    const nodes = await sim.cluster(5)
    const lives = await supervise(sim, nodes, [NAME], 2000)
    const [host, other, ...rest] = hostFirst(nodes, lives)
    const stopped = Promise.all([host.stop(), other.stop()])
    await until(sim, () => lives.length === 2)
    assert.ok(sim.elapsed() - lives[0].terminatedAt < 1000)
    await stopped
    assert.deepEqual([overlapping(lives), living(lives)], [[], [lives[1]]])
    await everywhere(sim, rest, lives[1].pid)
  }),
)

test(
  'four children with global names run again after three leases without a majority',
  overSeeds(5, async (sim) => {
    const nodes = await sim.cluster(3)
    const names = [1, 2, 3, 4].map((index) => ['n', 'g', index])
    const lives = await supervise(sim, [nodes[0]], names)
    sim.partition(...nodes.map((node) => [node]))
    await sim.advance(15_000)
    assert.deepEqual(living(lives), [])
    sim.heal()
    await until(sim, () => living(lives).length === 4)
    for (const { name, pid } of living(lives)) assert.equal(registry.where(nodes[0], name), pid)
  }),
)

test.run()
