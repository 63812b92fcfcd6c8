// The failure that ids are built against: a leader dies while its followers have nothing left to
// replay, and its successor issues the same keys again.

import * as assert from 'uvu/assert'
import { rookery } from '../real/command.js'
import { assertRising } from '../suites/ids.js'

export { nextId } from 'rookery/ids'

const IDLE_MS = 1000

/** On a cluster of `real-cluster.js`. Each node in turn is killed while it leads the partition. */
export async function duplicateKeyExperiment(real) {
  const nodes = await real.cluster(3, { module: import.meta.url, lease: 1000 })
  const take = (member) =>
    member.evaluate(({ node, nextId }) =>
      Promise.all(Array.from({ length: 100 }, () => nextId(node, 1, { timeout: 30_000 }))),
    )
  const batches = []
  for (const [index, member] of nodes.entries()) {
    batches.push(await take(member))
    assert.is(
      await member.evaluate(({ node, leaderOf }) => leaderOf(node, 'rookery/ids/1')),
      member.name,
    )
    await real.advance(IDLE_MS)
    await member.kill()
    batches.push(await take(nodes[(index + 1) % nodes.length]))
    await member.restart()
  }
  assertRising(batches.flat())
  await Promise.all(nodes.map((member) => member.kill()))
  for (const { dataDir } of nodes) {
    const { code, stderr } = await rookery(['log', 'check', '--data', dataDir])
    assert.is(code, 0, stderr)
  }
}
