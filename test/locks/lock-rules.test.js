// Each test provokes the schedule in which one safety rule of locks.ts or standbys.ts decides.

import assert from 'node:assert/strict'
import { registry } from 'rookery'
import { test } from 'uvu'
import { Standbys } from '../../dist/locks/standbys.js'
import { limitOn, overSeeds, storeOf } from '../support/embedded-store.js'
import { deleteKey, holdUp, lostAnswer } from '../support/held-writes.js'
import { coordinationOf, stallWatch } from '../support/internals.js'
import { contender, holderOn } from '../support/suites/locks.js'
import { until } from '../support/until.js'

const STORE_KEY = 'names/held/"x"'
const NO_VALUE = new Uint8Array()

const shows = (node, holder) => holderOn(node)?.toString() === holder?.name

/** `body` gets a process on each of three nodes. */
const rule = (title, body) =>
  test(
    title,
    overSeeds(1, async (sim) => {
      const nodes = await sim.cluster(3, { logger: false })
      await body(sim, ...nodes.map((node) => contender(node)))
    }),
  )

rule('a registration is not refused by a stale copy of the store', async (sim, holder, next) => {
  await holder.acquire()
  await until(sim, () => shows(next.node, holder))
  stallWatch(next.node, 'names')
  await holder.release()
  assert.ok(await next.acquire())
})

rule(
  'a registration is not refused by an answer that is older than it',
  async (_, holder, early) => {
    await holder.acquire()
    stallWatch(early.node, 'names')
    const held = holdUp(early.node, STORE_KEY, 'answer')
    const refused = early.acquire()
    const letGo = await held
    await holder.release()
    const late = contender(early.node).acquire()
    letGo()
    assert.deepEqual([await refused, await late], [false, true])
  },
)

rule(
  'a late successor does not take the name from a later holder',
  async (sim, giver, successor, third) => {
    await giver.acquire()
    const held = holdUp(successor.node, STORE_KEY, 'write')
    giver.giveAway(successor.pid).catch(() => {})
    const letGo = await held
    giver.node.exit(giver.pid, 'kill')
    await until(sim, () => third.acquire())
    letGo()
    await sim.advance(1000)
    assert.ok(shows(successor.node, third) && third.ended() === undefined)
  },
)

rule(
  'a registration whose entry is replaced before its answer comes loses',
  async (sim, slow, rival) => {
    const held = holdUp(slow.node, STORE_KEY, 'answer')
    const acquired = slow.acquire()
    const letGo = await held
    await deleteKey(rival.node, STORE_KEY)
    assert.ok(await rival.acquire())
    await until(sim, () => shows(slow.node, rival))
    letGo()
    assert.equal(await acquired, false)
  },
)

rule('a registration whose lease ends before its answer comes loses', async (sim, slow, rival) => {
  stallWatch(slow.node, 'names')
  const held = holdUp(slow.node, STORE_KEY, 'answer')
  const acquired = slow.acquire()
  const letGo = await held
  const { lease } = coordinationOf(slow.node)
  lease.expired(lease.id)
  await until(sim, () => rival.acquire())
  letGo()
  assert.equal(await acquired, false)
})

rule('a standby that ends before its answer comes leaves the name free', async (sim, one, next) => {
  const held = holdUp(one.node, STORE_KEY, 'answer')
  one.standby().catch(() => {})
  const letGo = await held
  one.node.exit(one.pid, 'kill')
  letGo()
  await until(sim, () => next.acquire())
})

rule(
  'a registration that is aborted before its answer comes leaves the name free',
  async (sim, one, next) => {
    const controller = new AbortController()
    const limit = { ...limitOn(one.node), signal: controller.signal }
    const held = holdUp(one.node, STORE_KEY, 'answer')
    const acquired = coordinationOf(one.node).names.tryAcquire(
      one.pid.actor,
      '"x"',
      NO_VALUE,
      limit,
    )
    const letGo = await held
    controller.abort()
    letGo()
    await assert.rejects(acquired)
    await until(sim, () => next.acquire())
  },
)

rule("a process cannot change a name of its node's other processes", async (_, holder) => {
  const neighbour = contender(holder.node)
  await holder.acquire()
  await assert.rejects(neighbour.update(1), { code: 'notFound' })
  assert.deepEqual(
    [await neighbour.release(), await neighbour.giveAway(neighbour.pid)],
    [false, false],
  )
  assert.ok(shows(holder.node, holder))
})

rule('only the holder gets a fence, which fails once it has let go', async (_, holder) => {
  const { names, store } = coordinationOf(holder.node)
  const holds = async (fence) =>
    (await store.transact({ when: [fence], apply: [] }, limitOn(holder.node))).applied
  await holder.acquire()
  const fence = names.fence(holder.pid.actor, '"x"')
  assert.equal(names.fence(contender(holder.node).pid.actor, '"x"'), undefined)
  assert.ok(await holds(fence))
  await holder.release()
  await holder.acquire()
  assert.ok(!(await holds(fence)))
})

