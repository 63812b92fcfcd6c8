// A KV cluster in a simulation, and ways to look into it.

import { KvServer } from 'rookery/kv'
import { KvView } from '../../../dist/apps/kv/ring/membership.js'
import { kvKeysOn, kvStatus } from '../../../dist/apps/kv/status/inspection.js'
import { until } from '../until.js'

export const range = (count) => Array.from({ length: count }, (_, index) => index)

export const replicaOn = (node) => node.runtime.lookUp(KvView)?.localReplica

export async function kvCluster(sim, size, options) {
  const nodes = await sim.cluster(size)
  for (const node of nodes) await node.start(KvServer, options)
  await untilSettled(sim, nodes)
  return nodes
}

export async function joinKv(sim, name, options) {
  const node = await sim.startNode({
    name,
    seeds: ['n1:7000', 'n2:7000', 'n3:7000'],
    dataDir: name,
  })
  await node.start(KvServer, options)
  return node
}

export async function restartKv(sim, node, { wipe, ...options } = {}) {
  const restarted = await sim.restart(node, { wipe })
  await restarted.start(KvServer, options)
  return restarted
}

/** Until just these nodes have ranges, nothing moves, and no hint is left. */
export function untilSettled(sim, nodes, options) {
  const names = nodes.map(({ name }) => name).sort()
  const settled = async () => {
    for (const node of nodes) {
      const status = await kvStatus(node)
      const holders = status?.members.filter(({ share }) => share > 0) ?? []
      if (holders.map(({ name }) => name).join() !== names.join()) return false
      const copies = Math.min(status.copies, nodes.length)
      if (status.ranges.some(({ length }) => length !== copies)) return false
      if (status.moves.length > 0 || !holders.every(({ unshared }) => unshared === 0)) return false
    }
    return true
  }
  return until(sim, settled, { within: 120_000, every: 250, ...options })
}

export async function all(iterable) {
  const items = []
  for await (const item of iterable) items.push(item)
  return items
}

/** For each key, the sorted names of the nodes whose disks have it. */
export async function holdersOf(nodes) {
  const holders = new Map()
  for (const node of nodes.toSorted((a, b) => a.name.localeCompare(b.name))) {
    for await (const [key] of kvKeysOn(node, node.name)) {
      holders.set(key, [...(holders.get(key) ?? []), node.name])
    }
  }
  return holders
}

/** Writes `key0` … with their numbers as values. */
export function fill(kv, count, options) {
  return Promise.all(range(count).map((index) => kv.put(`key${index}`, index, options)))
}

/** A key whose replicas, coordinator first, pass the test. */
export async function keyWhere(kv, accepts, stem = 'some') {
  for (let index = 0; ; index++) {
    if (accepts(await kv.replicasOf(`${stem}${index}`))) return `${stem}${index}`
  }
}
