// A million keys on three nodes.

import assert from 'node:assert/strict'
import { KvCluster } from '../kv-cluster.js'
import { milliseconds, together, type Workload } from '../workload.js'

const KEYS = 1_000_000
const VALUE = 'v'.repeat(100)

export async function load({ kv }: KvCluster): Promise<void> {
  let next = 0
  await together(4096, async () => {
    while (next < KEYS) await kv.put(`key${next++}`, VALUE, { level: 'ALL', timeout: 60_000 })
  })
}

/** Each leaves three copies of at least `KEYS` keys, so they can run one after the other. */
export const trials: Record<string, (cluster: KvCluster) => Promise<number>> = {
  /** From starting the OS process until it takes part in a read. */
  async kv_restart(cluster) {
    await cluster.kill('n3')
    return milliseconds(async () => {
      await cluster.start('n3')
      assert.equal(await cluster.kv.get('key1', { level: 'ALL' }), VALUE)
    })
  },
  /** From a replica's return until it has the one key that it missed, which nobody reads. */
  async kv_anti_entropy(cluster) {
    await cluster.kill('n3')
    await cluster.until(({ members }) => members.some(({ up }) => !up))
    await cluster.kv.put('missed', VALUE)
    await cluster.start('n3')
    return milliseconds(() =>
      cluster.until(({ members }) => members.every(({ keys }) => keys === KEYS + 1)),
    )
  },
  kv_scan: ({ kv }) =>
    milliseconds(async () => {
      let count = 0
      for await (const [, value] of kv.scan('key')) if (value === VALUE) count++
      assert.equal(count, KEYS)
    }),
  async kv_join(cluster) {
    await cluster.start('n4')
    const ms = await milliseconds(() => cluster.settled())
    await cluster.until(({ members }) => members.every(({ keys = 0 }) => keys > KEYS / 2))
    return ms
  },
}

export const kvWidth: Workload[] = Object.entries(trials).map(([name, trial]) => ({
  name,
  unit: 'ms',
  measure: () =>
    KvCluster.with(async (cluster) => {
      await load(cluster)
      return trial(cluster)
    }),
}))
