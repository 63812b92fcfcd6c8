// Talking to a node's store directly, with text for values.

import { registry } from 'rookery'
import { simulate } from 'rookery/testing'
import { Store } from '../../dist/store/store.js'
import { until } from './until.js'

export const storeOf = (node) => node.runtime.service(Store)

export const limitOn = (node, ms = 5000) => ({ at: node.runtime.env.clock.monotonic() + ms })

export function put(node, key, value, { lease, timeout } = {}) {
  const apply = [{ type: 'put', key, value: Buffer.from(value), lease }]
  return storeOf(node).transact({ when: [], apply }, limitOn(node, timeout))
}

/** The keys with this prefix and their values, as an object. */
export async function contents(node, prefix, timeout) {
  const { entries } = await storeOf(node).list(prefix, limitOn(node, timeout))
  return Object.fromEntries(entries.map(({ key, value }) => [key, Buffer.from(value).toString()]))
}

/** Writes so much that the store compacts its log, and a node that is away needs its snapshot. */
export async function forceCompaction(node) {
  const key = ['p', 'g', 'filler']
  for (let count = 0; count < 10; count++) {
    await registry.regShared(node, key, new Uint8Array(1_000_000))
    await registry.unregShared(node, key)
  }
}

/** Unlike `node.status()`, this also lists a voter that gossip has forgotten. */
export const votersOf = (node) => storeOf(node).status().voters.toSorted()

/** The leader, if all these nodes are in one cluster and name the same one of themselves. */
export function commonLeader(nodes) {
  const views = nodes.map((node) => node.status())
  const [{ cluster, leader }] = views
  if (views.some((view) => view.cluster !== cluster || view.leader !== leader)) return undefined
  return nodes.find((node) => node.name === leader)
}

/** Resolves with the leader once the nodes agree on one. */
export function untilLed(time, nodes, within) {
  return until(time, () => commonLeader(nodes), { within })
}

/** A test that runs `body(sim)` for each of so many seeds, or for ROOKERY_SEED alone. */
export function overSeeds(count, body) {
  const { ROOKERY_SEED, ROOKERY_SEED_FACTOR = 1 } = process.env
  return async () => {
    if (ROOKERY_SEED) return simulate({}, body)
    for (let seed = 1; seed <= count * ROOKERY_SEED_FACTOR; seed++) await simulate({ seed }, body)
  }
}

/** Resolves with a process that holds the global name, and with `ended`, why it no longer does. */
export function hold(node, term) {
  return new Promise((resolve, reject) => {
    const holder = { ended: undefined }
    holder.pid = node.spawn(async (self) => {
      self.signal.addEventListener('abort', () => {
        holder.ended = self.ending.reason
      })
      await registry.reg(self, ['n', 'g', term]).then(() => resolve(holder), reject)
      await self.receive()
    })
  })
}

export const holderOn = (node, term) => registry.where(node, ['n', 'g', term])?.toString()
