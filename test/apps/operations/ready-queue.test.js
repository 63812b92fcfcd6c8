import assert from 'node:assert/strict'
import { Manager, operationsClient } from 'rookery/operations'
import { test } from 'uvu'
import { manage, noting, operationsCacheOf } from '../../support/apps/operations.js'
import { overSeeds } from '../../support/embedded-store.js'
import { slowDown, tickCounter } from '../../support/ticks.js'
import { until } from '../../support/until.js'

const OPEN = 600

test(
  'a manager that starts reviews the open operations a few in each tick',
  overSeeds(1, async (sim) => {
    const [node] = await sim.cluster(1)
    await manage(sim, [node], { operations: [] })
    const operation = noting([], ['a'])
    const client = operationsClient(node)
    await Promise.all(Array.from({ length: OPEN }, () => client.submit(operation, {})))
    // A review asks once who has reserved the operation.
    const { reservations } = operationsCacheOf(node)
    const holder = reservations.holder.bind(reservations)
    const reviews = tickCounter(node)
    reservations.holder = (id) => {
      reviews.count()
      return holder(id)
    }
    slowDown(node)
    await node.start(Manager, { operations: [] })
    await until(sim, () => reviews.total >= OPEN)
    assert.ok(reviews.most < 50, `${reviews.most}`)
  }),
)

test.run()
