import { etcd } from 'rookery/etcd'
import { test } from 'uvu'
import { startEtcd } from '../support/real/etcd-server.js'
import { SECRET } from '../support/real/on-etcd.js'
import { startWithEnv } from '../support/real/start-with-env.js'
import { budgetSuite, usageOf } from '../support/suites/budget.js'
import { realTime, until } from '../support/until.js'

const server = await startEtcd()
test.after(server.stop)
let clusters = 0

budgetSuite(test, (heaps, body) => async () => {
  const coordinator = etcd({ hosts: server.hosts, prefix: `test-${clusters++}/` })
  const common = { listen: 0, secret: SECRET, logger: false, coordinator }
  const started = []
  const join = async (heapBytes, options) => {
    const name = `n${started.length + 1}`
    const seeds = started.slice(0, 1).map(({ address }) => address)
    const node = await startWithEnv(() => ({ heapBytes }), { ...common, name, seeds, ...options })
    started.push(node)
    await node.ready()
    await until(realTime, () => node === started[0] || node.nodes().includes('n1'))
    return node
  }
  try {
    const nodes = []
    for (const heapBytes of heaps) nodes.push(await join(heapBytes))
    await until(realTime, () => nodes.every((node) => node.nodes().length === heaps.length - 1))
    await until(realTime, () =>
      nodes.every((node) => usageOf(node).heap?.bytes === Math.min(...heaps)),
    )
    await body({ nodes, time: realTime, join })
  } finally {
    await Promise.all(started.map((node) => node.stop()))
  }
})

test.run()
