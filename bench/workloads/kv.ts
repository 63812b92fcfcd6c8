// Three nodes, values of 100 bytes, clients in a fourth OS process, QUORUM, synced to disk.

import assert from 'node:assert/strict'
import { KvCluster } from '../kv-cluster.js'
import { milliseconds, rate, together, type Workload } from '../workload.js'

const KEYS = 10_000
const VALUE = 'v'.repeat(100)

interface Client {
  put(key: string, value: string): PromiseLike<unknown>
  get(key: string): PromiseLike<unknown>
}

async function throughput(client: Client, kind: 'put' | 'get', callers: number): Promise<number> {
  let next = 0
  const run = (count: number, step: (key: string) => PromiseLike<unknown>, lanes: number) =>
    together(lanes, async () => {
      while (count-- > 0) await step(`key${next++ % KEYS}`)
    })
  const put = (key: string): PromiseLike<unknown> => client.put(key, VALUE)
  const get = async (key: string): Promise<void> => assert.equal(await client.get(key), VALUE)
  await run(KEYS, put, 64)
  // A shorter warm-up ends while V8 is still compiling, in four OS processes at once.
  const count = callers === 1 ? 4000 : 5 * KEYS
  const result = await rate(count, () => run(count, kind === 'put' ? put : get, callers))
  await get('key0')
  return result
}

async function onEtcd(body: (client: Client) => Promise<number>): Promise<number> {
  const { Etcd3 } = await import('etcd3')
  const support = new URL('../../../test/support/real/etcd-server.js', import.meta.url)
  const server = await (await import(support.href)).startEtcd(3)
  const etcd = new Etcd3({ hosts: server.hosts })
  try {
    return await body({
      put: (key, value) => etcd.put(key).value(value).exec(),
      get: (key) => etcd.get(key).string(),
    })
  } finally {
    etcd.close()
    server.stop()
  }
}

function race(name: string, kind: 'put' | 'get', callers: number, goal: number): Workload {
  const measure = (client: Client): Promise<number> => throughput(client, kind, callers)
  return {
    name,
    unit: '/s',
    measure: () => KvCluster.with(({ kv }) => measure(kv)),
    rivals: [{ name: 'etcd', goal, needs: 'etcd', measure: () => onEtcd(measure) }],
  }
}

async function failover(cluster: KvCluster): Promise<number> {
  const { kv } = cluster
  await kv.put('key', 'before')
  const [coordinator] = await kv.replicasOf('key')
  const ms = await milliseconds(async () => {
    await cluster.kill(coordinator as string)
    // The first may be sent before the client has noticed.
    await kv.put('key', 'after').catch(() => kv.put('key', 'after'))
  })
  assert.equal(await kv.get('key'), 'after')
  return ms
}

export const kv: Workload[] = [
  race('kv_put', 'put', 64, 3),
  race('kv_get', 'get', 64, 5),
  race('kv_put_1', 'put', 1, 1),
  race('kv_get_1', 'get', 1, 2),
  { name: 'kv_failover', unit: 'ms', goal: 2000, measure: () => KvCluster.with(failover) },
]
