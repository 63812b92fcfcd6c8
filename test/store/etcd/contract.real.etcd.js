import { startNode } from 'rookery'
import { etcd } from 'rookery/etcd'
import { test } from 'uvu'
import { Store } from '../../../dist/store/store.js'
import { startEtcd } from '../../support/real/etcd-server.js'
import { storeContract } from '../../support/suites/store-contract.js'

const server = await startEtcd()
test.after(server.stop)

let made = 0
storeContract(test, async (body) => {
  const coordinator = etcd({ hosts: server.hosts, prefix: `contract-${made++}/` })
  const nodes = [await startNode({ coordinator }), await startNode({ coordinator })]
  const now = () => nodes[0].runtime.env.clock.monotonic()
  try {
    await body({
      stores: nodes.map((node) => node.runtime.service(Store)),
      limit: (ms = 5000) => ({ at: now() + ms }),
      sleep: (ms) => nodes[0].sleep(ms),
      now,
    })
  } finally {
    await Promise.all(nodes.map((node) => node.stop()))
  }
})

test.run()
