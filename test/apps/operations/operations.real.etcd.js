import assert from 'node:assert/strict'
import { operationsClient } from 'rookery/operations'
import { test } from 'uvu'
import { manage, noting } from '../../support/apps/operations.js'
import { rookery } from '../../support/real/command.js'
import { onEtcd } from '../../support/real/on-etcd.js'
import { operationsSuite } from '../../support/suites/operations.js'

const onCluster = await onEtcd(test)

operationsSuite(test, onCluster)

test(
  'the commands, which have no way to etcd, go through a manager',
  onCluster(async ({ nodes, time }) => {
    await manage(time, [nodes[1]], { operations: [] })
    const id = await operationsClient(nodes[0]).submit(noting([], ['a']), {})
    const env = { ROOKERY_SECRET: 'the secret of a test cluster', ROOKERY_SEEDS: nodes[0].address }
    const ops = async (...args) => (await rookery(['ops', ...args], '', { env })).stdout
    assert.match(await ops('list'), /noting +submitted .* no manager knows/)
    assert.equal(await ops('cancel', `${id}`), `cancelled ${id}\n`)
  }),
)

test.run()
