// A request is tried again only while it is certain that it has not happened.

import assert from 'node:assert/strict'
import { kvClient } from 'rookery/kv'
import { test } from 'uvu'
import { keyWhere, kvCluster, recordOn } from '../../../support/apps/kv.js'
import { overSeeds } from '../../../support/embedded-store.js'
import { until } from '../../../support/until.js'

for (const forwarded of [false, true]) {
  test(
    `an insert whose answer is lost ${forwarded ? 'behind a relay' : 'on the way'} is not sent again`,
    overSeeds(1, async (sim) => {
      const [a, b, c] = await kvCluster(sim, 3)
      const key = await keyWhere(kvClient(a), (names) => names.join() === 'n1,n2,n3')
      const client = await sim.startNode({ hidden: true, seeds: ['n2:7000'] })
      if (forwarded) sim.partition([a, b, c], [b, c, client])
      await kvClient(client).get(key)
      await until(sim, () => client.nodes().length === (forwarded ? 2 : 3))
      await sim.advance(100)
      const insert = kvClient(client).insert(key, 1)
      await until(sim, () => recordOn(a, key)?.length > 20, {
        every: 1,
      })
      sim.reset(a, forwarded ? b : client)
      await assert.rejects(insert, { code: 'unknownOutcome' })
    }),
  )
}

test.run()
