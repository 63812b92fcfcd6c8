import { defer, defineServer, fail, RookeryError, registry } from 'rookery'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { forceCompaction } from '../../support/embedded-store.js'
import { overSeeds } from '../../support/on-cluster.js'
import { listLeader, startInstances } from '../../support/suites/leader.js'
import { until, untilEqual } from '../../support/until.js'

const codeOf = (call) => call.catch(({ code }) => code)

/** Leaves a node that is away no way to catch up but by snapshots, the store's and the leader's. */
async function forceSnapshots({ node, call }) {
  for (let count = 0; count < 110; count++) await call('count')
  await forceCompaction(node)
}

/** Cuts an instance off after the leader has got one of its calls, and before it has got the next. */
async function catchUpAfter(sim, result) {
  const nodes = await sim.cluster(3, { logger: false })
  let cut
  const leaderHandlers = {
    count: (draft) => ++draft.count,
    cut(draft, result) {
      cut()
      draft.items.push('cut')
      return result
    },
  }
  const List = listLeader([], { initial: { items: [], count: 0 }, leaderHandlers })
  const { leader, others } = await startInstances(sim, nodes, List)
  const away = others.find(({ node }) => node.name !== node.status().leader)
  const timeout = 100_000
  let unseen
  cut = () => {
    sim.partition(
      [away.node],
      nodes.filter((node) => node !== away.node),
    )
    unseen = codeOf(away.call('add', 'unseen', { timeout }))
  }
  const applied = codeOf(away.call('cut', result, { timeout }))
  await sim.advance(6000)
  await forceSnapshots(leader)
  sim.heal()
  return { outcomes: [await applied, await unseen], items: await away.call('all') }
}

test(
  'an instance that catches up from a snapshot answers its applied calls, and retries the rest',
  overSeeds(2, async (sim) => {
    assert.equal(await catchUpAfter(sim, 'result'), {
      outcomes: ['result', 2],
      items: ['cut', 'unseen'],
    })
  }),
)

test(
  'a call whose result is too large for a snapshot is unknown, and is not applied again',
  overSeeds(1, async (sim) => {
    const { outcomes, items } = await catchUpAfter(sim, 'x'.repeat(500_000))
    assert.equal([outcomes, items], [['unknownOutcome', 'unknownOutcome'], ['cut']])
  }),
)

test(
  'a call that its handler fails changes and sends nothing, and takes nothing else with it',
  overSeeds(1, async (sim) => {
    const heard = []
    const leaderHandlers = {
      tell: (_draft, _, self) => defer(self.sleep(50).then(() => self.broadcast('meanwhile'))),
      async refuse(draft, _, self) {
        draft.items.push('refused')
        self.send(self.pid, 'sent')
        await self.sleep(100)
        self.broadcast('refused')
        return fail(new RookeryError('taken', 'no'))
      },
    }
    const note = (_state, message) => heard.push(message)
    const node = await sim.startNode()
    const pid = await node.start(listLeader([], { leaderHandlers, fromLeader: note, info: note }))
    const told = node.call(pid, 'tell')
    assert.is(await codeOf(node.call(pid, 'refuse')), 'taken')
    await told
    await node.call(pid, 'add', 'kept')
    assert.equal([await node.call(pid, 'all'), heard], [['kept'], ['meanwhile']])
  }),
)

/** A worker on one node, with no candidate anywhere yet, and the node that calls it. */
async function remoteWorker(sim) {
  const [caller, host] = await sim.cluster(3)
  const List = listLeader()
  await host.start(List, { role: 'worker' }, { name: ['n', 'g', 'list'] })
  await caller.ready()
  const call = (...rest) => caller.call(['n', 'g', 'list'], ...rest)
  return { call, elect: () => host.start(List) }
}

for (const [timeout, ms] of [
  [undefined, 14_000],
  [60_000, 59_000],
]) {
  test(
    `a call to an instance on another node is retried for ${timeout ? 'its timeout' : 'three leases'}`,
    overSeeds(1, async (sim) => {
      const { call, elect } = await remoteWorker(sim)
      const adding = codeOf(call('add', 'late', { timeout }))
      await sim.advance(ms)
      await elect()
      assert.is(await adding, 1)
    }),
  )
}

