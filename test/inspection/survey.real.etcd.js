import assert from 'node:assert/strict'
import { test } from 'uvu'
import { problemsOf } from '../support/inspection.js'
import { onEtcd } from '../support/on-etcd.js'
import { untilEqual } from '../support/until.js'

const onCluster = await onEtcd(test)

test(
  'a node that cannot reach etcd is named',
  onCluster(async ({ nodes, time, isolate, heal }) => {
    await untilEqual(time, () => problemsOf(nodes[0]), [])
    isolate(nodes[2])
    assert.ok((await problemsOf(nodes[0])).includes('cutOff n3'))
    heal()
    await untilEqual(time, () => problemsOf(nodes[0]), [])
  }),
)

test.run()
