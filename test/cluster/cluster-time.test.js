import assert from 'node:assert/strict'
import { test } from 'uvu'
import { overSeeds } from '../support/embedded-store.js'
import { clusterStatusOf, problemsOf } from '../support/inspection.js'
import { clusterTimeOf, disableClusterTime, peersOf, socketsOf } from '../support/internals.js'
import { throughout, until, untilEqual } from '../support/until.js'

const HOUR = 3_600_000
const SLOWLY = { every: 100 }

/** `reads(nodes, aheadMs)` says whether the nodes' cluster time is that far from the true time. */
const onCluster = (size, body, options) =>
  overSeeds(2, async (sim) => {
    const nodes = await sim.cluster(size, { logger: false, ...options })
    const epoch = nodes[0].now() - sim.elapsed()
    const reads = (some, aheadMs, withinMs = 20) =>
      some.every(
        (node) => Math.abs(clusterTimeOf(node) - epoch - sim.elapsed() - aheadMs) <= withinMs,
      )
    await sim.advance(1500)
    await body(nodes, sim, reads)
  })

for (const [skew, word] of [
  [HOUR, 'ahead of'],
  [-HOUR, 'behind'],
]) {
  test(
    `a minority of clocks that jump an hour ${word} the rest never moves cluster time, and is named`,
    onCluster(5, async (nodes, sim, reads) => {
      for (const node of nodes.slice(3)) sim.skew(node, skew)
      await throughout(sim, 3000, () => reads(nodes, 0))
      const { problems } = await clusterStatusOf(nodes[4])
      assert.deepEqual(
        problems.map(({ severity, what }) => [severity, what]),
        ['n4', 'n5'].map((name) => [
          'warning',
          `The clock of ${name} is 3,600 s ${word} cluster time.`,
        ]),
      )
      assert.match(problems[0].advice, /NTP/)
      for (const node of nodes.slice(3)) sim.skew(node, -skew)
      assert.deepEqual(await problemsOf(nodes[0]), [])
    }),
  )
}

test(
  'cluster time follows a majority of clocks that jump, within two seconds',
  onCluster(3, async (nodes, sim, reads) => {
    for (const node of nodes.slice(1)) sim.skew(node, HOUR)
    await until(sim, () => reads(nodes, HOUR), { within: 2000 })
    assert.deepEqual(await problemsOf(nodes[0]), ['clock n1'])
  }),
)

test(
  'a clock that is less than a second off neither moves cluster time nor is named',
  onCluster(3, async (nodes, sim, reads) => {
    sim.skew(nodes[0], 900)
    await throughout(sim, 3000, () => reads(nodes, 0))
    assert.deepEqual(await problemsOf(nodes[0]), [])
    sim.skew(nodes[0], 200)
    assert.deepEqual(await problemsOf(nodes[0]), ['clock n1'])
  }),
)

test(
  'a shift that is too small to count as a jump is found by the periodic measurements',
  onCluster(3, async (nodes, sim, reads) => {
    for (const node of nodes) sim.skew(node, 200)
    await until(sim, () => reads(nodes, 200), { within: 65_000, ...SLOWLY })
  }),
)

test(
  'two nodes that come to disagree go on from the time that they last agreed on',
  onCluster(2, async (nodes, sim, reads) => {
    sim.skew(nodes[1], HOUR)
    await throughout(sim, 3000, () => reads(nodes, 0))
    assert.deepEqual(await problemsOf(nodes[0]), ['clock n2'])
    sim.skew(nodes[0], -HOUR)
    await throughout(sim, 3000, () => reads(nodes, 0))
  }),
)

test(
  'a lone node follows its own clock, and so do two that have never agreed, which are both named',
  overSeeds(2, async (sim) => {
    const nodes = [await sim.startNode(), await sim.startNode()]
    const useOwnClocks = () => nodes.every((node) => clusterTimeOf(node) === node.now())
    assert.ok(useOwnClocks())
    sim.skew(nodes[1], HOUR)
    assert.ok(useOwnClocks())
    await nodes[1].connect('n1:7000')
    await throughout(sim, 6000, useOwnClocks, SLOWLY)
    assert.deepEqual(await problemsOf(nodes[0]), ['clock n1,n2'])
    sim.skew(nodes[1], -HOUR)
    await untilEqual(sim, () => problemsOf(nodes[0]), [])
  }),
)