test(
  'a call to an instance on another node is not retried once its caller has given up',
  overSeeds(1, async (sim) => {
    const { call, elect } = await remoteWorker(sim)
    assert.is(await codeOf(call('add', 'given up', { timeout: 1000 })), 'unknownOutcome')
    await sim.advance(1000)
    await elect()
    assert.equal(await call('all'), [])
  }),
)

test(
  'a snapshot of the largest state is written under the longest name',
  overSeeds(1, async (sim) => {
    const node = await sim.startNode({ logger: false })
    const pid = await node.start(listLeader([], { name: '鴉'.repeat(1024) }))
    await node.call(pid, 'add', 'x'.repeat(1_040_000))
    for (let count = 2; count < 130; count++) assert.is(await node.call(pid, 'add', 0), count)
  }),
)

test(
  'a leader that cannot commit takes only so many calls, and commits those afterwards',
  overSeeds(1, async (sim) => {
    const nodes = await sim.cluster(2)
    const large = new Uint8Array(1_000_000)
    const List = listLeader([], { leaderHandlers: { large: () => large } })
    const { leader } = await startInstances(sim, nodes, List)
    await sim.advance(1000)
    sim.partition([nodes[0]], [nodes[1]])
    const call = (method, arg) => codeOf(leader.call(method, arg, { timeout: 10 }))
    const outcomes = [await call('add', 'taken')]
    for (let count = 0; count < 270; count++) await call('large')
    outcomes.push(await call('add', 'refused'))
    assert.equal(outcomes, ['unknownOutcome', 'overloaded'])
    sim.heal()
    await untilEqual(sim, async () => (await leader.call('copy')).items, ['taken'])
    assert.is(await leader.call('add', 'later'), 2)
  }),
)

test(
  "a handler's sends and casts arrive in order over a full connection, and its leader lives on",
  overSeeds(1, async (sim) => {
    const [a, b] = await sim.cluster(3)
    const name = ['n', 'g', 'listener']
    const Listener = defineServer({
      init: () => [],
      handlers: { note: (seen, value) => void seen.push(value), seen: (seen) => seen },
      info: (seen, message) => void (typeof message === 'number' && seen.push(message)),
    })
    const listener = await b.start(Listener, undefined, { name })
    await registry.waitFor(a, name)
    const tell = (_draft, _arg, self) => {
      self.send(listener, 1)
      self.send(name, 2)
      self.cast(listener, 'note', 3)
      self.cast(name, 'note', 4)
      self.sendAfter(1, listener, 5)
    }
    const { leader } = await startInstances(sim, [a], listLeader([], { leaderHandlers: { tell } }))
    sim.cut(a, b)
    const block = new Uint8Array(16 << 20)
    const flood = () => {
      for (let sent = 0; sent < 20; sent++) a.send(listener, block)
    }
    assert.throws(flood, ({ code }) => code === 'overloaded')
    await leader.call('tell')
    await sim.advance(5)
    assert.throws(flood, ({ code }) => code === 'overloaded')
    sim.heal()
    await untilEqual(sim, () => b.call(listener, 'seen'), [1, 2, 3, 4, 5])
    assert.ok(a.isAlive(leader.pid))
  }),
)

test(
  "a successor is elected within 250 ms of a stop, also of the store's leader",
  overSeeds(5, async (sim) => {
    const events = []
    const List = listLeader(events)
    const nodes = await sim.cluster(3)
    const first = nodes.find((node) => node.name === node.status().leader)
    await startInstances(sim, [first], List)
    await startInstances(
      sim,
      nodes.filter((node) => node !== first),
      List,
    )
    await sim.advance(500 + sim.random() * 1000)
    const stopped = first.stop()
    await until(sim, () => events.length === 3, { within: 250, every: 1 })
    await stopped
  }),
)

test.run()
