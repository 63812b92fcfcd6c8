import { nextId } from 'rookery/ids'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { BLOCK_IDS, blockAfter } from '../../../dist/apps/ids/block.js'
import { limitOn, put, storeOf } from '../../support/embedded-store.js'
import { onCluster, overSeeds } from '../../support/on-cluster.js'
import { rejection } from '../../support/on-node.js'
import { assertRising, idsSuite, takeIds } from '../../support/suites/ids.js'

idsSuite(test, onCluster)

test(
  'no id repeats when an idle leader dies, or every node does',
  overSeeds(10, async (sim) => {
    let nodes = await sim.cluster(3)
    const ids = await takeIds(nodes[0], 50)
    await sim.advance(10_000)
    sim.crash(nodes[0])
    ids.push(...(await takeIds(nodes[1], 50)))
    for (const node of nodes.slice(1)) sim.crash(node)
    nodes = await Promise.all(nodes.map((node) => sim.restart(node)))
    assertRising([...ids, ...(await takeIds(nodes[2], 50))])
  }),
)

test(
  'ids go on across the end of a block',
  overSeeds(1, async (sim) => {
    const [leader, other] = await sim.cluster(2)
    const first = await nextId(leader)
    for (let count = 0; count < BLOCK_IDS - 10; count++) await nextId(leader)
    const ids = await takeIds(other, 20)
    assertRising(ids)
    assert.is(ids.at(-1), first + BigInt(BLOCK_IDS + 10))
  }),
)

test(
  'a leader that was paused past its lease issues nothing from its block',
  overSeeds(5, async (sim) => {
    const [leader, other] = await sim.cluster(3, { logger: false })
    await nextId(leader)
    const late = leader.run((self) => self.sleep(1).then(() => nextId(self)))
    await sim.advance(0)
    sim.pause(leader, 10_000)
    assertRising([await nextId(other), await late])
  }),
)

test(
  'a node that cannot reach the leader still gets ids',
  overSeeds(5, async (sim) => {
    const nodes = await sim.cluster(3)
    const middle = nodes.find((node) => node.name === node.status().leader)
    const [one, other] = nodes.filter((node) => node !== middle)
    const ids = [await nextId(one)]
    sim.partition([one, middle], [middle, other])
    for (const node of [other, one, middle, other]) ids.push(await nextId(node))
    assertRising(ids)
  }),
)

test(
  'no id repeats after a rebuild from a survivor that missed every block',
  overSeeds(3, async (sim) => {
    const [survivor, ...lost] = await sim.cluster(3, { logger: false })
    sim.partition([survivor], lost)
    const ids = [await nextId(lost[0]), await nextId(lost[1])]
    for (const node of lost) sim.kill(node)
    await sim.advance(10_000)
    const names = lost.map(({ name }) => name)
    await storeOf(survivor).forget(names, true, limitOn(survivor, 20_000))
    assertRising([...ids, await nextId(survivor)])
  }),
)

test(
  'a cluster that keeps nothing on disk refuses ids',
  overSeeds(1, async (sim) => {
    const error = await rejection(nextId(await sim.startNode()))
    assert.is(error.code, 'refused')
    assert.match(error.message, 'dataDir')
  }),
)

test('in a new generation, ids start beyond the blocks that the store may have lost', () => {
  const known = blockAfter(1, undefined, 0)
  const missed = blockAfter(1, blockAfter(1, known, 0), 0)
  const rebuilt = blockAfter(1, known, 1)
  assertRising([missed.last, rebuilt.first, blockAfter(1, rebuilt, 1).last])
  assertRising([blockAfter(1, rebuilt, 1).last, blockAfter(1, known, 2).first])
  assert.is(blockAfter(1, rebuilt, 1).first, rebuilt.last + 1n)
  assert.throws(() => blockAfter(1, known, 2048), /no ids left/)
})

test(
  'a block that cannot be read is an error, and no timeout',
  overSeeds(1, async (sim) => {
    const [node] = await sim.cluster(1)
    await put(node, 'ids/1', Buffer.from('{"first":'))
    assert.match((await rejection(nextId(node))).message, 'JSON')
  }),
)

test.run()