test(
  'wrong clocks that are a majority of their side of a partition do not move cluster time',
  onCluster(5, async (nodes, sim, reads) => {
    const minority = nodes.slice(3)
    sim.partition(nodes.slice(0, 3), minority)
    await until(sim, () => minority.every((node) => node.nodes().length === 1))
    for (const node of minority) sim.skew(node, HOUR)
    await throughout(sim, 7000, () => reads(nodes, 0), SLOWLY)
    // Gossip does this by itself after an hour.
    peersOf(minority[0]).forget(['n1', 'n2', 'n3'])
    await throughout(sim, 3000, () => reads(nodes, 0), SLOWLY)
    const newcomer = await sim.startNode({ name: 'n6', hidden: true, seeds: ['n4:7000'] })
    sim.partition(nodes.slice(0, 3), [...minority, newcomer])
    await throughout(sim, 3000, () => reads([newcomer], 0), SLOWLY)
    assert.deepEqual(newcomer.nodes(), ['n4', 'n5'])
    sim.heal()
    await throughout(sim, 7000, () => reads([...nodes, newcomer], 0), SLOWLY)
  }),
)

test(
  'a node that restarts with a wrong clock learns cluster time from the others',
  onCluster(3, async (nodes, sim, reads) => {
    sim.skew(nodes[2], HOUR)
    const restarted = await sim.restart(nodes[2])
    await until(sim, () => reads([restarted], 0), { within: 2000 })
  }),
)

test(
  'a hidden node reads cluster time, also through a seed with a wrong clock, and has no say in it',
  onCluster(3, async (nodes, sim, reads) => {
    sim.skew(nodes[0], HOUR)
    const join = () => sim.startNode({ hidden: true, listen: undefined, seeds: ['n1:7000'] })
    const clients = []
    for (let count = 0; count < 3; count++) {
      clients.push(await join())
      await throughout(sim, 100, () => reads(clients, 0), { every: 1 })
    }
    for (const client of clients) sim.skew(client, HOUR)
    await throughout(sim, 3000, () => reads([...nodes, ...clients], 0))
    for (const node of nodes.slice(1)) sim.skew(node, HOUR)
    await until(sim, () => reads(clients, HOUR), { within: 2000 })
  }),
)

test(
  'a node that restarts cut off does not pass its wrong clock to its first client as agreed',
  onCluster(3, async (nodes, sim, reads) => {
    sim.partition(nodes.slice(0, 2), ['n3', 'client'])
    sim.skew(nodes[2], HOUR)
    await sim.restart(nodes[2])
    const client = await sim.startNode({ name: 'client', hidden: true, seeds: ['n3:7000'] })
    await throughout(sim, 3000, () => reads([client], 0), SLOWLY)
    assert.deepEqual(client.nodes(), ['n3'])
  }),
)

test(
  'a peer that always answers late does not keep the others from being measured again',
  onCluster(3, async ([slow, ...others], sim, reads) => {
    const { network } = slow.runtime.env
    for (const socket of network.sockets) {
      const send = socket.send.bind(socket)
      socket.send = (frame) => network.clock.after(1100, () => send(frame))
    }
    // After two rounds of measurements, the slow peer's is the oldest on both other nodes.
    await sim.advance(65_000)
    for (const node of others) sim.skew(node, 200)
    await until(sim, () => reads(others, 200), { within: 65_000, ...SLOWLY })
    assert.equal(slow.nodes().length, 2)
  }),
)

test(
  'half the round trip is allowed for',
  onCluster(3, async (nodes, sim, reads) => {
    sim.network({ delay: [150, 150] })
    for (const node of nodes) sim.skew(node, HOUR)
    await until(sim, () => reads(nodes, HOUR), { within: 3000 })
  }),
)

test(
  'answers that paused nodes give late are discarded, and those nodes are measured again',
  onCluster(3, async ([first, ...others], sim, reads) => {
    for (const node of others) {
      sim.pause(node, 2400)
      sim.skew(node, -200)
    }
    sim.skew(first, HOUR)
    await throughout(sim, 5000, () => reads([first], 0) || reads([first], -200))
    assert.ok(reads([first], -200))
  }),
)

test(
  'members that do not take part stay connected, and agree with nobody',
  onCluster(5, async (nodes, sim, reads) => {
    for (const node of nodes.slice(3)) disableClusterTime(node)
    const active = nodes.slice(0, 3)
    for (const node of active.slice(1)) sim.skew(node, HOUR)
    await throughout(sim, 7000, () => reads(active, 0), SLOWLY)
    sim.skew(active[0], HOUR)
    await until(sim, () => reads(active, HOUR), { within: 2000 })
    assert.equal(nodes[0].nodes().length, 4)
  }),
)

test(
  'an idle node without a vote sends less than 30 B/s, gossip included',
  onCluster(12, async (nodes, sim) => {
    await sim.advance(30_000)
    const { members } = nodes[0].status()
    const others = nodes.filter(({ name }) => !members.find((each) => each.name === name).voter)
    let bytes = 0
    for (const socket of others.flatMap(socketsOf)) {
      const send = socket.send.bind(socket)
      socket.send = (frame) => {
        bytes += frame.length
        send(frame)
      }
    }
    await sim.advance(60_000)
    const rate = bytes / 60 / others.length
    assert.ok(rate > 0 && rate < 30, `${rate} B/s`)
  }),
)

test.run()
