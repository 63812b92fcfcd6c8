import { leaderOf, RookeryError } from 'rookery'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { contents, forceCompaction, overSeeds, storeOf } from '../../support/embedded-store.js'
import { systemProcess } from '../../support/internals.js'
import { listLeader, startInstances } from '../../support/suites/leader.js'
import { eachTickUntil, slowDown } from '../../support/ticks.js'
import { until, untilEqual } from '../../support/until.js'

const numbers = (count) => [...Array(count).keys()]

/** Has the node's commits go through `divert(send)`. */
function divertCommits(node, divert) {
  const store = storeOf(node)
  const transact = store.transact.bind(store)
  store.transact = (transaction, limit) => {
    const send = (changes) => transact({ ...transaction, ...changes }, limit)
    return transaction.apply[0]?.key.includes('/log/') ? divert(send) : send()
  }
}

/** An instance is cut off while `count` messages are broadcast, and catches up from snapshots. */
async function awayDuring(sim, count, ballast) {
  const nodes = await sim.cluster(3, { logger: false })
  const heard = new Map(nodes.map((node) => [node, []]))
  const List = listLeader([], {
    leaderHandlers: { tell: (_draft, number, self) => self.broadcast([number, ballast]) },
    fromLeader: (_state, [number], self) => heard.get(self.node).push(number),
  })
  const { leader, others } = await startInstances(sim, nodes, List)
  const away = others.find(({ node }) => node.name !== node.status().leader)
  const successor = others.find((other) => other !== away)
  const ended = away.node.run((self) => self.monitor(away.pid) && self.receive())
  ended.catch(() => {})
  await away.call('tell', 0)
  sim.partition([away.node], [leader.node, successor.node])
  await sim.advance(6000)
  for (let number = 1; number < count; number++) {
    if (number === count >> 1) leader.node.exit(leader.pid, 'kill')
    await successor.call('tell', number)
    await successor.call('add', number)
  }
  await forceCompaction(leader.node)
  sim.heal()
  return { away, ended, heard: heard.get(away.node) }
}

test(
  'an instance that catches up from a snapshot hears every broadcast, once and in order',
  overSeeds(2, async (sim) => {
    const { away, heard } = await awayDuring(sim, 130, '')
    await away.call('tell', 130)
    await untilEqual(sim, () => heard, numbers(131))
    const log = Object.keys(await contents(away.node, 'state/'))
    assert.ok(log.length < 131 + 100, 'the other commits have left the log')
  }),
)

test(
  'an instance that is too far behind to hear every broadcast ends, and hears none out of order',
  overSeeds(1, async (sim) => {
    const { ended, heard } = await awayDuring(sim, 30, 'x'.repeat(500_000))
    const { reason } = await ended
    assert.equal([reason.code, heard], ['overloaded', [0]])
    assert.match(reason.message, 'broadcasts behind')
  }),
)

test(
  'two commits are under way at once, and keep their order whichever the store takes first',
  overSeeds(5, async (sim) => {
    const [node] = await sim.cluster(1)
    const List = listLeader()
    const pid = await node.start(List)
    const worker = await node.start(List, { role: 'worker' })
    let underWay = 0
    let most = 0
    divertCommits(node, async (send) => {
      most = Math.max(most, ++underWay)
      await node.sleep(sim.random() * 30)
      const outcome = await send().finally(() => underWay--)
      if (sim.random() < 0.1) throw new RookeryError('unknownOutcome', 'the answer was lost')
      return outcome
    })
    const calls = []
    for (const number of numbers(300)) {
      calls.push(node.call(pid, 'add', number).then((length) => length - 1))
      await sim.advance(15)
    }
    assert.equal([await Promise.all(calls), most], [numbers(300), 2])
    await untilEqual(sim, () => node.call(worker, 'copy'), { items: numbers(300) })
  }),
)

test(
  'a deposed leader keeps nothing of its lost commits, though its successor makes one just like them',
  overSeeds(2, async (sim) => {
    const nodes = await sim.cluster(3, { logger: false })
    const List = listLeader([], {
      leaderInfo: (draft, fields) => void Object.assign(draft, fields),
    })
    const { leader, others } = await startInstances(sim, nodes, List)
    const assign = async ({ node, pid }, ...changes) => {
      for (const fields of changes) {
        node.send(pid, fields)
        await sim.advance(100)
      }
    }
    await leader.call('add', 0)
    sim.partition(
      [leader.node],
      others.map(({ node }) => node),
    )
    await assign(leader, { first: 'lost' }, { second: true })
    await others[0].call('all')
    const successor = others.find(({ node }) => node.name === leaderOf(others[0].node, 'list'))
    await assign(successor, { first: 'kept' }, { second: true })
    sim.heal()
    await leader.call('all')
    assert.equal(await leader.call('copy'), { items: [0], first: 'kept', second: true })
  }),
)

test(
  'a try that reaches the store after its commit has left the log holds up no later commit',
  overSeeds(1, async (sim) => {
    const [node] = await sim.cluster(1, { logger: false })
    const pid = await node.start(listLeader())
    const tries = []
    divertCommits(node, (send) => tries.push(send) && send())
    const hasSnapshot = async () => 'state/"list"/snapshot' in (await contents(node, 'state/'))
    while (!(await hasSnapshot())) {
      await node.call(pid, 'add', 'early')
      await sim.advance(20)
    }
    const { length } = tries
    assert.ok((await tries.at(-2)()).applied)
    assert.is(await node.call(pid, 'add', 'late'), length + 1)
  }),
)

for (const [part, spoil] of Object.entries({
  'log writer': (node) =>
    divertCommits(node, (send) => send({ when: [{ key: '-', revision: 1n }] })),
  'client session': (node) => node.exit(systemProcess(node, 'list client session').pid, 'kill'),
})) {
  test(
    `an instance whose ${part} fails ends, and does not hang`,
    overSeeds(1, async (sim) => {
      const node = await sim.startNode({ logger: false })
      const pid = await node.start(listLeader())
      await node.call(pid, 'add', 1)
      await spoil(node)
      node.cast(pid, 'add', 2)
      await until(sim, () => !node.isAlive(pid), { within: 100 })
    }),
  )
}

test(
  'a new copy applies the log over many ticks, and each state on the way is a committed one',
  overSeeds(1, async (sim) => {
    const [first, second] = await sim.cluster(2)
    const List = listLeader()
    const leader = await first.start(List)
    for (const number of numbers(40)) await first.call(leader, 'add', number)
    slowDown(second)
    const copy = await second.start(List)
    const seen = []
    await eachTickUntil(second, second.call(copy, 'add', 40), () => {
      if (seen.length < 1000) seen.push(second.call(copy, 'copy'))
    })
    const lengths = new Set()
    for (const { items } of await Promise.all(seen)) {
      assert.equal(items, numbers(items.length))
      lengths.add(items.length)
    }
    assert.ok(lengths.size > 5, `the copy went through ${lengths.size} states`)
  }),
)

test.run()
