import { defineServer, registry, startNode } from 'rookery'
import { etcd } from 'rookery/etcd'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { recordingLogger } from '../support/on-node.js'
import { startEtcd } from '../support/real/etcd-server.js'
import { SECRET } from '../support/real/on-etcd.js'
import { realTime, until } from '../support/until.js'

const { hosts, stop } = await startEtcd()
test.after(stop)

const OTHERS = {
  'etcd with the prefix "other/"': etcd({ hosts, prefix: 'other/' }),
  'the embedded store': undefined,
}

for (const [description, coordinator] of Object.entries(OTHERS)) {
  test(`a node on etcd and a node on ${description} refuse each other, and say why`, async () => {
    const lines = []
    const common = { listen: 0, secret: SECRET, logger: recordingLogger(lines) }
    const one = await startNode({ ...common, coordinator: etcd({ hosts }) })
    const other = await startNode({ ...common, coordinator, seeds: [one.address] })
    try {
      const refusal = ({ level, message }) => level === 'error' && message.includes(description)
      const { message } = await until(realTime, () => lines.find(refusal))
      assert.match(message, 'etcd with the prefix "rookery/"')
      await until(realTime, () => one.nodes().length + other.nodes().length === 0)
    } finally {
      await Promise.all([one.stop(), other.stop()])
    }
  })
}

test('a hidden node without etcd starts a process with a global name on a node with etcd', async () => {
  const Server = defineServer({ name: 'server', init() {}, handlers: { ping: () => 'pong' } })
  const name = ['n', 'g', 'x']
  const common = { secret: SECRET, logger: false }
  const coordinator = etcd({ hosts })
  const host = await startNode({ ...common, listen: 0, coordinator, exposes: [Server] })
  const tool = await startNode({ ...common, hidden: true, seeds: [host.address] })
  try {
    await until(realTime, () => tool.nodes().includes(host.name))
    const pid = await tool.start(Server, undefined, { on: host.name, name })
    assert.is(await tool.call(pid, 'ping'), 'pong')
    assert.is(`${registry.where(host, name)}`, `${pid}`)
  } finally {
    await Promise.all([tool.stop(), host.stop()])
  }
})

test.run()
