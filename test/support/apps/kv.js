// A KV cluster in a simulation, and ways to look into it.

import { KvServer } from 'rookery/kv'
import { actorOf } from '../../../dist/actor/context.js'
import { collectOnce } from '../../../dist/apps/kv/repair/tombstone-gc.js'
import { KvView, REPLICAS_GROUP } from '../../../dist/apps/kv/ring/membership.js'
import { EVERY_RANGE, rangeOf } from '../../../dist/apps/kv/ring/vnodes.js'
import {
  forgetKvNodes,
  kvHistory,
  kvKeysOn,
  kvStatus,
} from '../../../dist/apps/kv/status/inspection.js'
import { addMember } from '../../../dist/groups/add-member.js'
import { until } from '../until.js'

// `rangeOf`, and what the `rookery` commands call: they cannot reach a simulated node.
export { forgetKvNodes, kvHistory, kvKeysOn, kvStatus, rangeOf }

export const range = (count) => Array.from({ length: count }, (_, index) => index)

export const replicaOn = (node) => node.runtime.lookUp(KvView)?.localReplica

/** The bytes of the key's record on this node, with its version. */
export const recordOn = (node, key) => replicaOn(node).storage.record(rangeOf(key), key)

/** Makes the KV take the process for a replica. `groups.join` refuses this group's name. */
export const joinAsReplica = (self) => addMember(self, REPLICAS_GROUP)

/** Runs one round of tombstone GC over the replica's ranges now, in the process `self`. */
export function collectTombstones(self, replica) {
  const kept = new Map(EVERY_RANGE.map((range) => [range, -Infinity]))
  return collectOnce({ self: actorOf(self), replica }, kept)
}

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
