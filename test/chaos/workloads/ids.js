// Ids from every node. None repeats, and each is above all that were given before it was asked for.

import assert from 'node:assert/strict'
import { nextId } from 'rookery/ids'
import { duplicateKeyExperiment } from '../../support/apps/duplicate-keys.js'

const PARTITIONS = [1, 2]

export default {
  needsDisk: true,
  real: duplicateKeyExperiment,
  create(chaos) {
    const given = new Set()
    const highest = new Map()

    async function take(context, partition, options) {
      const floor = highest.get(partition) ?? 0n
      const id = await nextId(context, partition, options)
      assert.ok(!given.has(id), `the id ${id} was given twice`)
      assert.ok(id > floor, `the id ${id} was given after ${floor}`)
      given.add(id)
      if (id > (highest.get(partition) ?? 0n)) highest.set(partition, id)
    }

    return {
      started(node) {
        chaos.loop(node, 'ids', 100, async (self) => {
          const partition = chaos.pick(PARTITIONS)
          const burst = Array.from({ length: chaos.between(1, 3) }, () => take(self, partition))
          const { code } = await chaos.outcome(Promise.all(burst), 'noQuorum')
          chaos.count(`ids: bursts ${code ?? 'answered'}`)
        })
      },
      async settle() {
        for (const node of chaos.nodes()) {
          for (const partition of PARTITIONS)
            await take(node, partition, { timeout: 6 * chaos.longestLease })
        }
      },
    }
  },
}
