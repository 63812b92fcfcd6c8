import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { MemberRemoval } from '../../../../dist/store/embedded/lifecycle/remove-member.js'
import { UnsafeRecovery } from '../../../../dist/store/embedded/lifecycle/unsafe-recovery.js'
import { limitOn, overSeeds, storeOf } from '../../../support/embedded-store.js'
import { MemberBench } from '../../../support/member-bench.js'
import { throughout, until } from '../../../support/until.js'

/** Asks `id` to forget `names` by force, before any leader is elected among `reachable`. */
function forceForget(id, names, reachable) {
  const bench = new MemberBench('abcde')
  bench.partition(reachable)
  const { peerTable, copy, member } = bench.nodes[id]
  for (const storePeer of peerTable.members.values()) peerTable.nodes.set(storePeer.peer, storePeer)
  for (const { status } of peerTable.withLog()) status.standing = 'leaderless'
  const lost = []
  const lifecycle = {
    recovery: new UnsafeRecovery(copy, peerTable, 1000),
    declareLost: (declared) => lost.push(...declared),
  }
  const task = new MemberRemoval({ names: [...names], force: true })
  return { refusal: task.advance(member, lifecycle), lost: lost.join('') }
}

test('only the survivor that is to rebuild takes a forced forget', () => {
  assert.equal(forceForget('a', 'cde', 'ab'), { refusal: undefined, lost: 'cde' })
  const { refusal, lost } = forceForget('b', 'cde', 'ab')
  assert.match(refusal, 'the cluster changed meanwhile')
  assert.is(lost, '')
})

test('a forced forget declares nobody lost while a majority is in reach', () => {
  assert.equal(forceForget('a', 'de', 'abc'), { refusal: undefined, lost: '' })
})

test(
  'a forced forget leads to no rebuild once the tool that asked for it is gone',
  overSeeds(1, async (sim) => {
    const [survivor, ...lost] = await sim.cluster(3)
    const { cluster } = survivor.status()
    for (const node of lost) sim.kill(node)
    const tool = await sim.startNode({ hidden: true, listen: undefined, seeds: [survivor.address] })
    await until(sim, () => storeOf(tool).diagnose().remedy)
    const names = lost.map(({ name }) => name)
    storeOf(tool)
      .forget(names, true, limitOn(tool, 20_000))
      .catch(() => {})
    await sim.advance(1000)
    sim.kill(tool)
    await throughout(sim, 20_000, () => survivor.status().cluster === cluster, { every: 500 })
  }),
)

test.run()
