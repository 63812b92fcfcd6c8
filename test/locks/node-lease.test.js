// The holder's side of a lease, on a store whose answers the test gives by hand.

import { simulate } from 'rookery/testing'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { NodeLease } from '../../dist/locks/node-lease.js'
import { limitOn } from '../support/embedded-store.js'
import { idle } from '../support/on-node.js'
import { until } from '../support/until.js'

const LEASE_MS = 5000
/** By then a holder has ended, even if its clock runs 1% slower than the store's. */
const ENDED_MS = 0.99 * LEASE_MS

/** Keeps each request in `grants`, `renewals` or `revocations`, until the test settles it. */
class ScriptedStore {
  grants = []
  renewals = []
  revocations = []
  indispensable = false

  observe(observer) {
    this.observer = observer
  }

  grant = () => this.#request(this.grants)
  renew = (id) => this.#request(this.renewals, id)
  revoke = (id) => this.#request(this.revocations, id)
  indispensableUntil = () => (this.indispensable ? Infinity : -Infinity)

  #request(list, id) {
    return new Promise((resolve, reject) => list.push({ id, resolve, reject }))
  }
}

function leaseTest(title, body) {
  test(title, () =>
    simulate({ seed: 1 }, async (sim) => {
      const node = await sim.startNode({ logger: false })
      const store = new ScriptedStore()
      const lease = new NodeLease(node.runtime, store, LEASE_MS)
      const request = () => lease.acquire(limitOn(node, 60_000))
      const answerGrant = (id) => store.grants.shift().resolve({ id, ms: LEASE_MS })
      /** Resolves with a process under the lease `id`, whose grant has taken `delay`. */
      const holderUnder = async (id, delay = 0) => {
        const acquired = request()
        await sim.advance(delay)
        answerGrant(id)
        await acquired
        const { actor } = node.spawn(idle)
        lease.guard(actor)
        return actor
      }
      await body({ sim, node, store, lease, request, answerGrant, holderUnder })
    }),
  )
}

const endOf = (holder) => holder.ending?.reason

leaseTest('a lease counts from when its grant was sent, less a margin', async (t) => {
  const holder = await t.holderUnder(1n, 2000)
  await t.sim.advance(2500)
  assert.is(endOf(holder), undefined)
  await t.sim.advance(ENDED_MS - 4500)
  assert.is(endOf(holder), 'nameLost')
})

leaseTest('a renewal counts from when it was sent, less a margin', async (t) => {
  const holder = await t.holderUnder(1n)
  await until(t.sim, () => t.store.renewals.length > 0, { every: 1 })
  await t.sim.advance(2000)
  t.store.renewals[0].resolve({ id: 1n, ms: LEASE_MS })
  await t.sim.advance(2800)
  assert.is(endOf(holder), undefined)
  await t.sim.advance(ENDED_MS - 4800)
  assert.is(endOf(holder), 'nameLost')
})

leaseTest('a late renewal of an earlier lease does not extend the next one', async (t) => {
  await t.holderUnder(1n)
  await t.sim.advance(LEASE_MS)
  const holder = await t.holderUnder(2n)
  t.store.renewals.at(-1).resolve({ id: 1n, ms: 10 * LEASE_MS })
  await t.sim.advance(ENDED_MS)
  assert.is(endOf(holder), 'nameLost')
})

leaseTest('holders end when a renewal finds the lease gone', async (t) => {
  const holder = await t.holderUnder(1n)
  await until(t.sim, () => t.store.renewals.length > 0)
  t.store.renewals[0].resolve(undefined)
  await t.sim.advance(1)
  assert.is(endOf(holder), 'nameLost')
})

leaseTest("holders end as soon as the store is about to end their node's lease", async (t) => {
  t.store.indispensable = true
  const holder = await t.holderUnder(1n)
  t.store.observer.expiring(2n)
  assert.is(endOf(holder), undefined)
  t.store.observer.expiring(1n)
  assert.is(endOf(holder), 'nameLost')
})

leaseTest('a lease that ran out during a pause is not used for a new lock', async (t) => {
  await t.holderUnder(1n)
  t.sim.pause(t.node, 2 * LEASE_MS)
  await t.sim.advance(LEASE_MS)
  assert.equal([t.lease.id, t.lease.current], [1n, undefined])
})

leaseTest(
  'a holder gets no message after long synchronous code has outlasted the lease',
  async (t) => {
    await t.holderUnder(1n)
    const received = []
    const pid = t.node.spawn(async (self) => received.push(await self.receive()))
    const holder = pid.actor
    t.lease.guard(holder)
    await t.sim.advance(1)
    await t.node.run((self) => {
      const { clock } = t.node.runtime.env
      const late = clock.monotonic() + LEASE_MS
      clock.monotonic = () => late
      self.send(pid, 'work')
    })
    await t.sim.advance(1)
    assert.equal([received, endOf(holder)], [[], 'nameLost'])
  },
)

leaseTest('a process that gives up one of two locks still ends with the lease', async (t) => {
  const holder = await t.holderUnder(1n)
  t.lease.guard(holder)
  t.lease.unguard(holder)
  await t.sim.advance(ENDED_MS)
  assert.is(endOf(holder), 'nameLost')
})

leaseTest('a node that stops ends its holders before it revokes their lease', async (t) => {
  const holder = await t.holderUnder(1n)
  void t.lease.close()
  assert.equal([endOf(holder), t.store.revocations.length], ['nameLost', 1])
})

leaseTest('a grant from the cluster that the node has left is not used', async (t) => {
  const acquired = t.request()
  t.store.observer.replaced()
  t.answerGrant(1n)
  await t.sim.advance(1)
  assert.is(t.lease.id, undefined)
  t.answerGrant(2n)
  assert.is(await acquired, 2n)
})

leaseTest('a merge voids the lease, and its holders end when it would have', async (t) => {
  const holder = await t.holderUnder(1n)
  await t.sim.advance(2000)
  t.store.observer.replaced()
  assert.is(t.lease.id, undefined)
  // The node may be the sole voter of its new cluster, which says nothing of the old one.
  t.store.indispensable = true
  await t.sim.advance(ENDED_MS - 2000)
  assert.is(endOf(holder), 'nameLost')
})

leaseTest('a new lease does not revive holders whose time ran out after a merge', async (t) => {
  const holder = await t.holderUnder(1n)
  await t.sim.advance(4000)
  t.store.observer.replaced()
  const acquired = t.request()
  t.sim.pause(t.node, 2000)
  await t.sim.advance(1500)
  t.answerGrant(2n)
  await acquired
  assert.is(endOf(holder), 'nameLost')
})

leaseTest(
  "a lease that is found to have run out at a merge is not revoked in the node's new cluster",
  async (t) => {
    t.store.indispensable = true
    await t.holderUnder(1n)
    await t.sim.advance(6000)
    t.store.indispensable = false
    t.store.observer.replaced()
    await t.sim.advance(1000)
    assert.equal([t.lease.id, t.store.revocations], [undefined, []])
  },
)

test.run()
