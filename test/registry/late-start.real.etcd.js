import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { registry, startNode } from 'rookery'
import { etcd } from 'rookery/etcd'
import { test } from 'uvu'
import { scratchFolder } from '../support/real/command.js'
import { startEtcd } from '../support/real/etcd-server.js'
import { startWithEnv } from '../support/real/start-with-env.js'

const NAME = ['n', 'g', 'name']
const SHARED = ['p', 'g', 'shared']

function withSlowReads({ disk }) {
  async function open(...args) {
    const folder = await disk.open(...args)
    const read = folder.read.bind(folder)
    folder.read = (name) => sleep(1000).then(() => read(name))
    return folder
  }
  return { disk: { ...disk, open } }
}

test('a node whose disk answers later than etcd sees the keys that were there before it', async () => {
  const server = await startEtcd()
  const options = { coordinator: etcd({ hosts: server.hosts }), logger: false }
  const nodes = [await startNode(options)]
  try {
    const [first] = nodes
    const holder = first.spawn((self) => registry.standby(self, NAME).then(() => self.receive()))
    await registry.waitFor(first, NAME, { timeout: 30_000 })
    await registry.regShared(first, SHARED, 7)
    const late = await startWithEnv(withSlowReads, { ...options, dataDir: scratchFolder() })
    nodes.push(late)
    await late.ready({ timeout: 30_000 })
    assert.equal(`${registry.where(late, NAME)}`, `${holder}`)
    assert.equal(registry.getValue(late, SHARED), 7)
  } finally {
    await Promise.all(nodes.map((node) => node.stop()))
    server.stop()
  }
})

test.run()
