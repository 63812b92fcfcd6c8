// Three real nodes in this OS process on one real etcd, which each reaches through a proxy.

import { startNode } from 'rookery'
import { etcd } from 'rookery/etcd'
import { realTime, until } from '../until.js'
import { startEtcd } from './etcd-server.js'
import { LinkProxy } from './link-proxy.js'

export const SECRET = 'the secret of a test cluster'
const COMMON = { listen: 0, secret: SECRET, lease: 2000, logger: false }

/** Returns the suites' `onCluster`. A node that it isolates loses etcd, and keeps its peers. */
export async function onEtcd(test) {
  const server = await startEtcd()
  test.after(server.stop)
  let made = 0
  return (body) => async () => {
    const prefix = `test-${made++}/`
    const proxy = new LinkProxy()
    const started = []
    proxy.ports.set('etcd', Number(server.hosts[0].split(':')[1]))
    const join = async (options) => {
      const name = `n${started.length + 1}`
      const hosts = [`127.0.0.1:${await proxy.entrance(name, 'etcd')}`]
      const seeds = started.slice(0, 1).map((node) => node.address)
      const coordinator = etcd({ hosts, prefix })
      started.push(await startNode({ ...COMMON, name, seeds, coordinator, ...options }))
      return started.at(-1)
    }
    try {
      const nodes = [await join(), await join(), await join()]
      await Promise.all(nodes.map((node) => node.ready()))
      await until(realTime, () => nodes.every((node) => node.nodes().length === 2))
      const isolate = ({ name }) =>
        proxy.cutOnly([
          [name, 'etcd'],
          ['etcd', name],
        ])
      await body({ nodes, time: realTime, isolate, heal: () => proxy.cutOnly([]), join })
    } finally {
      await Promise.all(started.map((node) => node.stop()))
      await proxy.close()
    }
  }
}
