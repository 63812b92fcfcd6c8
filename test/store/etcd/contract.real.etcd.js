import { startNode } from 'rookery'
import { etcd } from 'rookery/etcd'
import { test } from 'uvu'
import { limitOn, storeOf } from '../../support/embedded-store.js'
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
      stores: nodes.map(storeOf),
      limit: (ms) => limitOn(nodes[0], ms),
      sleep: (ms) => nodes[0].sleep(ms),
      now,
    })
  } finally {
    await Promise.all(nodes.map((node) => node.stop()))
  }
})

test.run()
