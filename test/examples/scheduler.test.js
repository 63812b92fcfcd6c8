import { groups, leaderOf } from 'rookery'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { Scheduler } from '../../build/examples/scheduler/app.js'
import { overSeeds } from '../support/on-cluster.js'
import { rejection } from '../support/on-node.js'
import { until } from '../support/until.js'

test(
  'a job fires on one node of three, outlasts its death, and no run fires twice',
  overSeeds(5, async (sim) => {
    const nodes = await sim.cluster(3)
    await Promise.all(nodes.map((node) => node.start(Scheduler)))
    await until(sim, () => nodes.every((node) => groups.closest(node, 'scheduler')))
    const leader = nodes.find((node) => node.name === leaderOf(node, 'scheduler'))
    const other = nodes.find((node) => node !== leader)
    const call = (...rest) => other.call(groups.closest(other, 'scheduler'), ...rest)
    const fired = []
    other.spawn(async (self) => {
      groups.join(self, 'jobs')
      for await (const message of self) fired.push(message)
    })
    assert.match((await rejection(call('add', { job: 'report' }))).message, 'everyMs')
    await call('add', { job: 'report', everyMs: 100 })
    await sim.advance(1000 + sim.random() * 100)
    sim.kill(leader)
    await until(sim, () => fired.length >= 20)
    assert.equal(
      [...new Set(fired.map(({ node }) => node))],
      [leader.name, leaderOf(other, 'scheduler')],
    )
    assert.ok(fired.every(({ run }, index) => index === 0 || run > fired[index - 1].run))

    assert.is(await call('remove', 'report'), true)
    const count = fired.length
    await sim.advance(1000)
    assert.is(fired.length, count)
  }),
)

test(
  'a job of several minutes fires when it is due, and not at an alarm on the way',
  overSeeds(1, async (sim) => {
    const [node] = await sim.cluster(1)
    const scheduler = await node.start(Scheduler)
    const runs = async () => (await node.call(scheduler, 'list')).get('digest').runs
    await node.call(scheduler, 'add', { job: 'digest', everyMs: 150_000 })
    await sim.advance(149_000)
    assert.is(await runs(), 0)
    await sim.advance(2000)
    assert.is(await runs(), 1)
  }),
)

test.run()
