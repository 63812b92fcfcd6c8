// The faults. Each seed draws its own few kinds, since a run with every kind at once seldom lets
// any of them play out.

/** Times around which the protocols change their minds are drawn most often. */
function duration(chaos) {
  const lease = chaos.pick(chaos.leases)
  const scale = chaos.pick([100, 1000, lease / 2, lease, 5000, 3 * lease])
  return chaos.between(Math.round(scale * 0.5), Math.round(scale * 1.3))
}

/** The leader of the store is hit more often than its share. */
function victim(chaos) {
  const nodes = chaos.nodes()
  const leader = nodes.find((node) => node.status().leader === node.name)
  return leader !== undefined && chaos.chance(0.4) ? leader : chaos.pick(nodes)
}

async function cutFor(chaos, cut) {
  cut()
  await chaos.sim.advance(duration(chaos))
  if (chaos.chance(0.8)) chaos.sim.heal()
}

async function bounce(chaos, fleet, node, takeDown, restartOptions) {
  if (node === undefined) return
  await fleet.takeDown(node, takeDown)
  await chaos.sim.advance(chaos.chance(0.3) ? chaos.between(0, 20) : duration(chaos))
  await fleet.start(node.name, restartOptions)
}

/**
 * A cluster is not promised to outlive the loss of more than a minority of its voters. Nor may the
 * wiped node be able to found a rival: as the only seed, or with seeds that have yet to join.
 */
function mayWipe(chaos, target) {
  const views = chaos.nodes().map((node) => node.status())
  if (!chaos.disks || chaos.counts['fault: wipe'] || views.length < chaos.names.length) return false
  if (chaos.seeds.length === 1 && chaos.seeds[0] === target.address) return false
  return views.every(
    ({ cluster, members }) =>
      cluster === views[0].cluster && members.filter((member) => member.voter).length > 2,
  )
}

export const FAULTS = {
  split(chaos) {
    const sides = [[], [], []]
    for (const name of chaos.names)
      chaos.pick([sides[0], sides[0], sides[1], sides[1], sides[2]]).push(name)
    return cutFor(chaos, () => chaos.sim.partition(...sides))
  },
  isolate(chaos) {
    const name = victim(chaos)?.name ?? chaos.names[0]
    const others = chaos.names.filter((other) => other !== name)
    return cutFor(chaos, () => chaos.sim.partition([name], others))
  },
  bridge(chaos) {
    const [bridge, ...rest] = chaos.shuffled(chaos.names)
    const left = rest.splice(0, chaos.between(1, Math.max(1, rest.length - 1)))
    return cutFor(chaos, () => chaos.sim.partition([...left, bridge], [bridge, ...rest]))
  },
  oneWay(chaos) {
    const [one, ...rest] = chaos.shuffled(chaos.names)
    const deaf = chaos.chance(0.5)
    return cutFor(chaos, () => {
      for (const other of rest.slice(0, chaos.between(1, rest.length))) {
        if (deaf) chaos.sim.cut(other, one)
        else chaos.sim.cut(one, other)
      }
    })
  },
  async reset(chaos) {
    for (let left = chaos.between(1, 5); left > 0; left--) {
      const [one, other] = chaos.shuffled(chaos.names)
      chaos.sim.reset(one, other)
      await chaos.sim.advance(chaos.between(0, 100))
    }
  },
  async badWeather(chaos) {
    const delay = [chaos.between(0, 20), chaos.pick([20, 100, 400])]
    chaos.sim.network({ delay, resetsPerMinute: chaos.pick([0, 30, 300]) })
    await chaos.sim.advance(duration(chaos))
    chaos.sim.network({ delay: [1, 3], resetsPerMinute: 0 })
  },
  async slowDisk(chaos) {
    const node = victim(chaos)
    if (node === undefined) return
    chaos.sim.disk(node, { delay: [0, chaos.pick([30, 300, 2000])] })
    await chaos.sim.advance(duration(chaos))
    chaos.sim.disk(node, { delay: [0, 2] })
  },
  async fullDisk(chaos) {
    const node = victim(chaos)
    if (node === undefined) return
    chaos.sim.disk(node, { free: chaos.pick([0, 200, 2000]) })
    await chaos.sim.advance(duration(chaos))
    chaos.sim.disk(node, { free: Infinity })
  },
  pause(chaos) {
    const node = victim(chaos)
    if (node !== undefined) chaos.pause(node, duration(chaos))
  },
  skew(chaos) {
    const node = victim(chaos)
    const ms = chaos.pick([-1, 1]) * chaos.pick([50, 10_000, 3_600_000])
    if (node !== undefined) chaos.sim.skew(node, ms)
  },
  crash: (chaos, fleet) => bounce(chaos, fleet, victim(chaos), 'crash'),
  kill: (chaos, fleet) => bounce(chaos, fleet, victim(chaos), 'kill'),
  stop: (chaos, fleet) => bounce(chaos, fleet, victim(chaos), 'stop'),
  blackout: (chaos, fleet) =>
    Promise.all(chaos.nodes().map((node) => bounce(chaos, fleet, node, 'crash'))),
  /** All but one go at once, so that without disks the survivor has to rebuild. */
  loneSurvivor(chaos, fleet) {
    const [, ...others] = chaos.shuffled(chaos.nodes())
    return Promise.all(others.map((node) => bounce(chaos, fleet, node, 'kill')))
  },
  /** The power fails everywhere just as a write is answered, and the disks are slow. */
  async blackoutOnAnswer(chaos, fleet) {
    const { sim } = chaos
    const nodes = chaos.nodes()
    for (const node of nodes) sim.disk(node, { delay: [20, 200] })
    await chaos.next('answer')
    for (const node of nodes) sim.disk(node, { delay: [0, 2] })
    await FAULTS.blackout(chaos, fleet)
  },
  /** A node loses its leader between sending a write and seeing it committed. */
  async resetOnWrite(chaos) {
    for (let left = chaos.between(1, 5); left > 0; left--) {
      const node = await chaos.next('write')
      const { leader } = node?.status() ?? {}
      await chaos.sim.advance(chaos.between(1, 6))
      if (leader !== undefined && leader !== node.name) chaos.sim.reset(node.name, leader)
    }
  },
  wipe(chaos, fleet) {
    const node = victim(chaos)
    return mayWipe(chaos, node) && bounce(chaos, fleet, node, 'crash', { wipe: true })
  },
}