rule('a holder whose release may have applied holds the name no more', async (_, holder) => {
  await holder.acquire()
  stallWatch(holder.node, 'names')
  storeOf(holder.node).transact = () => Promise.reject(lostAnswer())
  await assert.rejects(holder.release(), { code: 'unknownOutcome' })
  assert.ok(shows(holder.node, undefined))
})

rule('until waits for the next holder, or until its deadline', async (_, holder, other) => {
  const { names } = coordinationOf(other.node)
  const isHeld = () => names.holder('"x"') !== undefined
  assert.equal(await names.until('"x"', limitOn(other.node, 100), isHeld), false)
  const changed = names.until('"x"', limitOn(other.node), isHeld)
  await holder.acquire()
  assert.ok((await changed) && shows(other.node, holder))
})

rule('an orphan is deleted although the first tries fail', async (sim, holder, next) => {
  await holder.acquire()
  const store = storeOf(holder.node)
  store.transact = () => Promise.reject(lostAnswer())
  holder.node.exit(holder.pid, 'kill')
  await sim.advance(12_000)
  const { names } = coordinationOf(next.node)
  assert.equal(names.holder('"x"').pid.toString(), holder.name)
  delete store.transact
  await until(sim, () => names.holder('"x"') === undefined, { within: 500 })
})

rule('a holder whose entry leaves the store ends', async (sim, holder, other) => {
  await holder.acquire()
  await deleteKey(other.node, STORE_KEY)
  await until(sim, () => holder.ended() === 'nameLost')
})

rule('a registration under a lease that the store has ended takes a new lease', async (_, one) => {
  await one.acquire()
  await one.release()
  const { lease, store } = coordinationOf(one.node)
  const { id } = lease
  lease.fire = () => {}
  await store.revoke(id, limitOn(one.node))
  assert.ok((await one.acquire()) && lease.id !== id)
})

rule('a standby takes a new ticket when its lease is lost', async (sim, holder, standby) => {
  const { lease, store } = coordinationOf(standby.node)
  const hasTicket = async () => {
    const { entries } = await store.list('names/queue/', limitOn(standby.node))
    return entries.some((ticket) => ticket.lease === lease.id)
  }
  await holder.acquire()
  standby.standby().catch(() => {})
  await until(sim, hasTicket)
  await until(sim, () => coordinationOf(standby.node).names.hasStandby('"x"'))
  stallWatch(standby.node, 'names')
  lease.expired(lease.id)
  await until(sim, hasTicket)
})

rule('tickets of one transaction keep their order, however they are listed', async (sim, first) => {
  const { runtime } = first.node
  const tickets = []
  const cache = { get() {}, compareAndSwap: (ticket) => new Promise(() => tickets.push(ticket)) }
  const standbys = new Standbys(runtime, cache, coordinationOf(first.node).lease, 'queue/')
  for (const { pid } of [first, contender(first.node)]) standbys.add(pid.actor, 'x', NO_VALUE)
  await until(sim, () => tickets.length === 2)
  for (const key of tickets.sort().reverse())
    standbys.changed(key, { key, value: 'x', created: 1n })
  assert.ok(standbys.next('x').actor === first.pid.actor)
})

test(
  'a value that is set during a merge is not written without a lease',
  overSeeds(1, async (sim) => {
    const nodes = [await sim.startNode({ logger: false }), await sim.startNode({ logger: false })]
    const holders = nodes.map((node) => contender(node))
    await Promise.all(holders.map((holder) => holder.acquire()))
    const held = nodes.map((node) => holdUp(node, STORE_KEY, 'answer'))
    const updates = holders.map((holder) => holder.update('new').catch(({ code }) => code))
    const releases = await Promise.all(held)
    await nodes[0].connect(nodes[1].address)
    await sim.advance(100)
    for (const letGo of releases) letGo()
    assert.deepEqual((await Promise.all(updates)).sort(), ['unknownOutcome', undefined])
    await until(sim, () => holders.some((holder) => holder.ended() === 'nameConflict'))
    const { entries } = await storeOf(nodes[0]).list(STORE_KEY, limitOn(nodes[0]))
    assert.ok(entries[0].lease !== undefined && registry.getValue(nodes[0], ['n', 'g', 'x']))
  }),
)

test(
  'a leadership ends at once when the store is replaced',
  overSeeds(1, async (sim) => {
    const nodes = [await sim.startNode({ logger: false }), await sim.startNode({ logger: false })]
    const holders = nodes.map((node) => contender(node))
    for (const { node, pid } of holders) {
      await coordinationOf(node).leaders.tryAcquire(pid.actor, node.name, NO_VALUE, limitOn(node))
    }
    await nodes[0].connect(nodes[1].address)
    assert.deepEqual(holders.map((holder) => holder.ended()).sort(), ['nameLost', undefined])
  }),
)

test(
  "a node does not take its earlier run's lock for its own",
  overSeeds(1, async (sim) => {
    const nodes = await sim.cluster(3, { lease: 60_000, logger: false })
    const holder = contender(nodes[0])
    await holder.acquire()
    sim.crash(nodes[0])
    const again = await sim.restart(nodes[0], { wipe: true })
    await again.ready({ timeout: 20_000 })
    assert.equal(await contender(again).acquire(), false)
  }),
)

test.run()
