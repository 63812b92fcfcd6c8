import { registry } from 'rookery'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { limitOn, overSeeds } from '../support/embedded-store.js'
import { expireLease, leaseOf } from '../support/internals.js'
import { listLeader } from '../support/suites/leader.js'
import { slowDown, tickCounter } from '../support/ticks.js'
import { until, untilEqual } from '../support/until.js'

test(
  'a great many holders are ended over many ticks, and none acts once the lease is lost',
  overSeeds(1, async (sim) => {
    const node = await sim.startNode({ listen: undefined, logger: false })
    const lease = leaseOf(node)
    const ended = tickCounter(node)
    const holders = []
    for (let id = 0; id < 3000; id++) {
      node.spawn(async (self) => {
        await registry.reg(self, ['n', 'g', id])
        self.addExitHook({ onExit: () => ended.count() })
        holders.push(self)
        await self.receive()
      })
    }
    await until(sim, () => holders.length === 3000)
    let term
    const elected = (_draft, self) => {
      term = self.term.signal
    }
    await node.start(listLeader([], { elected }))
    await until(sim, () => term)
    const [signalled, waiting] = holders.slice(-2)
    const { signal } = signalled
    slowDown(node)
    expireLease(node)
    assert.equal([signal.aborted, term.aborted], [true, true])
    await lease.acquire(limitOn(node))
    assert.is(waiting.ending, undefined)
    assert.equal([waiting.isLive(), waiting.ending.reason], [false, 'nameLost'])
    await until(sim, () => ended.total === 3000)
    assert.ok(ended.most < 1100, `${ended.most} holders were ended in one tick`)
  }),
)

test(
  'a holder that has yet to be ended does not go on after a wait that is answered',
  overSeeds(1, async (sim) => {
    const node = await sim.startNode({ listen: undefined, logger: false })
    const go = ['n', 'l', 'go']
    const outcomes = { waiting: 0, resumed: 0, stopped: 0 }
    for (let id = 0; id < 1100; id++) {
      node.spawn(async (self) => {
        await registry.reg(self, ['n', 'g', id])
        outcomes.waiting++
        const outcome = await registry.waitFor(self, go).then(
          () => 'resumed',
          ({ code }) => code,
        )
        outcomes[outcome]++
      })
    }
    await until(sim, () => outcomes.waiting === 1100)
    const last = await node.run(async (self) => {
      const ready = new Promise((resolve) => {
        self.spawn(async (holder) => {
          await registry.reg(holder, ['n', 'g', 'last'])
          resolve(holder)
          await holder.sleep(60_000)
        })
      })
      const holder = await ready
      const received = holder.receive(0).catch(({ code }) => code)
      expireLease(node)
      await registry.reg(self, go)
      return received
    })
    assert.is(last, 'stopped')
    await untilEqual(sim, () => outcomes, { waiting: 1100, resumed: 0, stopped: 1100 })
  }),
)

test(
  'where gives none of a great many holders that have lost their lease',
  overSeeds(1, async (sim) => {
    const node = await sim.startNode({ listen: undefined, logger: false })
    const lease = leaseOf(node)
    const online = ['p', 'g', 'online']
    await lease.acquire(limitOn(node))
    for (let id = 0; id < 20_000; id++) {
      node.spawn(async (self) => {
        lease.guard(self)
        await registry.reg(self, online)
        await self.receive()
      })
    }
    await until(sim, () => registry.lookupPids(node, online).length === 20_000)
    expireLease(node)
    assert.is(registry.where(node, online), undefined)
  }),
)

test.run()
