// One seed: a random cluster, mix of workloads and schedule of faults. Invariants are checked
// throughout; then the faults stop, and the nodes must agree and make progress.

import { simulate } from 'rookery/testing'
import { until, untilEqual } from '../support/until.js'
import { Chaos } from './chaos.js'
import { FAULTS } from './faults.js'
import { Fleet } from './fleet.js'
import { drawCluster, drawNodeOptions } from './options.js'
import { WORKLOADS } from './workloads.js'

const CHECK_EVERY_MS = 50
const TIME_LIMIT_MS = 20 * 60_000

/** With `names`, runs just those workloads. Resolves with the run's counts and fingerprint. */
export function runSeed(seed, names, available = WORKLOADS) {
  return simulate({ seed, timeLimit: TIME_LIMIT_MS }, async (sim) => {
    const chaos = new Chaos(sim)
    const simulated = available.filter((workload) => workload.create !== undefined)
    const plan = drawPlan(chaos, simulated, names)
    try {
      await Promise.race([chaos.failure, play(chaos, plan)])
    } catch (error) {
      error.plan = describe(chaos, plan)
      throw error
    }
    return { counts: chaos.counts, fingerprint: sim.fingerprint() }
  })
}

function drawPlan(chaos, available, names) {
  const named = available.filter((workload) => names?.includes(workload.name))
  const size = chaos.pick([2, 3, 3, 3, 4, 5, 5, 7])
  chaos.names = Array.from({ length: size }, (_, index) => `n${index + 1}`)
  chaos.disks = chaos.chance(0.7) || named.some((workload) => workload.needsDisk)
  const someOf = (items, most) => chaos.shuffled(items).slice(0, chaos.between(1, most))
  const faults = someOf(Object.keys(FAULTS), 6)
  const possible = available.filter((workload) => chaos.disks || !workload.needsDisk)
  const drawn = someOf(
    possible.filter((workload) => !workload.always),
    3,
  )
  const workloads = possible.filter((each) => each.always || (names ? named : drawn).includes(each))
  chaos.workloads = workloads.map(({ name }) => name)
  drawCluster(chaos, workloads)
  return {
    workloads,
    faults,
    faultsUntilMs: chaos.between(10_000, 40_000),
    faultEveryMs: chaos.pick([500, 2000, 5000]),
    faultsFromMs: chaos.pick([0, 3000, 3000]),
  }
}

function describe({ names, withDisk, leases, seeds, workloads }, { faults }) {
  const cluster = `${names.length} nodes, ${withDisk.length} with disks, ${seeds.length} of them seeds`
  return `${cluster}, leases ${leases}; workloads ${workloads}; faults ${faults}`
}

async function play(chaos, plan) {
  const { sim, names } = chaos
  const workloads = plan.workloads.map((workload) => workload.create(chaos))
  const fleet = new Fleet(chaos, workloads, (name) => drawNodeOptions(chaos, name, plan.workloads))
  const check = () => {
    for (const workload of workloads) workload.check?.()
  }
  keepChecking(sim, check).catch(chaos.fail)

  const underWay = names.map(async (name) => {
    await sim.advance(chaos.between(0, chaos.pick([0, 0, 300, 300, 300, plan.faultsUntilMs])))
    await fleet.start(name)
  })
  await sim.advance(plan.faultsFromMs)
  while (sim.elapsed() < plan.faultsUntilMs) {
    await sim.advance(chaos.between(0, 2 * plan.faultEveryMs))
    check()
    const kind = chaos.pick(plan.faults)
    const fault = FAULTS[kind](chaos, fleet)
    if (fault !== false) chaos.count(`fault: ${kind}`)
    underWay.push(Promise.resolve(fault).catch(chaos.fail))
  }
  await sim.advance(chaos.between(0, plan.faultEveryMs))
  chaos.injectingFaults = false
  sim.heal()
  await Promise.all(underWay)

  await untilRecovered(chaos)
  await Promise.all(workloads.map((workload) => workload.settle?.()))
  await Promise.all(workloads.map((workload) => workload.conclude?.()))
  check()
}

async function keepChecking(sim, check) {
  for (;;) {
    await sim.advance(CHECK_EVERY_MS)
    check()
  }
}

async function untilRecovered(chaos) {
  const { sim, names } = chaos
  const timeLimit = { within: 60_000, every: 100 }
  await until(sim, () => !chaos.nodes().some((node) => chaos.isPaused(node)), timeLimit)
  const reached = () => names.map((name) => [name, ...chaos.running.get(name).nodes()].sort())
  // A connection may look fine and yet be doomed by an earlier fault, until a probe has tried it.
  await sim.advance(5000)
  await untilEqual(sim, reached, Array(names.length).fill(names), timeLimit)
  await untilEqual(sim, () => [...chaos.loops].map((loop) => loop.description), [], timeLimit)
}
