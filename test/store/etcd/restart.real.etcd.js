import assert from 'node:assert/strict'
import { once } from 'node:events'
import { readdirSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { registry, startNode } from 'rookery'
import { etcd } from 'rookery/etcd'
import { test } from 'uvu'
import { startEtcd } from '../../support/real/etcd-server.js'

const descriptors = () => readdirSync('/dev/fd').length

test('the attempts to reach an etcd that was down leave no connections behind', async () => {
  const server = await startEtcd()
  const [member] = server.members
  const node = await startNode({ coordinator: etcd({ hosts: server.hosts }), logger: false })
  try {
    await node.run((self) => registry.standby(self, ['n', 'g', 'name']))
    const before = descriptors()
    member.child.kill('SIGKILL')
    await once(member.child, 'exit')
    await sleep(1500)
    member.child = member.launch()
    await node.ready({ timeout: 30_000 })
    await node.stop()
    // Longer than gRPC waits between two attempts by default.
    await sleep(2000)
    assert.ok(descriptors() <= before + 2, `${descriptors() - before} more descriptors are open`)
  } finally {
    await node.stop()
    server.stop()
  }
})

test.run()
