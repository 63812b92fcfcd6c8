import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { NodeLease } from '../../dist/coordination/node-lease.js'
import { limitOn, overSeeds } from '../support/embedded-store.js'

test(
  "a lease that is found to have run out at a merge is not revoked in the node's new cluster",
  overSeeds(1, async (sim) => {
    const node = await sim.startNode()
    const revoked = []
    let observer
    let indispensableUntil = Number.POSITIVE_INFINITY
    const store = {
      observe(one) {
        observer = one
      },
      grant: async (ms) => ({ id: 1n, ms }),
      renew: () => new Promise(() => {}),
      revoke: async (id) => revoked.push(id),
      indispensableUntil: () => indispensableUntil,
    }
    const lease = new NodeLease(node.runtime, store, 5000)
    await lease.acquire(limitOn(node))
    await sim.advance(6000)
    indispensableUntil = Number.NEGATIVE_INFINITY
    observer.moved()
    await sim.advance(1000)
    assert.equal([lease.id, revoked], [undefined, []])
  }),
)

test.run()
