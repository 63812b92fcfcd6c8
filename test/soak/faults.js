// Faults of processes and faults of the network, injected side by side so that they overlap.

import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'

/** From unnoticed, past a suspicion and a lease, to long enough for the KV to replace a node. */
const LENGTHS_MS = [200, 500, 1000, 1000, 2000, 2000, 3000, 4000, 5000, 7000, 7000, 12_000, 40_000]
const LONGEST_GAP_MS = 8000

function processFaults({ fleet, etcd }, draw, lasting) {
  const all = (nodes, fault) => Promise.all(nodes.map((node) => fleet[fault](node, lasting)))
  const [member] = etcd?.members ?? []
  return [
    [5, 'SIGKILL of a node', () => all(draw(fleet.mortal, 1), 'kill')],
    [1, 'SIGKILL of two nodes', () => all(draw(fleet.mortal, 2), 'kill')],
    [1, 'SIGKILL of a majority', () => all(fleet.mortal, 'kill')],
    [5, 'SIGSTOP of a node', () => all(draw(fleet.nodes, 1), 'suspend')],
    [2, 'SIGSTOP of the spared nodes', () => all(fleet.spared, 'suspend')],
    [
      etcd ? 1 : 0,
      'SIGKILL of etcd',
      async () => {
        member.child.kill('SIGKILL')
        await Promise.all([once(member.child, 'exit'), lasting()])
        member.child = member.launch()
      },
    ],
    [
      etcd ? 1 : 0,
      'SIGSTOP of etcd',
      async () => {
        member.child.kill('SIGSTOP')
        await lasting()
        member.child.kill('SIGCONT')
      },
    ],
  ]
}

function networkFaults({ fleet, etcd, real }, draw, lasting) {
  const cut = (how) => async () => {
    how(draw(fleet.nodes))
    await lasting()
    real.heal()
  }
  const withEtcd = (nodes) => (etcd ? [...nodes, 'etcd'] : nodes)
  return [
    [3, 'cut of one node', cut(([a, ...rest]) => real.partition([a], withEtcd(rest)))],
    [3, 'cut of two nodes', cut(([a, b, ...rest]) => real.partition([a, b], withEtcd(rest)))],
    [1, 'cut into three', cut(([a, b, c, d, e]) => real.partition([a, b], [c, d], [e]))],
    [2, 'cut of one link', cut(([a, b]) => real.partition([a], [b]))],
    [2, 'cut of one direction', cut(([a, b]) => real.cut(a, b))],
    [etcd ? 4 : 0, 'cut of a node from etcd', cut(([a]) => real.partition([a], ['etcd']))],
    [etcd ? 1 : 0, 'cut of all from etcd', cut((nodes) => real.partition(nodes, ['etcd']))],
  ]
}

/** Resolves after about `ms`, with every node running and every link whole. */
export function injectFaults(run, rng, ms) {
  const injectSeries = async (kinds, rng) => {
    const draw = (items, count) =>
      items
        .map((item) => [rng.random(), item])
        .sort(([a], [b]) => a - b)
        .slice(0, count)
        .map(([, item]) => item)
    // Counted down by plan and not by the clock, so that a seed always injects the same faults.
    let left = ms
    const spend = (wanted) => {
      const spent = Math.min(wanted, left)
      left -= spent
      return spent
    }
    const gap = () => sleep(spend(rng.between(0, Math.min(LONGEST_GAP_MS, ms / 4))))
    for (await gap(); left > 0; await gap()) {
      const length = spend(draw(LENGTHS_MS, 1)[0])
      const weighted = kinds(run, draw, () => sleep(length))
      const [[, name, inject]] = draw(
        weighted.flatMap((kind) => Array(kind[0]).fill(kind)),
        1,
      )
      run.count(`fault: ${name}`)
      await inject()
    }
  }
  return Promise.all([
    injectSeries(processFaults, rng.fork()),
    injectSeries(networkFaults, rng.fork()),
  ])
}
