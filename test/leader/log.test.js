import { RookeryError } from 'rookery'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { contents, overSeeds, put, storeOf } from '../support/embedded-store.js'
import { listLeader, startInstances } from '../support/leader-suite.js'
import { until, untilEqual } from '../support/until.js'

const numbers = (count) => [...Array(count).keys()]

/** Has the node's commits go through `divert(send)`. */
function divertCommits(node, divert) {
  const store = storeOf(node)
  const transact = store.transact.bind(store)
  store.transact = (transaction, limit) => {
    const send = () => transact(transaction, limit)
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
  for (let left = 10; left > 0; left--) await put(leader.node, 'ballast', new Uint8Array(1e6))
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
  'an instance that is too far behind to hear every broadcast ends, and hears none out of turn',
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

for (const [part, spoil] of Object.entries({
  journal: (node) => put(node, 'state/"list"/gate/2', new Uint8Array()),
  courier: (node) =>
    node.exit(
      [...node.runtime.actors.items()].find(({ label }) => label === 'list courier').pid,
      'kill',
    ),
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

test.run()
