// What ids promise, on either store.

import { leaderOf } from 'rookery'
import { decodeId, nextId } from 'rookery/ids'
import * as assert from 'uvu/assert'
import { rejection } from '../on-node.js'
import { until } from '../until.js'

export const takeIds = (node, count) =>
  Promise.all(Array.from({ length: count }, () => nextId(node)))

export function assertRising(ids) {
  const at = ids.findIndex((id, index) => index > 0 && id <= ids[index - 1])
  assert.is(at, -1, `${ids[at]} came after ${ids[at - 1]}`)
}

/** `onCluster` is as for the leader suite; the cluster also has `join(options)`. */
export function idsSuite(test, onCluster) {
  const promise = (title, body) => test(title, onCluster(body))

  promise('ids count up from the start of their partition, whichever node asks', async (t) => {
    const ids = []
    for (const node of [...t.nodes, ...t.nodes]) ids.push(await nextId(node))
    assert.equal(
      ids,
      ids.map((_, index) => 2251799813685249n + BigInt(index)),
    )
    assert.equal(decodeId(await nextId(t.nodes[1], 4095)), { partition: 4095, counter: 1n })
  })

  promise('nodes that all ask first get different ids', async ({ nodes }) => {
    const ids = await Promise.all(nodes.map((node) => takeIds(node, 200)))
    for (const own of ids) assertRising(own)
    assert.is(new Set(ids.flat()).size, 600)
  })

  promise('a leader that stops is followed by one that starts after its block', async (t) => {
    const before = await takeIds(t.nodes[0], 10)
    await t.nodes[0].stop()
    assertRising([...before, ...(await takeIds(t.nodes[1], 10)), await nextId(t.nodes[2])])
  })

  promise('a leader that is cut off issues nothing once another does', async (t) => {
    const [first, second] = t.nodes
    const before = await nextId(first)
    t.isolate(first)
    await until(t.time, () => leaderOf(second, 'rookery/ids/1') !== first.name)
    const after = await nextId(second)
    // It may still be passed on to the new leader, but must not come from the old block.
    const late = await nextId(first, 1, { timeout: 300 }).catch((error) => error.code)
    assert.ok(late === 'noQuorum' || late > after)
    t.heal()
    assertRising([before, after, await nextId(first)])
  })

  promise('hidden nodes get ids, and do not keep the partition', async (t) => {
    const tools = [await t.join({ hidden: true }), await t.join({ hidden: true })]
    const ids = [await nextId(tools[0]), await nextId(tools[1])]
    await until(t.time, () => leaderOf(t.nodes[0], 'rookery/ids/1') === undefined)
    assertRising([...ids, await nextId(t.nodes[0]), await nextId(tools[0])])
  })

  promise('a wrong partition or id is refused', async ({ nodes: [node] }) => {
    for (const partition of [0, 4096, 1.5, '1', null]) {
      assert.is((await rejection(nextId(node, partition))).code, 'badArgument')
    }
    for (const id of [1n, -1n, 2n ** 63n, 2251799813685249]) {
      assert.throws(() => decodeId(id), /id must be/)
    }
  })
}
