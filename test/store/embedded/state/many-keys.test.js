// The embedded store's work on all of its keys takes many ticks, and no reader sees a part of it.

import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { StoreState } from '../../../../dist/store/embedded/state/state.js'
import {
  contents,
  limitOn,
  overSeeds,
  put,
  storeOf,
  untilLed,
} from '../../../support/embedded-store.js'
import { systemProcess } from '../../../support/internals.js'
import { eachTickUntil, slowDown, tickCounter } from '../../../support/ticks.js'
import { until, untilEqual } from '../../../support/until.js'

const KEYS = 6400
const MIB = 2 ** 20

/** Resolves with a new lease that has `KEYS` keys. */
async function fill(node, value = Buffer.of(1)) {
  const store = storeOf(node)
  const { id: lease } = await store.grant(600_000, limitOn(node))
  const writes = Array.from({ length: KEYS / 128 }, (_, first) => {
    const apply = Array.from({ length: 128 }, (_, index) => {
      return { type: 'put', key: `k/${lease}/${first}/${index}`, value, lease }
    })
    return store.transact({ when: [], apply }, limitOn(node))
  })
  await Promise.all(writes)
  return lease
}

async function stateOf(node) {
  const { list } = StoreState.prototype
  let state
  StoreState.prototype.list = function (prefix) {
    state = this
    return list.call(this, prefix)
  }
  await countKeys(node).finally(() => Object.assign(StoreState.prototype, { list }))
  return state
}

const countKeys = async (node) => Object.keys(await contents(node, 'k/')).length

test(
  "a lease's keys are deleted over many ticks, and reads and watches see all go at once",
  overSeeds(1, async (sim) => {
    const node = await sim.startNode({ listen: undefined })
    const store = storeOf(node)
    const lease = await fill(node)
    const state = await stateOf(node)
    const told = []
    const { revision } = await store.list('k/', limitOn(node))
    store.watch('k/', revision, {
      changed: (at, changes) => told.push([at - revision, changes.length]),
      lost: () => told.push('lost'),
    })
    slowDown(node)
    const sizes = new Set()
    const listings = []
    const writes = Promise.all([store.revoke(lease, limitOn(node)), put(node, 'k/after', 'v')])
    await eachTickUntil(node, writes, () => {
      if (!sizes.has(state.bytes)) listings.push(countKeys(node))
      sizes.add(state.bytes)
    })
    assert.ok(sizes.size > 5, `the keys went in ${sizes.size - 1} turns`)
    const partial = (await Promise.all(listings)).filter((count) => count !== KEYS && count !== 1)
    assert.equal(partial, [])
    await untilEqual(sim, () => told, [
      [1n, KEYS],
      [2n, 1],
    ])
  }),
)

test(
  'a read that waits for one revocation does not see a part of the next',
  overSeeds(1, async (sim) => {
    const node = await sim.startNode({ listen: undefined })
    const revoke = (lease) => storeOf(node).revoke(lease, limitOn(node))
    const nextTick = () => new Promise((resolve) => node.runtime.env.clock.setImmediate(resolve))
    const [first, second] = [await fill(node), await fill(node)]
    const state = await stateOf(node)
    slowDown(node)
    const revoked = revoke(first)
    while (state.leases.has(first)) await nextTick()
    const count = countKeys(node)
    for (let turns = 0; turns < 5; turns++) await nextTick()
    await Promise.all([revoked, revoke(second)])
    assert.is((await count) % KEYS, 0)
  }),
)

test(
  'no snapshot for the disk is taken in the middle of a revocation',
  overSeeds(1, async (sim) => {
    const node = await sim.startNode({ listen: undefined, dataDir: 'data' })
    const lease = await fill(node)
    for (let count = 0; count < 7; count++) await put(node, 'large', Buffer.alloc(MIB))
    slowDown(node)
    sim.disk(node, { delay: [0, 0] })
    const revoked = storeOf(node).revoke(lease, limitOn(node))
    await Promise.all([revoked, put(node, 'large', Buffer.alloc(MIB))])
    await sim.advance(1000)
    assert.is(await countKeys(await sim.restart(node)), 0)
  }),
)

test(
  'no snapshot for a new member is taken in the middle of a revocation',
  overSeeds(1, async (sim) => {
    const node = await sim.startNode()
    const lease = await fill(node)
    slowDown(node)
    sim.network({ delay: [0, 0] })
    const revoked = node.run(async (self) => {
      self.monitorNodes()
      await self.receive()
      await storeOf(node).revoke(lease, limitOn(node))
    })
    const joiner = await sim.startNode({ seeds: [node.address] })
    await revoked
    await untilLed(sim, [node, joiner])
    assert.is(await countKeys(joiner), 0)
  }),
)

test(
  'a listing takes many ticks, and a watch can begin at its revision whatever was written meanwhile',
  overSeeds(1, async (sim) => {
    const node = await sim.startNode({ listen: undefined })
    const store = storeOf(node)
    await fill(node)
    slowDown(node)
    const examined = tickCounter(node)
    let writes
    const prefix = {
      toString() {
        examined.count()
        writes ??= Array.from({ length: 6 }, () => put(node, 'k/large', Buffer.alloc(MIB)))
        return 'k/'
      },
    }
    const { revision, entries } = await store.list(prefix, limitOn(node))
    const told = []
    store.watch('k/', revision, {
      changed: () => told.push('changed'),
      lost: () => told.push('lost'),
    })
    await Promise.all(writes)
    assert.is(entries.length, KEYS)
    assert.ok(examined.most < KEYS / 10, `${examined.most} keys were examined in one tick`)
    await untilEqual(sim, () => told, new Array(6).fill('changed'))
  }),
)

test(
  'a backlog of entries with slow watchers is applied over many ticks',
  overSeeds(1, async (sim) => {
    const [writer, , late] = await sim.cluster(3)
    const told = tickCounter(late)
    const { revision } = await storeOf(late).list('k/', limitOn(late))
    storeOf(late).watch('k/', revision, { changed: () => told.count(), lost() {} })
    sim.partition([late], ['n1', 'n2'])
    await until(sim, () => late.nodes().length === 0 && writer.nodes().length === 1)
    for (let index = 0; index < 100; index++) await put(writer, `k/${index}`, 'v')
    slowDown(late)
    sim.heal()
    await until(sim, () => told.total === 100)
    assert.ok(told.most <= 20, `${told.most} entries were applied in one tick`)
  }),
)

test(
  'a stored snapshot is read over many ticks',
  overSeeds(1, async (sim) => {
    const node = await sim.startNode({ listen: undefined, dataDir: 'data' })
    await fill(node, Buffer.alloc(2000))
    await sim.advance(1000)
    slowDown(node)
    const loaded = tickCounter(node)
    const { load } = StoreState.prototype
    StoreState.prototype.load = function (entry) {
      loaded.count()
      load.call(this, entry)
    }
    const driver = systemProcess(node, 'store')
    driver.crash(new Error('to make it read its files again'))
    const count = await countKeys(node).finally(() => Object.assign(StoreState.prototype, { load }))
    assert.is(count, KEYS)
    assert.ok(loaded.total >= KEYS && loaded.most < KEYS / 4, `${loaded.most} keys in one tick`)
  }),
)

test.run()
