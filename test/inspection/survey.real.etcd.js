import { test } from 'uvu'
import { problemsOf } from '../support/inspection.js'
import { onEtcd } from '../support/real/on-etcd.js'
import { until, untilEqual } from '../support/until.js'

const onCluster = await onEtcd(test)

test(
  'a node that cannot reach etcd is named',
  onCluster(async ({ nodes, time, isolate, heal }) => {
    await untilEqual(time, () => problemsOf(nodes[0]), [])
    isolate(nodes[2])
    await until(time, async () => (await problemsOf(nodes[0])).includes('cutOff n3'))
    heal()
    await untilEqual(time, () => problemsOf(nodes[0]), [])
  }),
)

test.run()
