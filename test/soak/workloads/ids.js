// No id is given twice, and each is higher than all of its partition that were given before.

import assert from 'node:assert/strict'

const PARTITIONS = [1, 2]
const AT_ONCE = 10

export function ids(run) {
  const given = new Set()
  const highest = new Map(PARTITIONS.map((partition) => [partition, 0n]))

  async function take(node, partition) {
    const before = highest.get(partition)
    const several = ({ node, nextId }, partition, length) =>
      Promise.all(Array.from({ length }, () => nextId(node, partition)))
    for (const id of await node.evaluate(several, partition, AT_ONCE)) {
      assert.ok(!given.has(id), `${id} was given twice`)
      assert.ok(id > before, `${id} was given after ${before}`)
      given.add(id)
      if (id > highest.get(partition)) highest.set(partition, id)
    }
    run.count('ids: checked', AT_ONCE)
  }

  return {
    clients: 2,
    everyMs: 600,
    step: (node) => take(node, run.pick(PARTITIONS)),
    async audit() {
      for (const node of run.fleet.nodes) {
        for (const partition of PARTITIONS) await take(node, partition)
      }
    },
  }
}
